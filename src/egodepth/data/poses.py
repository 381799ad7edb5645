"""Camera paths as text, in KITTI's and TUM's formats."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from jaxtyping import Float, Int
from scipy.spatial.transform import Rotation

from egodepth.data import text
from egodepth.errors import UserError
from egodepth.files import atomic, open_text

Format = Literal["kitti", "tum"]
KITTI_COLUMNS, TUM_COLUMNS = 12, 8
ROW_FORMS = "12 numbers (KITTI: a 3x4 matrix) or 8 (TUM: time tx ty tz qx qy qz qw), or one more with the frame first"


@dataclass(frozen=True)
class Trajectory:
    world_from_camera: Float[np.ndarray, "n 4 4"]
    indices: Int[np.ndarray, " n"] | None = None
    """Rising frame numbers, where the source states them."""
    seconds: Float[np.ndarray, " n"] | None = None

    def __len__(self) -> int:
        return len(self.world_from_camera)


def homogeneous(rotation: Float[np.ndarray, "n 3 3"], position: Float[np.ndarray, "n 3"]) -> Float[np.ndarray, "n 4 4"]:
    poses = np.tile(np.eye(4), (len(rotation), 1, 1))
    poses[:, :3, :3], poses[:, :3, 3] = rotation, position
    return poses


def write_trajectory(
    path: Path,
    world_from_camera: Float[np.ndarray, "n 4 4"],
    seconds: Sequence[float] | Float[np.ndarray, " n"],
    format: Format,
    indices: Sequence[int] | Int[np.ndarray, " n"] | None = None,
) -> None:
    """KITTI rows start with their frame's number only if the frames are not 0, 1, 2...: most tools expect none."""
    poses = np.asarray(world_from_camera, np.float64)
    if format == "tum":
        rows = np.column_stack([seconds, poses[:, :3, 3], Rotation.from_matrix(poses[:, :3, :3]).as_quat()])
        styles = ["%.6f"] + ["%.9e"] * 7
    else:
        rows, styles = poses[:, :3].reshape(-1, KITTI_COLUMNS), ["%.9e"] * KITTI_COLUMNS
        if indices is not None and not np.array_equal(indices, np.arange(len(poses))):
            rows, styles = np.column_stack([indices, rows]), ["%d", *styles]
    with atomic(path) as scratch:
        np.savetxt(scratch, rows, styles)


def read_trajectory(path: Path) -> Trajectory:
    lines, rows = _rows(path)

    def require(sound: np.ndarray, fault: str) -> None:
        if not sound.all():
            raise UserError(f"{path}, line {lines[int(sound.argmin())]}: {fault}. A row is {ROW_FORMS}.")

    require((np.abs(rows) < 1e20).all(1), "a number is absurdly large")
    indices = seconds = None
    if rows.shape[1] not in (KITTI_COLUMNS, TUM_COLUMNS):
        first, rows = rows[:, 0], rows[:, 1:]
        if rows.shape[1] == KITTI_COLUMNS and (first % 1).any():
            seconds = first
        else:
            require((first % 1 == 0) & (first >= 0) & (first < 2**62), "the frame must be a whole number from 0")
            indices = first.astype(np.int64)
    if rows.shape[1] == TUM_COLUMNS:
        seconds = rows[:, 0]
        require(np.abs(np.linalg.norm(rows[:, 4:], axis=1) - 1) < 0.05, "the quaternion's length is not 1")
        # Some tools put the quaternion's real part first, which only their header tells.
        with open_text(path) as file:
            real_first = re.search(r"\bq_?w\W+q_?x\b", file.read(4096), re.I)
        quaternions = np.roll(rows[:, 4:], -1 if real_first else 0, 1)
        poses = homogeneous(Rotation.from_quat(quaternions).as_matrix(), rows[:, 1:4])
    else:
        matrices = rows.reshape(-1, 3, 4)
        rotations = matrices[:, :, :3]
        square = np.abs(rotations @ rotations.mT - np.eye(3)).max((1, 2)) < 0.05
        require(square & (np.linalg.det(rotations) > 0), "the matrix's left 3x3 part is not a rotation")
        poses = homogeneous(rotations, matrices[:, :, 3])
    keys = indices if indices is not None else seconds if seconds is not None else np.arange(len(poses))
    order = np.argsort(keys, kind="stable")
    distinct = np.ones(len(keys), bool)
    distinct[order[1:]] = np.diff(keys[order]) > 0
    require(distinct, "its frame or time repeats an earlier row's")
    return Trajectory(poses[order], *(None if column is None else column[order] for column in (indices, seconds)))


def _is_title(line: str) -> bool:
    """Or a header. A row whose first cell is spoilt is neither: skipping it would shift every frame."""
    numeric = [cell for cell in text.cells(line) if re.fullmatch(r"[-+]?[\d.]+(e[-+]?\d+)?", cell, re.I)]
    return bool(re.match(r"[\"']?[^\W\d]", line)) and len(numeric) < TUM_COLUMNS - 1


def _rows(path: Path) -> tuple[list[int], Float[np.ndarray, "n columns"]]:
    lines: list[int] = []
    rows: list[list[float]] = []
    for number, line in text.lines(path):
        if not rows and _is_title(line):
            continue
        row = text.numbers(line, f"{path}, line {number}")
        if rows and len(row) != len(rows[0]):
            raise UserError(
                f"{path}, line {number}: {len(row)} numbers, where the rows above have {len(rows[0])}. "
                "Complete the row or remove it."
            )
        if len(row) not in (KITTI_COLUMNS, KITTI_COLUMNS + 1, TUM_COLUMNS, TUM_COLUMNS + 1):
            raise UserError(f"{path}, line {number}: {len(row)} numbers. A row is {ROW_FORMS}.")
        lines.append(number)
        rows.append(row)
    if not rows:
        raise UserError(f"{path} holds no poses. A row is {ROW_FORMS}.")
    return lines, np.array(rows)
