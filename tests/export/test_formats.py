import json
from pathlib import PurePath

import cv2
import numpy as np
import pytest
from PIL import Image
from plyfile import PlyData

from egodepth.data.calibration import Calibration
from egodepth.data.street import CAMERA_HEIGHT, Street
from egodepth.export.cloud import write_ply
from egodepth.export.colour import preview
from egodepth.export.formats import DepthWriter, legend
from egodepth.export.overlap import WAITING, read_ahead

CAMERA = Calibration.from_fov((160, 96), 70)
DARK = np.full((96, 160, 3), (90, 60, 30), np.uint8)


def cloud(path, rgb, depth, camera):
    write_ply(path, rgb, depth.astype(np.float32), camera, "metres")
    ply = PlyData.read(path)
    assert "units: metres" in ply.comments
    return [np.column_stack([ply["vertex"][name] for name in names]) for names in ("xyz", ("red", "green", "blue"))]


@pytest.mark.parametrize(("units", "near", "far"), [("relative", 0.1, 15), ("metres", 1.5, 250)])
def test_png16_keeps_the_range_and_never_wraps(tmp_path, units, near, far):
    depth = np.array([[near, far, 1e6, 1e-9]], np.float32)
    DepthWriter(tmp_path, ("png16",), units).write(PurePath("a.b"), DARK, depth, CAMERA)
    levels = cv2.imread(str(tmp_path / "a.b.png"), cv2.IMREAD_UNCHANGED)[0]
    scale = json.loads(legend(units))["png16_scale"]
    assert levels[:2] / scale == pytest.approx([near, far], rel=2e-3)
    assert levels[2:].tolist() == [65535, 1]
    with Image.open(tmp_path / "a.b.png") as image:
        assert image.text == {"units": units, "scale": str(scale)}


def test_the_streets_cloud_has_its_road_and_colours_and_no_sky(tmp_path):
    street = Street(frames=1)
    rgb, depth = street.render(0)
    points, colours = cloud(tmp_path / "a.ply", rgb, np.where(np.isinf(depth), 30, depth), street.calibration)
    pixels = points @ street.calibration.matrix().T
    column, row = np.rint(pixels[:, :2] / pixels[:, 2:]).astype(int).T
    assert (colours == rgb[row, column]).all()
    assert np.isinf(depth[row, column]).sum() < 0.02 * np.isinf(depth).sum()
    assert len(points) > 0.7 * depth.size
    lane = points[np.abs(points[:, 0]) < 1]
    np.testing.assert_allclose(lane[:, 1], CAMERA_HEIGHT, rtol=1e-3)
    assert lane[:, 2].max() > 25


def test_a_blurred_depth_edge_leaves_no_streak(tmp_path):
    inverse = np.full((96, 160), 1 / 20)
    inverse[20:70, 50:110] = 1 / 5
    points, _ = cloud(tmp_path / "a.ply", DARK, 1 / cv2.GaussianBlur(inverse, (0, 0), 1.5), CAMERA)
    near, far = points[:, 2] < 5.3, points[:, 2] > 19
    assert (near | far).all()
    assert near.sum() > 2000 and far.sum() > 10000


def test_the_cloud_goes_through_the_lens_distortion(tmp_path):
    camera = CAMERA.model_copy(update={"distortion": (-0.2, 0.05, 0.001, 0, 0)})
    points, _ = cloud(tmp_path / "a.ply", DARK, np.full((96, 160), 4), camera)
    still = np.zeros(3)
    pixels = cv2.projectPoints(points.astype(float), still, still, camera.matrix(), np.array(camera.distortion))[0]
    np.testing.assert_allclose(pixels.reshape(96, 160, 2), np.dstack(np.meshgrid(range(160), range(96))), atol=0.05)


def test_a_preview_has_one_colour_range_for_pictures_of_mixed_sizes(tmp_path):
    depths = [np.full((96, 160), 2, np.float32), np.full((24, 80), 8, np.float32)]
    preview([DARK, DARK[:24, :80]], depths, tmp_path / "sheet.png")
    sheet = np.array(Image.open(tmp_path / "sheet.png")).astype(int)
    assert sheet.shape == (96 + 48, 320, 3)
    assert (sheet[:96, :160] == DARK).all()
    assert sheet[0, -1].sum() > sheet[-1, -1].sum() + 100


def test_reading_ahead_is_bounded_and_passes_errors_on():
    made = []

    def source():
        for number in range(50):
            made.append(number)
            yield number
        raise KeyError

    with pytest.raises(KeyError):
        for expected, number in enumerate(read_ahead(source())):
            assert number == expected
            assert len(made) <= number + WAITING + 1
