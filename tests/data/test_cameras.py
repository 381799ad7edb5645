import json

import cv2
import numpy as np
import pytest
from PIL import Image

from egodepth.data.calibration import Calibration, assumed_calibration
from egodepth.data.inputs import Selection, open_inputs
from egodepth.data.lens import Lens
from egodepth.errors import UserError

CAMERA = {"width": 640, "height": 360, "fx": 500, "fy": 502, "cx": 319.5, "cy": 179.5}


@pytest.fixture
def calibrate(tmp_path):
    Image.new("RGB", (320, 180)).save(tmp_path / "a.png")

    def run(content=None, **selection):
        if content is not None:
            selection["camera"] = tmp_path / "camera.json"
            selection["camera"].write_bytes((content if isinstance(content, str) else json.dumps(content)).encode())
        return open_inputs([tmp_path], Selection(**selection))[0].calibration

    return run


def test_a_camera_for_another_size_is_rescaled(calibrate):
    saved = "\ufeff" + json.dumps({**CAMERA, "distortion": [-0.1, 0.01, 0, 0]}, indent=1).upper().replace("\n", "\r\n")
    assert calibrate(saved) == Calibration(
        width=320, height=180, fx=250, fy=251, cx=159.5, cy=89.5, distortion=(-0.1, 0.01, 0, 0, 0)
    )
    assert calibrate(fov=90).fx == pytest.approx(160)
    assert calibrate() is None


@pytest.mark.parametrize(
    ("change", "meant"),
    [
        ({"fx": 0.58, "fy": 1.03, "cx": 0.5, "cy": 0.5}, "normalised.*fx 371.2, fy 370.8, cx 320.0"),
        ({"cx": 180, "cy": 320}, "axes are probably swapped"),
        ({"width": 360, "height": 640, "cx": 180, "cy": 320}, "Width and height are probably swapped"),
        ({"height": 480, "cy": 240}, "no size of .*cropped"),
        ({"cx": 960, "cy": 540}, "about 1920x1080"),
        ({"cx": 0, "cy": 0}, "top left corner"),
        ({"fx": 28, "fy": 28}, "millimetres"),
        ({"fy": -500}, "positive"),
        ({"fx": float("nan")}, "fx: .*finite"),
        ({"distortion": [-0.3, 0.1, 0.2, 0, 0]}, "order of the distortion"),
        ({"distortion": [0.1]}, r"\[k1, k2, p1, p2, k3\]"),
        ({"heigth": 3}, "Did you mean 'height'"),
    ],
)
def test_a_slip_in_a_camera_file_says_what_was_meant(calibrate, change, meant):
    with pytest.raises(UserError, match=meant):
        calibrate(CAMERA | change)


@pytest.mark.parametrize("content", ["", "[1]", "{}", "fx: 3", "[" * 10**5], ids=lambda content: content[:5])
def test_what_is_no_camera_file_gets_an_example(calibrate, content):
    with pytest.raises(UserError, match="A camera file looks like"):
        calibrate(content)


def test_slips_in_the_field_of_view(calibrate):
    with pytest.raises(UserError, match="you meant 90"):
        calibrate(fov=1.571)
    with pytest.raises(UserError, match="finite"):
        calibrate(fov=float("nan"))
    with pytest.raises(UserError, match="only one"):
        calibrate(CAMERA, fov=90)


def test_the_assumed_camera_is_the_same_in_portrait():
    assert assumed_calibration((640, 360)).fx == assumed_calibration((360, 640)).fx


@pytest.mark.parametrize(
    "distortion", [(0, 0, 0, 0, 0), (-0.36, 0.18, 0.002, -0.001, -0.05), (0.15, 0, 0, 0, 0), (-0.4, 0, 0, 0, 0)]
)
def test_a_lens_agrees_with_opencvs_projection(distortion):
    real = Calibration(width=240, height=120, fx=150, fy=150, cx=121, cy=55, distortion=distortion)
    lens = Lens(real, (120, 60))
    assert not any(lens.pinhole.distortion)
    u, v = np.meshgrid(np.arange(120.0), np.arange(60.0))
    rays = np.dstack([u, v, np.ones_like(u)]) @ np.linalg.inv(lens.pinhole.matrix()).T
    seen = cv2.projectPoints(rays.reshape(-1, 3), np.zeros(3), np.zeros(3), real.matrix(), np.array(distortion, float))
    seen = seen[0].reshape(60, 120, 2)
    assert (seen > -0.5).all() and (seen < (239.5, 119.5)).all(), "no corner is empty"
    assert np.ptp(seen[30, :, 0]) > 150

    places = np.dstack([*np.meshgrid(np.arange(240), np.arange(120)), np.zeros((120, 240))]).astype(np.uint8)
    assert np.abs(lens.undistort(places)[..., :2] - seen).max() < 1.6
    restored = lens.restore(seen[..., 0].astype(np.float32), (240, 120))
    assert np.abs(restored - places[..., 0])[30:90, 60:180].max() < 0.1
