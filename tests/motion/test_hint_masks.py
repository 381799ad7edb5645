import numpy as np
import pytest

from egodepth.data.calibration import Calibration
from egodepth.motion.ground import fit_ground, unsupported
from egodepth.motion.sky import find_sky
from egodepth.motion.views import Views

ROWS = (np.arange(96)[:, None] - 47.5) / 160 + np.zeros(320)
ROAD = np.array([0, 1 / 1.5, 0])


@pytest.fixture
def views():
    poses = np.tile(np.eye(4), (3, 1, 1))
    poses[:, 2, 3] = 1, 0, -1
    return Views([np.zeros((96, 320), np.uint8)] * 3, Calibration.from_fov((320, 96), 90), poses)


def street_with_box(apparent):
    """A box on the road 8 m ahead, whose inverse depth seems `apparent` times the true one."""
    inverse_depth = np.maximum(ROWS / 1.5, 0.02).astype(np.float32)
    inverse_depth[42:78, 150:180] = apparent / 8
    return inverse_depth


def test_the_ground_is_found_around_an_obstacle(views):
    assert fit_ground(views, 1, street_with_box(1)) == pytest.approx(ROAD, abs=0.01)


def test_a_wall_is_no_ground(views):
    assert fit_ground(views, 1, np.full((96, 320), 0.2, np.float32)) is None


@pytest.mark.parametrize(("apparent", "moving"), [(1, False), (0.05, True), (2, True)])
def test_vehicles_that_sink_or_float_are_found(views, apparent, moving):
    mask = unsupported(views, ROAD, street_with_box(apparent), np.ones((96, 320), bool))
    assert mask[42:78, 150:180].mean() == pytest.approx(float(moving), abs=0.05)
    assert not mask[:, :140].any()


@pytest.mark.parametrize("colour", [(255, 255, 255), (190, 205, 230)])
def test_sky_is_found_and_a_wall_of_its_colour_is_not(colour):
    rgb, nearness = np.full((96, 320, 3), 60, np.uint8), np.ones((96, 320))
    rgb[:40, 130:200], nearness[20:45, 130:200] = colour, 0.2
    rgb[:46, 10:90], nearness[:, :100] = colour, 1.6
    sky, maybe_sky = find_sky(rgb, -ROWS, nearness)
    assert sky[:40, 130:200].all()
    assert sky.sum() == 40 * 70
    assert not maybe_sky[:, :100].any()
