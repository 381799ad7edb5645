"""Picks the frames between which the camera has moved, whatever the frame rate, and ends a shot at a cut."""

from dataclasses import dataclass, field

import numpy as np

from egodepth.data.calibration import Calibration, assumed_calibration
from egodepth.data.masks import Mask
from egodepth.motion.corners import Corners, Grey, detail, follow, replenish
from egodepth.motion.reconstruction import step_between
from egodepth.motion.two_view import FEWEST_POINTS, Pose, parallax, to_rays

PARALLAX = 0.008
"""Radians between keyframes: about 30 cm of travel down a street."""
SURVIVORS = 0.25
"""A shot ends when a smaller share of its last keyframe's corners is still followed."""
STILL = 0.2
"""Pixels within which a corner has not moved at all."""


@dataclass(frozen=True)
class Keyframe:
    position: int
    grey: Grey
    corners: Corners
    step: Pose | None = None
    """From the shot's previous keyframe, with length 1."""


@dataclass
class KeyframePicker:
    """Takes frames in time order. `shots` are the runs of keyframes that no cut interrupts."""

    camera: Calibration
    least_parallax: float = PARALLAX
    usable: Mask | None = None
    shots: list[list[Keyframe]] = field(default_factory=list)
    progress: float = 0
    """The parallax since the last keyframe, as a share of what the next one needs."""
    _previous: tuple[Grey, Corners] | None = None

    def add(self, position: int, grey: Grey, replace_last: bool = False) -> bool:
        """Whether the frame became a keyframe. With `replace_last`, one too near the last keyframe takes its place."""
        picture = detail(grey)
        corners = follow(self._previous[0], picture, self._previous[1]) if self._previous else Corners.none()
        corners = corners.on(self.usable)
        shot = self.shots[-1] if self.shots else []
        step = None
        if shot and len(corners) >= max(FEWEST_POINTS, SURVIVORS * len(shot[-1].corners)):
            self.progress = self._parallax(shot[-1].corners, corners) / self.least_parallax
            if self.progress < 1:
                if not replace_last:
                    self._previous = picture, corners
                    return False
                shot.pop()
            if shot:
                # What is fixed in the frame, such as a bonnet or a time stamp, would vote against any rotation.
                before, corners = shot[-1].corners.shared(corners)
                corners = corners[_moved(before, corners)]
                step = step_between(before, corners, self.camera)
        if step is None:
            # A lone keyframe is of no use, and unrelated images would pile them up.
            self.shots = [each for each in self.shots if len(each) > 1] + [[]]
            corners = Corners.none()
        corners = replenish(picture, corners, position * grey.size).on(self.usable)
        self.shots[-1].append(Keyframe(position, grey, corners, step))
        self._previous, self.progress = (picture, corners), 0
        return True

    def _parallax(self, before: Corners, after: Corners) -> float:
        before, after = before.shared(after)
        if _moved(before, after).mean() < 0.6:
            return 0
        # A long lens resolves smaller angles, and loses its corners before it would reach the usual one.
        zoom = max(1, self.camera.fx / assumed_calibration(self.camera.size).fx)
        return zoom * parallax(to_rays(before.pixels, self.camera), to_rays(after.pixels, self.camera))


def _moved(before: Corners, after: Corners) -> np.ndarray:
    return np.linalg.norm(after.pixels - before.pixels, axis=1) > STILL
