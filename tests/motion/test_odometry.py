from functools import partial

import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

from egodepth import UserError
from egodepth.data.calibration import Calibration
from egodepth.data.street import Street
from egodepth.geometry import Rigid
from egodepth.model import Model, ModelCard
from egodepth.model.tracking import measure_by_network
from egodepth.motion.corners import Corners
from egodepth.motion.heading import steady_step
from egodepth.motion.links import windows
from egodepth.motion.odometry import follow_camera
from egodepth.motion.odometry_scale import fuse_lengths, measure_by_geometry
from egodepth.networks import Motion, NetworkSettings, PoseNetwork, build_networks

SIZE = 320, 96


class Oracle(PoseNetwork):
    """Stands in for trained networks: it recognises a street's frames, and knows their true depth and motion."""

    def __init__(self, *streets, wobble=0.0, noise=0.0):
        super().__init__()
        self.anchor = torch.nn.Parameter(torch.zeros(1))
        random = np.random.default_rng(0)
        rendered = [street.render(index) for street in streets for index in range(len(street))]
        self.frames = [(rgb + random.normal(0, noise, rgb.shape)).clip(0, 255).astype(np.uint8) for rgb, _ in rendered]
        self.depths = [depth * np.exp(random.normal(0, wobble)) for _, depth in rendered]
        self.poses = np.concatenate([street.world_from_camera for street in streets])
        self.camera = streets[0].calibration

    def find(self, rgb):
        return next(index for index, frame in enumerate(self.frames) if (frame == rgb).all())

    def depth(self, rgb):
        return self.depths[self.find(rgb)]

    def forward(self, views):
        poses = self.poses[[self.find(view) for view in (views[0] * 255).round().permute(0, 2, 3, 1).numpy()]]
        motion = np.linalg.inv(np.delete(poses, len(poses) // 2, 0)) @ poses[len(poses) // 2]
        return Motion(Rigid.from_matrix(torch.from_numpy(motion)[None].float()))

    def follow(self, clip=None, count=None):
        measure = partial(measure_by_geometry, camera=self.camera, depth_of=self.depth)
        if clip:
            card = ModelCard(networks=NetworkSettings(frames=clip), size=SIZE)
            measure = partial(measure_by_network, camera=self.camera, network=self, card=card)
        return follow_camera(iter(self.frames[:count]), self.camera, self.depth, measure)


def errors(poses, truth):
    """The largest errors of position, in metres, and of rotation, in degrees."""
    turn = Rotation.from_matrix(poses[:, :3, :3].mT @ truth[:, :3, :3]).magnitude()
    return np.linalg.norm(poses[:, :3, 3] - truth[:, :3, 3], axis=1).max(), np.degrees(turn.max())


@pytest.fixture(scope="module")
def drive():
    return Oracle(Street(SIZE, frames=30, step=np.linspace(0.5, 1.1, 30), turn=20, sway=0.5), wobble=0.08)


def test_geometry_follows_a_winding_drive_more_steadily_than_its_depth(drive):
    track = drive.follow()
    assert track.cuts == []
    position, rotation = errors(track.world_from_camera, drive.poses)
    assert position < 1.2 and rotation < 1
    found, true = (np.linalg.norm(np.diff(p[:, :3, 3], axis=0), axis=1) for p in (track.world_from_camera, drive.poses))
    assert np.std(found / true) < 0.025


@pytest.mark.parametrize("clip", [3, 5])
@pytest.mark.parametrize("count", [1, 2, 3, 4, 5, 8])
def test_a_pose_networks_motions_are_chained_to_both_ends(drive, clip, count):
    poses = drive.follow(clip, count).world_from_camera
    np.testing.assert_allclose(poses, drive.poses[:count], atol=1e-4)


@pytest.fixture(scope="module")
def creep():
    return Oracle(Street(SIZE, frames=40, step=[0.6] * 3 + [0] * 6 + [0.02] * 31, seed=1), noise=2)


@pytest.mark.parametrize("clip", [None, 3])
def test_a_stop_gives_no_motion_and_a_creep_is_not_lost(creep, clip):
    poses = creep.follow(clip).world_from_camera
    assert (poses[3:10] == poses[3]).all()
    assert poses[3, 2, 3] == pytest.approx(1.8, rel=0.08)
    assert poses[[24, 39], 2, 3] - poses[9, 2, 3] == pytest.approx([0.3, 0.6], abs=0.07)


@pytest.mark.parametrize("clip", [None, 3])
def test_a_pan_turns_without_moving(clip):
    pan = Oracle(Street(SIZE, frames=12, step=0, pan=3))
    position, rotation = errors(pan.follow(clip).world_from_camera, pan.poses)
    assert position < 0.1 and rotation < 0.5


@pytest.mark.parametrize("clip", [None, 5])
@pytest.mark.parametrize("caption", [False, True])
def test_a_cut_is_reported_and_adds_no_motion(clip, caption):
    spliced = Oracle(Street(SIZE, frames=4), Street(SIZE, frames=4, seed=3, turn=10))
    for frame in spliced.frames[1:] if caption else []:
        frame[:16] = spliced.frames[0][:16]
    track = spliced.follow(clip)
    assert track.cuts == [4]
    assert (track.world_from_camera[4] == track.world_from_camera[3]).all()
    assert track.world_from_camera[-1, 2, 3] == pytest.approx(4.8, rel=0.08)


def test_a_car_ahead_at_the_same_speed_does_not_hold_the_camera_back():
    convoy = Oracle(Street(SIZE, frames=8, lead_car=7))
    assert errors(convoy.follow().world_from_camera, convoy.poses)[0] < 0.3


def test_learned_lengths_stop_drift_and_survive_bad_ratios():
    random = np.random.default_rng(0)
    growth = np.exp(random.normal(0.001, 0.005, 999))
    growth[[300, 700]], doubt = 3, np.full(999, 0.005)
    doubt[700] = 1
    error = np.log(fuse_lengths(growth, doubt, np.exp(random.normal(0, 0.07, 1000))))
    assert np.abs(error).max() < 0.1 and error.std() < 0.025


@pytest.mark.parametrize(("size", "margin"), [(2, 0), (4, 1), (12, 3)])
def test_windows_answer_for_every_link_once(size, margin):
    for count in range(30):
        answered = [window[index] for window, indices in windows(range(count), size, margin) for index in indices]
        assert answered == list(range(count))


@pytest.mark.parametrize("networks", [{}, {"pose": "geonet", "frames": 5}, {"pose": "resnet"}])
def test_real_networks_track_arrays_and_streams(drive, networks):
    settings = NetworkSettings(depth="lite", **networks)
    card = ModelCard(networks=settings, size=(128, 64), cameras=(drive.camera,))
    model = Model(build_networks(settings, pretrained=False), card)
    frames = np.stack([*drive.frames[:3], drive.frames[2], np.zeros_like(drive.frames[0])])
    with pytest.warns(UserWarning, match="at frame 4"):
        poses = model.track(frames)
    np.testing.assert_allclose(poses[:, :3, :3] @ poses[:, :3, :3].mT, np.tile(np.eye(3), (5, 1, 1)), atol=1e-5)
    assert (poses[0] == np.eye(4)).all() and (poses[2] != poses[1]).any() and (poses[2:] == poses[2]).all()
    np.testing.assert_allclose(model.track(iter(frames[:3])), poses[:3], atol=1e-6)
    assert model.track([]).shape == (0, 4, 4)
    for bad, cause in ((frames[0], "a video's frames"), ([frames[0], frames[1][:50]], "Frame 1")):
        with pytest.raises(UserError, match=cause):
            model.track(bad)


def test_traffic_crossing_at_a_stop_is_not_motion():
    waiting = Oracle(Street(SIZE, frames=12, step=0), noise=1)
    bus = Street(SIZE, frames=1, seed=2).render(0)[0][:80, :140]
    for index, frame in enumerate(waiting.frames):
        frame[10:90, 3 * index : 3 * index + 140] = bus
    track = waiting.follow()
    assert track.cuts == [] and (track.world_from_camera == np.eye(4)).all()


def test_depth_takes_over_where_the_ratios_run_away():
    growth = np.r_[np.ones(100), np.full(60, 0.95), np.ones(99)]
    lengths = fuse_lengths(growth, np.full(259, 0.005), np.where(np.arange(260) % 3, np.nan, 1))
    assert np.abs(np.log(lengths)).max() < 0.15


def test_an_oncoming_car_in_a_bend_does_not_turn_the_heading():
    random, camera = np.random.default_rng(0), Calibration.from_fov((640, 480), 35)
    scene = random.uniform((-8, -6, 30), (8, 2, 60), (250, 3))
    car = random.uniform((-4, 0, 14), (-2, 1.5, 16), (120, 3))
    step = np.eye(4)
    step[:3, :3], step[2, 3] = Rotation.from_rotvec([0, -0.02, 0]).as_matrix(), -1
    later = np.vstack([scene, car - (0.25, 0, 0.5)]) @ step[:3, :3].T + 0.7 * step[:3, 3]
    pixels = [(points @ camera.matrix().T)[:, :2] / points[:, 2:] for points in (np.vstack([scene, car]), later)]
    before, after = (Corners(np.arange(370), each + random.normal(0, 0.15, each.shape)) for each in pixels)
    found, obey = steady_step(before, after, camera, previous=step)
    assert found[:3, 3] @ step[:3, 3] > 0.99
    assert obey[:250].mean() > 0.9 and obey[250:].mean() < 0.4
