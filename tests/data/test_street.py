import av
import numpy as np
import pytest
from PIL import Image

from egodepth.data.street import CAMERA_HEIGHT, Street
from egodepth.geometry import warp


@pytest.mark.parametrize("drive", [{}, {"turn": 30, "sway": 1, "fov": 100}, {"step": 0.3, "pan": 2}])
def test_true_depth_and_pose_warp_one_frame_onto_the_next(drive):
    clips = Street(frames=8, **drive).clips([2, 6])

    def error(scale):
        depth = scale / clips.hint.clamp(min=1e-4)
        warped = warp(clips.sources[0], depth, clips.camera, clips.source_from_target[:, 0])
        return (warped - clips.target).abs().mean(1)[..., 40:-40].mean()

    assert error(1) < 0.03  # Occlusion and resampling leave this much.
    assert error(1) < min(error(0.9), error(1.1))
    assert error(1) < (clips.sources[0] - clips.target).abs().mean() / 3


def test_the_road_lies_at_the_cameras_height_and_the_sky_at_infinity():
    street = Street(frames=1)
    rgb, depth = street.render(0)
    camera = street.calibration
    assert (rgb.dtype, rgb.shape, depth.dtype) == (np.uint8, (96, 320, 3), np.float32)
    rows = np.arange(60, 96)
    np.testing.assert_allclose(depth[rows, 160], CAMERA_HEIGHT * camera.fy / (rows - camera.cy), rtol=1e-4)
    assert np.isinf(depth[0, 160])
    np.testing.assert_allclose(street.world_from_camera[0], np.eye(4), atol=1e-9)


def test_a_stop_repeats_the_frame_and_seeds_differ():
    street = Street((96, 32), frames=3, step=[1, 0, 0], turn=20, sway=1)
    first, second, third = (street.render(index)[0] for index in range(3))
    assert (second == third).all()
    assert (first != second).mean() > 0.5
    assert (first != Street((96, 32), frames=1, seed=1).render(0)[0]).mean() > 0.3


def test_the_lead_car_keeps_its_distance():
    street = Street(frames=10, lead_car=10)
    assert street.render(0)[1][68, 160] == pytest.approx(street.render(9)[1][68, 160]) == pytest.approx(7.9, abs=0.1)


def test_written_footage_holds_the_frames(tmp_path):
    street = Street((96, 32), frames=3)
    assert (np.array(Image.open(street.write_frames(tmp_path) / "000002.png")) == street.render(2)[0]).all()
    with av.open(street.write_video(tmp_path / "drive.mp4")) as video:
        frames = [frame.to_ndarray(format="rgb24") for frame in video.decode()]
    assert len(frames) == 3
    assert np.abs(frames[2].astype(int) - street.render(2)[0]).mean() < 8
