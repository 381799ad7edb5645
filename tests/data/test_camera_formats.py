import cv2
import numpy as np
import pytest
from PIL import Image

from egodepth.data.calibration import Calibration
from egodepth.data.inputs import Selection, open_inputs
from egodepth.data.lens import Lens, rays
from egodepth.errors import UserError

MATRIX = np.array([[500, 0, 319.5], [0, 502, 179.5], [0, 0, 1]])
PLAIN = Calibration(width=640, height=360, fx=500, fy=502, cx=319.5, cy=179.5, distortion=(-0.2, 0.05, 1e-3, 0, 0))
ROS = """image_width: 640
image_height: 360
camera_name: front
camera_matrix: {rows: 3, cols: 3, data: [500, 0, 319.5, 0, 502, 179.5, 0, 0, 1]}
distortion_model: plumb_bob
distortion_coefficients: {rows: 1, cols: 4, data: [-0.2, 0.05, 1e-3, 0]}
"""
ECHO = "height: 360\nwidth: 640\nD: [-0.2, 0.05, 0.001, 0, 0]\nK: [500, 0, 319.5, 0, 502, 179.5, 0, 0, 1]\n---\n"
COLMAP = "# Camera list\n1 PINHOLE 500 500 300 300 250 250\n2 OPENCV 640 360 500 502 320 180 -0.2 0.05 0.001 0\n"
KITTI = """calib_time: 09-Jan-2012 13:57:47
S_02: 640 360
K_02: 500 0 319.5 0 502 179.5 0 0 1
D_02: -0.2 0.05 0.001 0 0
S_rect_02: 600 200
P_rect_02: 400 0 300 45 0 400 100 0 0 0 1 0
"""


@pytest.fixture
def read(tmp_path):
    def run(content, size=(640, 360)):
        Image.new("RGB", size).save(tmp_path / "a.png")
        (tmp_path / "camera").write_bytes(content.encode())
        return open_inputs([tmp_path / "a.png"], Selection(camera=tmp_path / "camera"))[0].calibration

    return run


def saved_by_opencv(distortion, kind=".yml"):
    file = cv2.FileStorage(kind, cv2.FILE_STORAGE_WRITE | cv2.FILE_STORAGE_MEMORY)
    file.write("cameraMatrix", MATRIX)
    file.write("distCoeffs", np.array([distortion], float))
    return file.releaseAndGetString()


@pytest.mark.parametrize(
    "content",
    [ROS, ECHO, COLMAP, KITTI, saved_by_opencv(PLAIN.distortion), saved_by_opencv(PLAIN.distortion, ".json")],
    ids=["ros", "echo", "colmap", "kitti", "opencv", "opencv json"],
)
def test_every_format_gives_the_same_camera(read, content):
    assert read(content) == read("\ufeff" + content.replace("\n", "\r\n")) == PLAIN


def test_a_fisheye_flag_in_quotes_keeps_its_meaning(read):
    assert [read(f'fisheye_model: "{flag}"\n{ECHO}').fisheye for flag in "01"] == [False, True]


def test_kittis_rectified_cameras_are_picked_by_shape(read):
    assert read(KITTI, (300, 100)).fx == 200
    assert read("P2: 400 0 300 45 0 400 100 0 0 0 1 0", (600, 200)) == read(KITTI, (600, 200))


@pytest.mark.parametrize(
    ("content", "meant"),
    [
        (saved_by_opencv([0.1, -0.02, 0.03, 0]), "distortion_model: equidistant"),
        (ROS.replace("plumb_bob", "plum_bob"), "Did you mean 'plumb_bob'"),
        (ROS.replace("500, 0, 319.5, 0, 502, 179.5", "0.8, 0, 0.5, 0, 1.4, 0.5"), "normalised"),
        (ROS.replace("0, 319.5, 0, 502, 179.5, 0, 0", "0, 0, 0, 502, 0, 319.5, 179.5"), "transposed"),
        (ROS.replace("502", "five"), "not a finite number"),
        ("1 RADIAL 640 360 500 320 180 0.1", "line 1: RADIAL needs"),
        ("1 PINHOLE 640 480 500 500 320 240", "no size of"),
        (COLMAP + "3 PINHOLE 640 360 900 900 320 180", "2 different cameras"),
    ],
    ids=lambda value: value[-12:],
)
def test_slips_say_what_was_meant(read, content, meant):
    with pytest.raises(UserError, match=meant):
        read(content)


def test_a_rational_lens_is_fitted_to_under_a_pixel(read):
    factors = [0.5, 0.02, 0, 0, 0, 0.85, 0.1, 0.002]
    points = np.linspace((0, 0, 1), (0.75, 0.42, 1), 20)
    u, v = cv2.projectPoints(points, np.zeros(3), np.zeros(3), MATRIX, np.array(factors))[0][:, 0].T
    np.testing.assert_allclose(np.stack(rays(read(saved_by_opencv(factors)), u, v), 1), points[:, :2], atol=1 / 500)


def test_a_fisheye_agrees_with_opencv_and_its_whole_view_reaches_the_corners(read):
    camera = read("1 OPENCV_FISHEYE 640 360 330 330 320 180 -0.03 0.01 0.002 0")
    assert Calibration(**camera.model_dump()) == camera and "fisheye" not in PLAIN.model_dump()
    whole = Lens(camera, (320, 180), whole=True)
    flat = np.dstack(rays(whole.pinhole, *np.meshgrid(np.arange(320.0), np.arange(180.0))))
    seen = cv2.fisheye.distortPoints(flat, camera.matrix(), np.array(camera.distortion[:4])).astype(np.float32)
    assert np.abs(whole.restore(seen[..., 0], camera.size) - np.arange(640)).max() < 1
    ramp = np.tile((np.arange(640) / 4).round().astype(np.uint8)[:, None], (360, 1, 3))
    assert np.abs(whole.undistort(ramp)[..., 0] - seen[..., 0].clip(0, 639) / 4).max() < 1.5
    covers = Lens(camera, (320, 180)).covers(camera.size)
    assert (covers[180, 320], covers[0, 0]) == (1, 0)
