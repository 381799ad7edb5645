"""What two views of the same points say about the motion between them."""

import cv2
import numpy as np
from jaxtyping import Bool, Float

from egodepth.data.calibration import Calibration

Rays = Float[np.ndarray, "n 3"]
"""Directions in a camera's axes, with z = 1."""
Pose = Float[np.ndarray, "4 4"]

FEWEST_POINTS = 15


def to_rays(pixels: Float[np.ndarray, "n 2"], camera: Calibration) -> Rays:
    return np.column_stack([(pixels - (camera.cx, camera.cy)) / (camera.fx, camera.fy), np.ones(len(pixels))])


def fit_rotation(first: Rays, second: Rays) -> tuple[Float[np.ndarray, "3 3"], Float[np.ndarray, " n"]]:
    """The rotation `second_from_first` that best explains the points, and the angle by which it misses each."""
    first, second = (rays / np.linalg.norm(rays, axis=1, keepdims=True) for rays in (first, second))
    weight = np.ones(len(first))
    for _ in range(4):
        left, _, right = np.linalg.svd((second.T * weight) @ first)
        rotation = left * (1, 1, np.linalg.det(left @ right)) @ right
        missed = np.linalg.norm(first @ rotation.T - second, axis=1)
        weight = 1 / (missed + 1e-4)
    return rotation, missed


def parallax(first: Rays, second: Rays) -> float:
    """The angle, in radians, by which the points moved with rotation taken out.

    It is reached by a third of them, so that passing traffic is not motion, and a bonnet or a far view hides none.
    """
    return float(np.quantile(fit_rotation(first, second)[1], 2 / 3))


def relative_pose(first: Rays, second: Rays, tolerance: float) -> tuple[Pose, Bool[np.ndarray, " n"]] | None:
    """`second_from_first`, with a step of length 1, and which points obey it to `tolerance` radians."""
    if len(first) < FEWEST_POINTS:
        return None
    essential, obey = cv2.findEssentialMat(
        first[:, :2], second[:, :2], np.eye(3), cv2.USAC_DEFAULT, prob=0.999, threshold=tolerance, maxIters=200
    )
    if essential is None or obey.sum() < FEWEST_POINTS:
        return None
    inliers = obey[:, 0] > 0
    *rotations, step = cv2.decomposeEssentialMat(essential[:3])
    pose = np.eye(4)
    # The other solution is half a turn away, which no camera makes while its corners are followed.
    pose[:3, :3], pose[:3, 3] = max(rotations, key=np.trace), step[:, 0]
    if np.median(triangulate(first[inliers], second[inliers], pose)[0]) < 0:
        pose[:3, 3] *= -1
    return pose, inliers


def triangulate(
    first: Rays, second: Rays, second_from_first: Float[np.ndarray, "*n 4 4"]
) -> tuple[Float[np.ndarray, " n"], Float[np.ndarray, " n"]]:
    """Each point's inverse depth in the first view, and how far a unit of it moves the point in the second."""
    turned = np.einsum("...ij,...j->...i", second_from_first[..., :3, :3], first)
    step = second_from_first[..., :3, 3]
    lever = step[..., :2] - second[:, :2] * step[..., 2:]
    moved = second[:, :2] * turned[:, 2:] - turned[:, :2]
    leverage = np.square(lever).sum(1) + 1e-12
    return (lever * moved).sum(1) / leverage, np.sqrt(leverage)
