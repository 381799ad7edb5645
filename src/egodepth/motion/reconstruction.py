"""From followed corners to camera poses and a sparse scene, in a scale of their own."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from jaxtyping import Float

from egodepth.data.calibration import Calibration
from egodepth.motion.bundle import Poses, Sightings, adjust
from egodepth.motion.corners import Corners
from egodepth.motion.two_view import FEWEST_POINTS, Pose, relative_pose, to_rays, triangulate

NOISE = 0.3
"""Pixels by which a well-followed corner is off."""


@dataclass(frozen=True)
class Reconstruction:
    camera_from_world: Poses
    inverse_depths: list[Float[np.ndarray, " n"]]
    """For each frame, of the corners that fit the motion."""


def step_between(before: Corners, after: Corners, camera: Calibration) -> Pose | None:
    """`after_from_before`, with a step of length 1, or None if no rigid motion explains the corners."""
    first, second = (to_rays(each.pixels, camera) for each in before.shared(after))
    found = relative_pose(first, second, 2 * NOISE / camera.fx)
    return found[0] if found else None


def reconstruct(corners: Sequence[Corners], steps: Sequence[Pose], camera: Calibration) -> Reconstruction:
    """Joins two or more frames, given `step_between` each and the next. They need parallax: see `keyframes`."""
    sightings = Sightings.of(corners, camera)
    bundle = adjust(sightings, chain(corners, steps, camera), NOISE / camera.fx)
    fits = (bundle.error < 3 * NOISE / camera.fx) & (bundle.inverse_depth > 0)
    shown = [fits & ((sightings.home == index) | (sightings.frame == index)) for index in range(len(corners))]
    return Reconstruction(bundle.camera_from_world, [bundle.inverse_depth[each] for each in shown])


def chain(corners: Sequence[Corners], steps: Sequence[Pose], camera: Calibration) -> Poses:
    """Gives each step the length at which it agrees with the last about the depth of the corners they share."""
    poses, length = [np.eye(4), steps[0]], 1.0
    for index, (arrive, leave) in enumerate(pairwise(steps), 1):
        before, after = corners[index - 1].shared(corners[index + 1])
        here = to_rays(corners[index].shared(before)[0].pixels, camera)
        behind, leverage = triangulate(here, to_rays(before.pixels, camera), np.linalg.inv(arrive))
        ahead, _ = triangulate(here, to_rays(after.pixels, camera), leave)
        clear = (behind * leverage * camera.fx > 3 * NOISE) & (ahead > 0)
        if clear.sum() >= FEWEST_POINTS:
            length *= float(np.median(ahead[clear] / behind[clear]))
        scaled = leave.copy()
        scaled[:3, 3] *= length
        poses.append(scaled @ poses[-1])
    return np.stack(poses)
