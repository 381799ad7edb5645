"""The thesis's weather against plain OpenCV, and the physics of the rest."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
import torch.nn.functional as F

from egodepth.augment import OP_SETS, OPS, as_clips
from egodepth.augment.ops.filters import box_blur
from egodepth.augment.ops.scene import distance
from egodepth.augment.ops.thesis_weather import fog_corners
from egodepth.data.street import CAMERA_HEIGHT, UNIT, Street


def seeded(seed=0):
    return torch.Generator().manual_seed(seed)


@pytest.fixture(scope="module")
def street():
    return Street(size=(416, 128), frames=1)


@pytest.fixture(scope="module")
def rgb(street):
    return street.render(0)[0]


@pytest.fixture(scope="module")
def clips(street):
    return street.clips([0], frames=1)


def applied(name, rgb, magnitude):
    clips = as_clips(torch.tensor(rgb).permute(2, 0, 1))
    return OPS[name](clips, magnitude, seeded()).views[0, 0].permute(1, 2, 0).numpy() * 255


@pytest.mark.parametrize("side", [2, 3, 4, 7, 12])
def test_box_blur_is_opencvs(side):
    image = torch.rand(1, 20, 30, generator=seeded())
    np.testing.assert_allclose(box_blur(image, side)[0], cv2.blur(image[0].numpy(), (side, side)), atol=1e-5)


@pytest.mark.parametrize("magnitude", [0, 4, 9])
def test_snow_doubles_lightness(magnitude):
    rgb = np.random.default_rng(0).integers(256, size=(64, 64, 3), dtype=np.uint8)
    hls = cv2.cvtColor(rgb / np.float32(255), cv2.COLOR_RGB2HLS)
    gap = hls[..., 1] * 255 - (85 + 127.5 * 0.05 * magnitude)
    hls[..., 1] = np.where(gap < 0, 2 * hls[..., 1], hls[..., 1]).clip(0, 1)
    error = np.abs(applied("Snow", rgb, magnitude) - 255 * cv2.cvtColor(hls, cv2.COLOR_HLS2RGB))
    assert error[np.abs(gap) > 0.6].max() < 0.1


def test_speed_blur_is_twelve_passes(rgb):
    expected = rgb.astype(np.float32)
    for start in (302, 317, 331, 344, 356, 367, 377, 386, 394, 401, 407, 412):
        for side in (np.s_[:, start:], np.s_[:, : 416 - start]):
            expected[side] = cv2.blur(expected[side].copy(), (5, 1))
    np.testing.assert_allclose(applied("SpeedBlur", rgb, 0), expected, atol=0.01)


@pytest.mark.parametrize(("magnitude", "discs"), [(0, 24), (5, 18), (9, 27)])
def test_fog_is_white_discs(magnitude, discs, rgb):
    thickness = 0.3 + 0.04 * magnitude
    diameter = int(138 * thickness)
    corners = fog_corners(128, 416, diameter, seeded())
    assert len(corners) == discs
    expected = rgb.astype(np.float32)
    for centre in (corners + diameter // 2).tolist():
        disc = cv2.circle(expected.copy(), centre, diameter // 2, (255, 255, 255), -1)
        expected += 0.15 * thickness * (disc - expected)
    assert np.abs(applied("Fog", rgb, magnitude) - cv2.blur(expected, (diameter // 10,) * 2)).max() < 1


def test_rain_darkens_and_draws_its_drops():
    assert np.median(applied("Rain", np.full((128, 416, 3), 100, np.uint8), 0)) == pytest.approx(80)
    ink = applied("Rain", np.zeros((128, 416, 3), np.uint8), 0)[..., 0].sum()
    assert ink == pytest.approx(416 * 128 // 600 * 16 * 200, rel=0.04)


@pytest.mark.parametrize("name", [*OP_SETS["weather"], *OP_SETS["real-weather"]])
def test_looks_the_same_at_twice_the_size(name, clips):
    small = clips.target
    large = F.interpolate(small, scale_factor=2, mode="bicubic").clamp(0, 1)
    small_result, large_result = (OPS[name](as_clips(each), 7, seeded()).views[0] for each in (small, large))
    difference = F.avg_pool2d(large_result, 8) - F.avg_pool2d(small_result, 4)
    assert difference.abs().mean() < 0.3 * F.avg_pool2d(small_result - small, 4).abs().mean()


def test_fog_thickens_with_distance_and_magnitude(clips):
    stripes = (0.2 + 0.2 * (torch.arange(416) % 2)).expand_as(clips.views)

    def contrast(metres, magnitude):
        scene = replace(clips, views=stripes, hint=torch.full_like(clips.hint, UNIT / metres))
        return OPS["DepthFog"](scene, magnitude, seeded()).views[..., :60, :].diff().abs().mean()

    assert contrast(5, 5) > 1.5 * contrast(25, 5) > 3 * contrast(60, 5)
    assert contrast(25, 0) > 1.5 * contrast(25, 5) > 3 * contrast(25, 9)


def test_distance_survives_holes_and_falls_back_on_the_road(clips):
    true = clips.camera.unproject(UNIT / CAMERA_HEIGHT / clips.hint).norm(dim=1)[0]
    holes = F.interpolate((torch.rand(1, 1, 16, 52, generator=seeded()) < 0.4).float(), scale_factor=8)[0] > 0
    filled = distance(replace(clips, hint=clips.hint * ~holes))[0, 0, 0]
    assert (filled / true).log().abs()[holes[0] & (true < 40)].median() < 0.1
    for hint in (None, torch.zeros_like(clips.hint)):
        guessed = distance(replace(clips, hint=hint))[0, 0, 0]
        assert (guessed / true).log().abs()[100:120, 180:236].median() < 0.05


def test_depth_in_any_unit_guides_the_weather(street, clips):
    depth = torch.tensor(street.render(0)[1])
    for unit in (1, 0.03):
        hint = as_clips(clips.target, street.calibration, depth * unit).hint
        torch.testing.assert_close(hint, clips.hint, rtol=0.01, atol=0)


def test_night_is_dark_with_lamps_and_a_lit_road(clips):
    views = OPS["Night"](clips, 8, seeded()).views[0, 0]
    assert views.mean() < 0.5 * clips.views.mean() and views.max() > 0.9
    assert views[:, 100:, 180:236].mean() > 2 * views[:, :40].median()


def test_drops_cover_more_of_the_lens_with_magnitude(clips):
    many = as_clips(clips.target.expand(4, -1, -1, -1))
    few, most = ((OPS["LensDrops"](many, m, seeded()).views != many.views).float().mean() for m in (0, 9))
    assert 0.005 < few < most / 3 and most < 0.5
