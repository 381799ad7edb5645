from itertools import pairwise

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from egodepth.data.calibration import Calibration
from egodepth.motion.corners import Corners, to_grey, track
from egodepth.motion.reconstruction import reconstruct, step_between
from egodepth.motion.two_view import parallax, to_rays

CAMERA = Calibration.from_fov((640, 192), 80)


def drive(steps, degrees_a_frame=1.5, movers=0):
    """True poses, and the noisy corners of a cloud of points, of which the first `movers` drift sideways."""
    random = np.random.default_rng(0)
    points = random.uniform((-25, -4, 10), (25, 2, 45), (600, 3))
    poses, corners = [np.eye(4)], []
    for length in steps:
        step = np.eye(4)
        step[:3, :3], step[2, 3] = Rotation.from_euler("y", degrees_a_frame, degrees=True).as_matrix(), -length
        poses.append(step @ poses[-1])
    for pose in poses:
        points[:movers] += (0.3, 0.1, 0)
        image = (points @ pose[:3, :3].T + pose[:3, 3]) @ CAMERA.matrix().T
        pixels = image[:, :2] / image[:, 2:] + random.normal(0, 0.1, (len(points), 2))
        corners.append(Corners(np.arange(len(points)), pixels)[((pixels > 0) & (pixels < CAMERA.size)).all(1)])
    return np.stack(poses), corners


def solve(corners, camera=CAMERA):
    return reconstruct(corners, [step_between(*pair, camera) for pair in pairwise(corners)], camera).camera_from_world


@pytest.mark.parametrize("movers", [0, 100])
def test_poses_are_recovered_through_changes_of_speed(movers):
    truth, corners = drive([1, 1, 0.5, 0.5, 0.8, 1.2, 1, 0.6], movers=movers)
    poses = solve(corners)
    scale = np.linalg.norm(truth[-1, :3, 3]) / np.linalg.norm(poses[-1, :3, 3])
    assert np.abs(poses[:, :3, 3] * scale - truth[:, :3, 3]).max() < 0.03
    assert np.degrees(Rotation.from_matrix(poses[:, :3, :3] @ truth[:, :3, :3].mT).magnitude()).max() < 0.05


def test_rotation_is_not_parallax():
    def measured(length, degrees):
        before, after = drive([length], degrees)[1]
        return parallax(*(to_rays(each.pixels, CAMERA) for each in before.shared(after)))

    assert measured(0, 8) < 0.001
    assert measured(1, 0) > 0.01


def test_corners_follow_a_shift_through_a_change_of_exposure():
    scene = np.kron(np.random.default_rng(0).integers(60, 200, (30, 60, 3)), np.ones((4, 4, 1)))
    first, second = track([to_grey(each.astype(np.uint8)) for each in (scene[:100, :200], 0.8 * scene[2:102, 5:205])])
    first, second = first.shared(second)
    assert len(first) > 200
    assert np.median(np.abs(first.pixels - second.pixels - (5, 2))) < 0.05
