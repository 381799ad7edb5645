"""The little of the footage that a run keeps, so that its report can be made after the footage has moved."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path

import numpy as np
import safetensors.numpy
from jaxtyping import Bool, Float
from safetensors import SafetensorError, safe_open

from egodepth.data.calibration import Calibration
from egodepth.data.footage import Footage
from egodepth.errors import UserError
from egodepth.files import atomic, check_version
from egodepth.model.pictures import Picture
from egodepth.prepare import Prepared
from egodepth.training.holdout import spread
from egodepth.training.pictures import target_picture
from egodepth.training.run import Run

FORMAT = 1
FRAMES, CAMERAS, PATHS, PATH_POINTS = 10, 6, 6, 400
"""The most that are kept, however long the footage."""


@dataclass(frozen=True)
class Exhibit:
    """A frame as training saw it: undistorted, and at the networks' size."""

    name: str
    rgb: Picture
    camera: Calibration
    hint: Float[np.ndarray, "h w"] | None


@dataclass(frozen=True)
class View:
    """One of the footage's cameras, with a frame that it took."""

    camera: Calibration
    rgb: Picture
    fixed: Bool[np.ndarray, "rows columns"] | None
    """What stays put in the frame, and was left out of training."""
    note: str | None = None
    """How the camera was found, if it was not given."""


@dataclass(frozen=True)
class Route:
    """An unbroken part of the camera's path, by geometry."""

    name: str
    positions: Float[np.ndarray, "n 3"]
    """In the first camera's axes and the hints' unit."""


@dataclass(frozen=True)
class Exhibits:
    frames: list[Exhibit]
    views: list[View]
    routes: list[Route]
    """Longest first."""
    clips: int
    hinted: int
    """How many of the clips have hints."""


def save_exhibits(run: Run, prepared: Prepared, footages: Sequence[Footage] = ()) -> None:
    """Call it after `run.start`. With the `footages` that were prepared, frames keep their own names."""

    def name(index: int) -> str:
        footage, position = int(prepared.footage[index]), int(prepared.position[index])
        return footages[footage].name(position).as_posix() if footages else f"input {footage + 1}, frame {position}"

    arrays: dict[str, np.ndarray] = {}
    frames, routes = [], []
    views: list[dict[str, object]] = []
    candidates = np.flatnonzero(prepared.hinted) if prepared.hinted.any() else np.arange(len(prepared))
    for slot, index in enumerate(candidates[spread(len(candidates), FRAMES)].tolist()):
        arrays[f"frame.{slot}"], camera = target_picture(prepared, index)
        if (hint := prepared.clips([index], frames=1).hint) is not None and hint.any():
            arrays[f"hint.{slot}"] = hint[0].half().numpy()
        frames.append({"name": name(index), "camera": camera.model_dump()})
    for slot, (real, fixed) in enumerate(zip(prepared.cameras[:CAMERAS], prepared.masks, strict=False)):
        if not len(taken := np.flatnonzero(prepared.camera == slot)):
            continue
        arrays[f"view.{len(views)}"] = target_picture(prepared, int(taken[len(taken) // 2]))[0]
        if fixed is not None:
            arrays[f"fixed.{len(views)}"] = fixed
        note = footages[prepared.footage[taken[0]]].camera_note if footages else None
        views.append({"camera": real.model_dump(), "note": note})
    for slot, (clips, positions) in enumerate(_paths(prepared)):
        kept = np.unique(np.linspace(0, len(positions) - 1, PATH_POINTS).round().astype(int))
        arrays[f"route.{slot}"] = positions[kept].astype(np.float32)
        routes.append(name(clips[0]))

    counts = {"clips": len(prepared), "hinted": int(prepared.hinted.sum())}
    index_text = json.dumps({"frames": frames, "views": views, "routes": routes, **counts})
    contiguous = {label: np.ascontiguousarray(array) for label, array in arrays.items()}
    with atomic(run.exhibits) as scratch:
        scratch.write_bytes(safetensors.numpy.save(contiguous, {"format_version": str(FORMAT), "index": index_text}))


def read_exhibits(path: Path) -> Exhibits:
    try:
        with safe_open(path, "np") as file:
            header = file.metadata() or {}
            check_version(path, header["format_version"], FORMAT)
            arrays = {label: file.get_tensor(label) for label in file.keys()}  # noqa: SIM118 (not a dict)
        index = json.loads(header["index"])
        frames = [
            Exhibit(frame["name"], arrays[f"frame.{n}"], Calibration(**frame["camera"]), arrays.get(f"hint.{n}"))
            for n, frame in enumerate(index["frames"])
        ]
        views = [
            View(Calibration(**view["camera"]), arrays[f"view.{n}"], arrays.get(f"fixed.{n}"), view["note"])
            for n, view in enumerate(index["views"])
        ]
        routes = [Route(name, arrays[f"route.{n}"]) for n, name in enumerate(index["routes"])]
        return Exhibits(frames, views, routes, index["clips"], index["hinted"])
    except (SafetensorError, KeyError, TypeError, ValueError) as error:
        raise UserError(f"{path} is damaged. Copy it again, or delete it and name pictures with --on.") from error


def _paths(prepared: Prepared) -> list[tuple[np.ndarray, Float[np.ndarray, "n 3"]]]:
    """The longest runs of clips in which each target is the last one's next frame, with where their cameras stood."""
    middle = prepared.frames // 2
    earlier, later = prepared.motion[:, middle - 1 : middle + 1].double().numpy().swapaxes(0, 1)
    # Two such clips hold one rotation, there and back. Stretches pick their own keyframes, and only nearly meet.
    there_and_back = np.abs(earlier[1:, :3, :3] @ later[:-1, :3, :3] - np.eye(3)).max((1, 2)) < 1e-5
    gaps = np.diff(prepared.position)
    meet = (np.diff(prepared.stretch) > 0) & (gaps <= 2 * np.roll(gaps, 1) + 1)
    follows = (there_and_back | meet) & (np.diff(prepared.footage) == 0) & prepared.hinted[1:] & prepared.hinted[:-1]
    runs = sorted(np.split(np.arange(len(prepared)), np.flatnonzero(~follows) + 1), key=len, reverse=True)
    paths = []
    for clips in (clips for clips in runs[:PATHS] if len(clips) > 2):
        world_from_camera = accumulate(np.linalg.inv(later[clips[:-1]]), np.matmul, initial=np.eye(4))
        paths.append((clips, np.stack(list(world_from_camera))[:, :3, 3]))
    return paths
