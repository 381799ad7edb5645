import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from egodepth.data.calibration import Calibration
from egodepth.motion.corners import Corners
from egodepth.motion.lens_fit import fit_lens


@pytest.mark.parametrize(("focal", "degrees", "least", "most"), [(2000, 2, 0.1, 0.25), (400, 12, 0, 0.03)])
def test_a_long_lens_that_hardly_turns_has_a_wide_margin_however_clean_its_tracks(focal, degrees, least, most):
    camera = Calibration(width=640, height=480, fx=focal, fy=focal, cx=319.5, cy=239.5)
    random, centre = np.random.default_rng(0), np.array([camera.cx, camera.cy])
    rays = np.c_[random.uniform(-1, 1, (300, 2)) * centre / focal, np.ones(300)]
    points, poses, seen = rays * random.uniform(15, 80, (300, 1)), np.tile(np.eye(4), (14, 1, 1)), []
    for pose, share in zip(poses, np.linspace(0, 1, 14), strict=True):
        pose[:3, :3], pose[2, 3] = Rotation.from_euler("y", degrees * share, degrees=True).as_matrix(), -3 * share
        moved = points @ pose[:3, :3].T + pose[:3, 3]
        pixels = focal * moved[:, :2] / moved[:, 2:] + centre + random.normal(0, 0.002, (300, 2))
        seen.append(Corners(np.arange(300), pixels))
    fit = fit_lens([(seen, poses)], camera)
    assert abs(np.log(fit.calibration(camera.size).fx / focal)) < 2 * fit.focal_error
    assert least < fit.focal_error < most
