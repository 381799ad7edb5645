"""Strides from geometry. Bundle adjustment gives their ratios, and learned depth keeps those from drifting."""

from collections.abc import Iterator

import numpy as np
from jaxtyping import Float
from scipy.linalg import solve_banded

from egodepth.data.calibration import Calibration
from egodepth.motion.links import Link, windows
from egodepth.motion.odometry import DepthOf, Stride, corner_depths
from egodepth.motion.reconstruction import reconstruct
from egodepth.motion.two_view import Pose, to_rays, triangulate

WINDOW, MARGIN = 12, 3
DEPTH_EVERY = 2
"""The depth network sees one link in this many."""
RATIO_DOUBT, DEPTH_DOUBT = 0.01, 0.07
"""How far off, as a fraction, are the ratio of one stride to the last, and a stride's length by learned depth."""
ROAD_WEIGHT = 4.0


def measure_by_geometry(run: Iterator[Link], camera: Calibration, depth_of: DepthOf) -> list[Stride]:
    strides, motions, growth, learned = list[Stride](), [], [], []
    for window, answered in windows(run, WINDOW, MARGIN):
        corners = [window[0].start.corners, *(link.end.corners for link in window)]
        poses = reconstruct(corners, [link.step for link in window if link.step is not None], camera).camera_from_world
        steps = poses[1:] @ np.linalg.inv(poses[:-1])
        lengths = np.linalg.norm(steps[:, :3, 3], axis=1).clip(1e-12)
        steps[:, :3, 3] /= lengths[:, None]
        for index in answered:
            due = len(strides) % DEPTH_EVERY == 0
            learned.append(_length_by_depth(window[index], steps[index], camera, depth_of) if due else np.nan)
            growth.append(lengths[index] / lengths[max(0, index - 1)])
            motions.append(steps[index])
            strides.append(Stride.of(window[index], camera))
    for motion, length in zip(motions, fuse_lengths(np.array(growth[1:]), np.array(learned)), strict=True):
        motion[:3, 3] *= length
    return [stride.ending_at(motion) for stride, motion in zip(strides, motions, strict=True)]


def fuse_lengths(growth: Float[np.ndarray, " n-1"], learned: Float[np.ndarray, " n"]) -> Float[np.ndarray, " n"]:
    """The lengths that best fit each one's ratio to the last, and the learned lengths where those are positive.

    Both are weighed robustly, so a broken ratio makes one jump, and a wrong depth none.
    """
    known = learned > 0
    if not known.any():
        return np.zeros(len(learned))  # The scene stood still, and what moved was traffic.
    chained = np.r_[0, np.cumsum(np.log(growth))]
    wanted = np.log(np.where(known, learned, 1)) - chained
    pull, stiffness = known / DEPTH_DOUBT**2, np.full(len(growth), RATIO_DOUBT**-2)
    for _ in range(10):
        above, below = np.r_[0, stiffness], np.r_[stiffness, 0]
        correction = solve_banded((1, 1), np.stack([-above, pull + above + below, -below]), pull * wanted)
        pull = known / DEPTH_DOUBT / np.hypot(DEPTH_DOUBT, (correction - wanted) / 2)
        stiffness = 1 / (RATIO_DOUBT**2 + np.diff(correction) ** 2 / 4)
    return np.exp(chained + correction)


def _length_by_depth(link: Link, step: Pose, camera: Calibration, depth_of: DepthOf) -> float:
    """The length at which the corners' parallax agrees with their learned depth."""
    first, second = link.start.corners.shared(link.end.corners)
    rays = to_rays(first.pixels, camera)
    inverse, leverage = triangulate(rays, to_rays(second.pixels, camera), step)
    depth = corner_depths(link.start, first, depth_of)
    # Weights come from the expected parallax: the measured one would favour corners whose error made it larger.
    expected = leverage / depth
    weight = np.minimum(expected, np.quantile(expected, 0.75)) ** 2
    weight *= np.where(rays[:, 1] > np.maximum(0.1, np.abs(rays[:, 0]) / 2), ROAD_WEIGHT, 1)
    return float(np.quantile(inverse * depth, 0.5, weights=weight, method="inverted_cdf"))
