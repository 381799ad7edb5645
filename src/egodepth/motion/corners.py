"""Corners, followed from frame to frame."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from jaxtyping import Bool, Float, Int, UInt8

Grey = UInt8[np.ndarray, "h w"]

CELLS = 450
"""The picture is cut into about this many cells, and a cell with no corner gets one."""
ROUND_TRIP = 0.5
"""Pixels by which a corner may miss its start when it is followed there and back."""
FAINTEST = 3e-5
"""The weakest corner response that is not noise."""


@dataclass(frozen=True)
class Corners:
    """The corners that one frame shows. A corner keeps its id for as long as it is followed; ids rise."""

    ids: Int[np.ndarray, " n"]
    pixels: Float[np.ndarray, "n 2"]

    @staticmethod
    def none() -> Corners:
        return Corners(np.empty(0, np.int64), np.empty((0, 2), np.float32))

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, index: np.ndarray) -> Corners:
        return Corners(self.ids[index], self.pixels[index])

    def on(self, usable: Bool[np.ndarray, "h w"] | None) -> Corners:
        """Those on the picture's usable pixels."""
        return self if usable is None else self[usable[*self.pixels.round().astype(int).T[::-1]]]

    def shared(self, other: Corners) -> tuple[Corners, Corners]:
        """The corners that both frames show, as each shows them."""
        _, mine, theirs = np.intersect1d(self.ids, other.ids, assume_unique=True, return_indices=True)
        return self[mine], other[theirs]


def to_grey(rgb: UInt8[np.ndarray, "h w 3"]) -> Grey:
    """Grey with lifted shadows, on which a change of exposure is nearly an offset."""
    curve = np.round(255 * np.log1p(np.arange(256) / 40) / np.log1p(255 / 40)).astype(np.uint8)
    return cv2.LUT(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), curve)


def detail(grey: Grey) -> Grey:
    """The picture less its local mean, around 128: what stays the same when the exposure changes."""
    return cv2.addWeighted(grey, 2, cv2.blur(grey, (15, 15)), -2, 128)


def replenish(grey: Grey, corners: Corners, first_id: int) -> Corners:
    """Adds the best corner of each empty cell, so that a faint road counts as much as a busy tree."""
    height, width = grey.shape
    side = max(4, round((height * width / CELLS) ** 0.5))
    rows, columns = height // side, width // side
    response = cv2.cornerMinEigenVal(grey, 5)
    response[response < cv2.dilate(response, np.ones((3, 3), np.uint8))] = 0
    response[:3] = response[-3:] = response[:, :3] = response[:, -3:] = 0
    tiles = response[: rows * side, : columns * side].reshape(rows, side, columns, side).swapaxes(1, 2)
    cells = tiles.reshape(rows, columns, side * side)
    wanted = cells.max(2) > FAINTEST
    column, row = np.minimum(corners.pixels // side, (columns - 1, rows - 1)).astype(int).T
    wanted[row, column] = False
    row, column = np.nonzero(wanted)
    down, across = np.divmod(cells[row, column].argmax(1), side)
    found = np.stack([column * side + across, row * side + down], 1).astype(np.float32)
    ids = first_id + np.arange(len(found))
    return Corners(np.concatenate([corners.ids, ids]), np.concatenate([corners.pixels, found]))


def follow(before: Grey, after: Grey, corners: Corners) -> Corners:
    """Where the corners are in the next frame, without those that can't be followed there and back."""
    if not len(corners):
        return corners
    there, found = _lucas_kanade(before, after, corners.pixels)
    back, returned = _lucas_kanade(after, before, there)
    inside = ((there >= 0) & (there <= np.array(after.shape[::-1]) - 1)).all(1)
    closed = np.linalg.norm(back - corners.pixels, axis=1) < ROUND_TRIP
    return Corners(corners.ids, there)[found & returned & inside & closed]


def track(greys: Sequence[Grey]) -> list[Corners]:
    """The corners of each frame, with new ones added as old ones are lost."""
    details = [detail(grey) for grey in greys]
    seen: list[Corners] = []
    for index, picture in enumerate(details):
        kept = follow(details[index - 1], picture, seen[-1]) if seen else Corners.none()
        seen.append(replenish(picture, kept, index * picture.size))
    return seen


def _lucas_kanade(before: Grey, after: Grey, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    stop = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 12, 0.02)
    moved, found, _ = cv2.calcOpticalFlowPyrLK(
        before, after, pixels, pixels.copy(), winSize=(9, 9), maxLevel=4, criteria=stop
    )
    return moved, found[:, 0] == 1
