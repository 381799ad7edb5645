"""Strides from geometry. Bundle adjustment gives their ratios, and learned depth keeps those from drifting."""

from collections.abc import Iterator

import numpy as np
from jaxtyping import Float
from scipy.linalg import solve_banded
from scipy.ndimage import gaussian_filter1d, median_filter
from scipy.spatial.transform import Rotation

from egodepth.data.calibration import Calibration
from egodepth.motion.corners import Corners
from egodepth.motion.links import Link, moved, windows
from egodepth.motion.odometry import DepthOf, Stride, corner_depths
from egodepth.motion.reconstruction import reconstruct
from egodepth.motion.two_view import FEWEST_POINTS, Pose, to_rays, triangulate

WINDOW, MARGIN = 12, 3
DEPTH_EVERY = 3
"""The depth network sees one link in this many."""
CORNER_DOUBT = 0.06
"""How far off, as a fraction, the ratio of a stride to the last would be if one corner alone spanned both."""
TURN_DOUBT = 0.5
"""What each radian of turning adds to that: small errors of calibration show in bends."""
DEPTH_DOUBT = 0.15
"""For a stride's length by learned depth. It is twice the real error, as that lasts for several links."""
TREND_LINKS, DEPTH_DRIFT = 8, 0.006
"""Smoothed over this many links, learned depth's own scale changes by less than this a link."""
ROAD_WEIGHT = 4.0


def measure_by_geometry(run: Iterator[Link], camera: Calibration, depth_of: DepthOf) -> list[Stride]:
    strides, motions, growth, doubt, learned = list[Stride](), [], [], [], []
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
            doubt.append(_ratio_doubt(corners[max(0, index - 1)], corners[index + 1], steps[index]))
            motions.append(steps[index])
            strides.append(Stride.of(window[index], camera))
    fused = fuse_lengths(np.array(growth[1:]), np.array(doubt[1:]), np.array(learned))
    for motion, length in zip(motions, fused, strict=True):
        motion[:3, 3] *= length
    return [stride.ending_at(motion) for stride, motion in zip(strides, motions, strict=True)]


def fuse_lengths(
    growth: Float[np.ndarray, " n-1"], doubt: Float[np.ndarray, " n-1"], learned: Float[np.ndarray, " n"]
) -> Float[np.ndarray, " n"]:
    """The lengths that best fit each one's ratio to the last, and the learned lengths where those are positive.

    `doubt` is each ratio's likely error. Both sides are weighed robustly,
    so a broken ratio makes one jump, and a wrong depth none.
    """
    known = learned > 0
    if not known.any():
        return np.zeros(len(learned))  # The scene stood still, and what moved was traffic.
    chained = np.r_[0, np.cumsum(np.log(growth))]
    wanted = np.log(np.where(known, learned, 1)) - chained
    # With a wrong focal length the chain runs away in every bend. Where it leaves depth that fast, it counts for less.
    trend = np.interp(np.arange(len(known)), np.flatnonzero(known), median_filter(wanted[known], 3))
    drift = np.abs(gaussian_filter1d(trend, TREND_LINKS, order=1, mode="nearest"))[1:]
    doubt = np.hypot(doubt, 3 * (drift - DEPTH_DRIFT).clip(0))
    pull, jump = known / DEPTH_DOUBT**2, np.zeros(len(growth))
    for slack in (8, 6, 4, 3, 2, 2, 1, 1, 1, 1):  # A stiff chain would spread a jump too thinly to find it.
        stiffness = 1 / ((slack * doubt) ** 2 + jump**2 / 4)
        above, below = np.r_[0, stiffness], np.r_[stiffness, 0]
        correction = solve_banded((1, 1), np.stack([-above, pull + above + below, -below]), pull * wanted)
        pull, jump = known / DEPTH_DOUBT / np.hypot(DEPTH_DOUBT, correction - wanted), np.diff(correction)
    return np.exp(chained + correction)


def _ratio_doubt(before: Corners, after: Corners, step: Pose) -> float:
    """From the corners on both sides of the two strides, and the later one's motion."""
    support = len(moved(before, after)[0])
    turn = Rotation.from_matrix(step[:3, :3]).magnitude()
    return 1 if support < FEWEST_POINTS else float(np.hypot(CORNER_DOUBT / support**0.5, TURN_DOUBT * turn))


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
    ratio = inverse * depth
    rough = np.quantile(ratio, 0.5, weights=weight, method="inverted_cdf")
    # Cars that keep pace show no parallax, and all pull the same way.
    return float(np.quantile(ratio, 0.5, weights=weight * (ratio >= min(rough, rough / 2)), method="inverted_cdf"))
