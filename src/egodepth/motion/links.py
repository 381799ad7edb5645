"""Footage as a stream of links: stretches over which the camera moved enough to measure how."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import UInt8

from egodepth.data.calibration import Calibration
from egodepth.motion.corners import Corners, Grey, detail, follow, replenish, to_grey
from egodepth.motion.keyframes import PARALLAX
from egodepth.motion.reconstruction import step_between
from egodepth.motion.two_view import FEWEST_POINTS, Pose, parallax, to_rays

Picture = UInt8[np.ndarray, "h w 3"]

STILL = 0.2
"""Pixels within which two thirds of the corners stay while the camera stands."""
LOST = 0.08
"""With a smaller share of its corners followed into the next frame, the picture has been cut."""
OVERLAY = 0.3
"""If a smaller share is followed and none of it moves, that is a caption or a bonnet on both sides of a cut."""
WORN = 0.5
"""With a smaller share of its corners left, a view is replaced."""
LONGEST = 60
"""Frames in one link, which bounds memory."""


@dataclass(frozen=True)
class View:
    position: int
    rgb: Picture
    detail: Grey
    corners: Corners

    def replenished(self) -> "View":
        return replace(self, corners=replenish(self.detail, self.corners, self.position * self.detail.size))


@dataclass(frozen=True)
class Link:
    start: View
    end: View
    between: dict[int, Corners]
    """By position, the frames on the way at which the camera had moved."""
    step: Pose | None
    """`end_from_start` with a step of length 1, or None if there is too little parallax to tell, as in a pan."""


def links(frames: Iterable[Picture], camera: Calibration, cuts: list[int]) -> Iterator[Link]:
    """Links in time order. Frames at a stop belong to none. The position after each cut is added to `cuts`."""
    views = (View(position, rgb, detail(to_grey(rgb)), Corners.none()) for position, rgb in enumerate(frames))
    first = next(views, None)
    if first is None:
        return
    start = last = first.replenished()
    between: dict[int, Corners] = {}
    for view in views:
        # Corners are followed from the last frame that moved, so that a creep too slow to see adds up.
        corners = follow(last.detail, view.detail, last.corners)
        share = len(corners) / max(1, len(last.corners))
        lost = len(corners) < FEWEST_POINTS or share < LOST
        if lost or _still(last.corners, corners):
            if not lost and share > WORN:
                continue
            if last is not start:
                yield _link(start, last, between, camera)
            if lost or share < OVERLAY:
                cuts.append(view.position)
            start = last = view.replenished()
            between = {}
            continue
        last = replace(view, corners=corners)
        between[last.position] = corners
        worn = len(corners) < WORN * len(start.corners) or len(between) >= LONGEST
        if worn or _parallax(start, last, camera) >= PARALLAX:
            last = last.replenished()
            yield _link(start, last, between, camera)
            start, between = last, {}
    if last is not start:
        yield _link(start, last, between, camera)


def windows(run: Iterable[Link], size: int, margin: int) -> Iterator[tuple[list[Link], range]]:
    """Overlapping windows of `size` links, or of all if there are fewer, and the indices that each answers for.

    Every link is answered for once, with `margin` neighbours on each side where the run has them.
    """
    window: deque[Link] = deque(maxlen=size)
    waiting = 0
    for link in run:
        if len(window) == size and waiting >= size - margin:
            yield list(window), range(size - waiting, size - margin)
            waiting = margin
        window.append(link)
        waiting += 1
    if waiting:
        yield list(window), range(len(window) - waiting, len(window))


def _still(before: Corners, after: Corners) -> bool:
    first, second = before.shared(after)
    return bool(np.quantile(np.linalg.norm(first.pixels - second.pixels, axis=1), 2 / 3) < STILL)


def _parallax(start: View, end: View, camera: Calibration) -> float:
    return parallax(*(to_rays(each.pixels, camera) for each in start.corners.shared(end.corners)))


def _link(start: View, end: View, moved: dict[int, Corners], camera: Calibration) -> Link:
    clear = _parallax(start, end, camera) >= PARALLAX / 2
    between = {position: corners for position, corners in moved.items() if position != end.position}
    return Link(start, end, between, step_between(start.corners, end.corners, camera) if clear else None)
