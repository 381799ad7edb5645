"""A quick look all through one camera's footage, at a cost that does not grow with its length."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import UInt8

from egodepth.data.calibration import Size
from egodepth.data.footage import Footage
from egodepth.data.masks import Mask, resize_mask
from egodepth.motion.corners import Corners, detail, follow, replenish, to_grey
from egodepth.motion.two_view import FEWEST_POINTS

AREA = 400 * 120
GLIMPSES = 48
MOST_FILES = 24
DECODED_PIXELS = 5e8
"""About what may be decoded on the way from a video's keyframes to the glimpses."""


@dataclass(frozen=True)
class Glimpse:
    """A frame, and where its corners are in the next one."""

    footage: Footage
    position: int
    rgb: UInt8[np.ndarray, "h w 3"]
    corners: Corners
    followed: Corners

    def flow(self, usable: Mask | None = None) -> np.ndarray:
        """How far each corner moved, as a share of the picture's diagonal; one 0 if too few could be followed."""
        mask = None if usable is None else resize_mask(usable, (self.rgb.shape[1], self.rgb.shape[0]))
        before, after = self.corners.on(mask).shared(self.followed)
        if len(before) < max(FEWEST_POINTS, 0.2 * len(self.corners)):
            return np.zeros(1)
        return np.linalg.norm(after.pixels - before.pixels, axis=1) / np.hypot(*self.rgb.shape[:2])


def fit_area(size: Size, area: float) -> Size:
    """The size with this shape and about this area, but no larger."""
    factor = min(1, (area / (size[0] * size[1])) ** 0.5)
    return max(1, round(size[0] * factor)), max(1, round(size[1] * factor))


def evenly(count: int, most: int) -> list[int]:
    return np.unique(np.linspace(0, count - 1, min(count, most)).round()).astype(int).tolist()


def some_files(footages: Sequence[Footage]) -> list[Footage]:
    """Those that stand for all of a camera's footage."""
    moving = [footage for footage in footages if len(footage) > 1]
    return [moving[index] for index in evenly(len(moving), MOST_FILES)]


def glimpse(footages: Sequence[Footage]) -> Iterator[Glimpse]:
    total = sum(map(len, footages))
    for footage in footages:
        count, size = max(1, round(GLIMPSES * len(footage) / total)), fit_area(footage.size, AREA)
        positions = _positions(footage, count)
        wanted = sorted({*positions, *(position + 1 for position in positions)})
        frames = {frame.position: frame.rgb for frame in footage.read(wanted, size)}
        for position in positions:
            first, second = (detail(to_grey(frames[at])) for at in (position, position + 1))
            corners = replenish(first, Corners.none(), 0)
            corners = corners[corners.ids % 3 == 0]
            yield Glimpse(footage, position, frames[position], corners, follow(first, second, corners))


def _positions(footage: Footage, count: int) -> list[int]:
    """Spread over the frames that are cheap to read. Where keyframes are few, each may be left further behind."""
    starts = min(len(footage.within_reach(0)), count) * GLIMPSES / count
    reach = int(DECODED_PIXELS / np.prod(footage.size) / max(1, starts))
    handy = footage.within_reach(reach) if footage.listed is None else np.array(footage.listed, int)
    handy = handy[handy < len(footage) - 1]
    return handy[evenly(len(handy), count)].tolist()
