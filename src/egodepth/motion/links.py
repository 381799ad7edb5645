"""Footage as a stream of links: stretches over which the camera moved enough to measure how."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import UInt8

from egodepth.data.calibration import Calibration
from egodepth.motion.corners import Corners, Grey, detail, follow, replenish, to_grey
from egodepth.motion.heading import steady_step
from egodepth.motion.keyframes import PARALLAX, STILL
from egodepth.motion.two_view import FEWEST_POINTS, Pose, parallax, to_rays

Picture = UInt8[np.ndarray, "h w 3"]

LOST, DOUBTFUL, SUDDEN = 0.08, 0.3, 0.5
"""A cut is where the share of corners followed is under the first, or under the second and this much of the last.

Across a cut a caption, a bonnet or a like road keep up to a quarter of them; so does fog without one, but steadily.
"""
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

    def replenished(self) -> View:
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
    share, step = 0.0, None
    for view in views:
        # Corners are followed from the last frame that moved, so that a creep too slow to see adds up.
        corners = follow(last.detail, view.detail, last.corners)
        least, share = np.clip(SUDDEN * share, LOST, DOUBTFUL), len(corners) / max(1, len(last.corners))
        lost = len(corners) < FEWEST_POINTS or share < least
        if lost or _still(last.corners, corners, camera):
            if not lost and share > WORN:
                continue
            if last is not start:
                yield _link(start, last, between, camera, step)
            if lost:
                cuts.append(view.position)
            start = last = view.replenished()
            between, step = {}, None
            continue
        last = replace(view, corners=corners)
        between[last.position] = corners
        worn = len(corners) < WORN * len(start.corners) or len(between) >= LONGEST
        if worn or _parallax(start, last, camera) >= PARALLAX:
            yield (link := _link(start, last, between, camera, step))
            start, last, between, step = link.end, link.end, {}, link.step
    if last is not start:
        yield _link(start, last, between, camera, step)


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


def moved(before: Corners, after: Corners) -> tuple[Corners, Corners]:
    """The shared corners, without those that are fixed in the frame: a bonnet, a caption, a car that keeps pace."""
    before, after = before.shared(after)
    free = np.linalg.norm(before.pixels - after.pixels, axis=1) > STILL
    return before[free], after[free]


def _still(before: Corners, after: Corners, camera: Calibration) -> bool:
    """Whether most corners stayed. While traffic crosses, fewer will do if they fill a side, where flow is fastest."""
    stayed = np.isin(before.ids, after.ids) & ~np.isin(before.ids, moved(before, after)[0].ids)
    x, y = (before.pixels / camera.size).T
    sides = [stayed[side & (y > 0.35) & (y < 0.85)] for side in (x < 0.25, x > 0.75)]
    anchored = any(len(side) >= FEWEST_POINTS and side.mean() > 2 / 3 for side in sides)
    return bool(stayed.sum() > (0.4 if anchored else 2 / 3) * len(after))


def _parallax(start: View, end: View, camera: Calibration) -> float:
    return parallax(*(to_rays(each.pixels, camera) for each in start.corners.shared(end.corners)))


def _link(start: View, end: View, passed: dict[int, Corners], camera: Calibration, previous: Pose | None) -> Link:
    """The end keeps only the corners that obey the step, and gets new ones."""
    between = {position: corners for position, corners in passed.items() if position != end.position}
    before, after = moved(start.corners, end.corners)
    clear = _parallax(start, end, camera) >= PARALLAX / 2
    step, obey = (clear and steady_step(before, after, camera, previous)) or (None, None)
    if obey is not None:
        end = replace(end, corners=end.corners[~np.isin(end.corners.ids, after.ids[~obey])])
    return Link(start, end.replenished(), between, step)
