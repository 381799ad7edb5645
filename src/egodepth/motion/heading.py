"""Telling the still scene from traffic, by the direction that the camera was already going in."""

import numpy as np
from jaxtyping import Bool, Float

from egodepth.data.calibration import Calibration
from egodepth.motion.corners import Corners
from egodepth.motion.reconstruction import NOISE, step_between
from egodepth.motion.two_view import Pose, Rays, fit_rotation, to_rays

SWERVE = np.cos(np.radians(10))
ENOUGH = 0.6
"""The old heading wins if it explains this share of the corners that the new one does."""
TOLERANCE = 3 * NOISE
TRIALS = 100


def steady_step(
    before: Corners, after: Corners, camera: Calibration, previous: Pose | None
) -> tuple[Pose, Bool[np.ndarray, " n"]] | None:
    """The step between two views of the same corners, and which of them obey it.

    In a bend, one slanting step can fit both the scene and an oncoming car, and so outvote the true one.
    """
    step = step_between(before, after, camera)
    if step is None:
        return None
    first, second, tolerance = to_rays(before.pixels, camera), to_rays(after.pixels, camera), TOLERANCE / camera.fx
    obey = _obey(first, second, step, tolerance)
    if previous is not None and previous[:3, 3] @ step[:3, 3] < SWERVE:
        scene = _fit_heading(first, second, previous[:3, 3], tolerance)
        held = step_between(before[scene], after[scene], camera) if scene.sum() > ENOUGH * obey.sum() else None
        if held is not None:
            return held, _obey(first, second, held, tolerance)
    return step, obey


def _obey(first: Rays, second: Rays, step: Pose, tolerance: float) -> Bool[np.ndarray, " n"]:
    return np.abs((_normals(second, step[:3, 3]) * (first @ step[:3, :3].T)).sum(1)) < tolerance


def _fit_heading(
    first: Rays, second: Rays, heading: Float[np.ndarray, "3"], tolerance: float
) -> Bool[np.ndarray, " n"]:
    """The most points that one rotation fits to this heading. A small rotation is linear, and three points fix it."""
    turned, normals = first @ fit_rotation(first, second)[0].T, _normals(second, heading)
    slopes, misses = np.cross(turned, normals), (turned * normals).sum(1)
    picks = np.random.default_rng(0).integers(len(first), size=(TRIALS, 3))
    turns = (np.linalg.pinv(slopes[picks]) @ misses[picks, None])[..., 0]
    fits = np.abs(misses - turns @ slopes.T) < tolerance
    return fits[fits.sum(1).argmax()]


def _normals(rays: Rays, heading: Float[np.ndarray, "3"]) -> Float[np.ndarray, "n 3"]:
    """Of each ray's epipolar plane, scaled so that a product with one is a distance in the picture."""
    normals = np.cross(heading, rays)
    return normals / np.linalg.norm(normals[:, :2], axis=1, keepdims=True).clip(1e-9)
