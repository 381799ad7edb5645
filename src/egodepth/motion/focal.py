"""Geometry under a guessed focal length.

Going straight, a wrong focal length only stretches the scene along the line of sight. In a bend it does worse: part of
the rotation passes for parallax, and depth is ruined. So a shot that turns is solved with the focal length that fits
it, and the result is stretched back to the guessed camera, in which all shots then agree.
"""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np
from scipy.spatial.transform import Rotation

from egodepth.data.calibration import Calibration
from egodepth.motion.bundle import Poses, Sightings, adjust
from egodepth.motion.corners import Corners
from egodepth.motion.reconstruction import NOISE

ZOOMS = np.geomspace(0.45, 5, 8)
"""Factors by which the guess may be off."""
LEAST_TURN = np.radians(3)
LEAST_GAIN = 0.02
"""The share by which the fit must improve for the guess to be doubted."""


def zoomed(camera: Calibration, zoom: float) -> Calibration:
    return camera.model_copy(update={"fx": camera.fx * zoom, "fy": camera.fy * zoom})


def zoomed_poses(camera_from_world: Poses, zoom: float) -> Poses:
    """The poses that move the picture in nearly the same way for a focal length `zoom` times as long."""
    steps = camera_from_world[1:] @ np.linalg.inv(camera_from_world[:-1])
    turns = Rotation.from_matrix(steps[:, :3, :3]).as_rotvec() / (zoom, zoom, 1)
    steps[:, :3, :3] = Rotation.from_rotvec(turns).as_matrix()
    steps[:, 2, 3] *= zoom
    return np.stack(list(accumulate(steps, lambda pose, step: step @ pose, initial=np.eye(4))))


def fit_zoom(corners: Sequence[Corners], camera_from_world: Poses, camera: Calibration) -> float:
    """The factor on the focal length that best explains the corners; 1 where they don't tell."""
    if np.arccos(camera_from_world[:, 2, 2].clip(-1, 1)).max() < LEAST_TURN:
        return 1.0
    some = [each[each.ids % 3 == 0] if len(each) > 300 else each for each in corners]

    def misfit(zoom: float) -> float:
        trial = zoomed(camera, zoom)
        bundle = adjust(Sightings.of(some, trial), zoomed_poses(camera_from_world, zoom), NOISE / trial.fx, 4)
        # A point can't be behind the camera, however well it would fit there.
        return float(np.mean(np.log1p(np.square(bundle.error * trial.fx / NOISE)) + (bundle.inverse_depth < 0)))

    misfits = np.array([misfit(zoom) for zoom in ZOOMS])
    if not misfits.min() < (1 - LEAST_GAIN) * misfit(1):
        return 1.0
    best = int(np.clip(misfits.argmin(), 1, len(ZOOMS) - 2))
    fine = np.linspace(*np.log(ZOOMS[[best - 1, best + 1]]), 41)
    parabola = np.polyfit(np.log(ZOOMS[best - 1 : best + 2]), misfits[best - 1 : best + 2], 2)
    return float(np.exp(fine[np.polyval(parabola, fine).argmin()]))
