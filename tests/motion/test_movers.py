import numpy as np
import pytest

from egodepth.data.street import UNIT, Street
from egodepth.motion.corners import to_grey
from egodepth.motion.hints import make_hints
from egodepth.motion.movers import stand_on_road
from egodepth.motion.near import carried_over
from egodepth.motion.views import Views

ROAD = ((np.arange(96)[:, None] - 47.5) / 160 / 1.5 + np.zeros(320)).astype(np.float32)
"""From 1.5 m up, with a focal length of 160: row 77.5 is 8 m ahead."""
GROUND = np.maximum(ROAD, 0.02)


def stood(*boxes, matched=GROUND):
    motion = np.zeros_like(ROAD)
    for box in boxes:
        motion[box] = 30
    return stand_on_road(motion, motion > 0, ROAD, matched)


def test_a_mover_has_the_depth_of_its_foot_and_its_shadow_has_none():
    hint = stood(np.s_[42:80, 150:180], np.s_[74:80, 100:150])
    assert hint[44:78, 153:177] == pytest.approx(1 / 8, rel=0.03)
    assert not hint[:, :148].any()


def test_movers_that_touch_keep_their_own_depths():
    hint = stood(np.s_[42:80, 150:180], np.s_[44:65, 180:215])
    assert (hint[50, 165], hint[50, 200]) == pytest.approx((1 / 8, 1 / 16), rel=0.05)


def test_a_mover_on_a_hill_stands_on_the_hill():
    hint = stood(np.s_[32:70, 150:180], matched=ROAD + 10 / 240)
    assert hint[50, 165] == pytest.approx(1 / 8, rel=0.03)


def test_a_reflection_in_a_wall_stands_on_nothing():
    assert not stood(np.s_[40:62, 150:180], matched=np.maximum(ROAD, 1 / 6)).any()


def hints_and_truth(street, camera_from_world):
    colours, depths = zip(*map(street.render, range(len(street))), strict=True)
    views = Views.of([to_grey(rgb) for rgb in colours], street.calibration, camera_from_world)
    hints = make_hints(views, list(colours), [1 / depth[depth < 80] for depth in depths])
    return hints.inverse_depth.astype(np.float32), UNIT / np.array(depths)


def test_a_still_street_has_no_movers_and_wrong_poses_give_no_hints():
    street = Street(frames=7)
    poses = np.linalg.inv(street.world_from_camera)
    hint, truth = hints_and_truth(street, poses)
    assert (hint > 0).mean() > 0.7
    assert (hint > 1.5 * truth)[truth > 0.2].mean() < 0.02
    poses[:, 0, 3] += 0.4 * np.arange(7)
    assert not hints_and_truth(street, poses)[0].any()


def test_depth_carried_over_from_the_frame_before_is_this_frames():
    street = Street(frames=2, turn=3)
    (first, before), (second, depth) = street.render(0), street.render(1)
    views = Views.of([to_grey(first), to_grey(second)], street.calibration, np.linalg.inv(street.world_from_camera))
    carried = carried_over(views, 1, 1 / before)
    assert (np.abs(carried[depth < 15] * depth[depth < 15] - 1) < 0.05).mean() > 0.85
