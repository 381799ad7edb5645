"""What holds for every op, and the colour ops against Pillow and torchvision."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image, ImageEnhance, ImageFilter, ImageOps
from scipy.stats import kstest, truncnorm
from torchvision.transforms.functional import adjust_hue

from egodepth.augment import OP_SETS, OPS, as_clips
from egodepth.augment.ops.color import turn_hue
from egodepth.data.street import Street

MOVING = {"FlipLR", "FlipUD", "ScaleCrop", "Stretch", "Zoom", "Rotate"}
PER_FRAME = {"Noise", "Night", "Snowfall", "RainStreaks", "GeoNetColor"}


def seeded(seed=0):
    return torch.Generator().manual_seed(seed)


@pytest.fixture(scope="module")
def clips():
    return Street(size=(208, 64), frames=4).clips([1, 2])


def enhancer(kind):
    return lambda image, m: kind(image).enhance(0.1 + 0.18 * m)


PILLOW = {
    **{name: enhancer(getattr(ImageEnhance, name)) for name in ("Brightness", "Color", "Sharpness", "Contrast")},
    "Invert": lambda image, m: ImageOps.invert(image),
    "Posterize": lambda image, m: ImageOps.posterize(image, 4 - int(m * 4 / 10)),
    "Solarize": lambda image, m: ImageOps.solarize(image, 256 - int(m * 256 / 10)),
    "Equalize": lambda image, m: ImageOps.equalize(image),
    "AutoContrast": lambda image, m: ImageOps.autocontrast(image),
    "Blur": lambda image, m: image.filter(ImageFilter.BLUR),
    "Smooth": lambda image, m: image.filter(ImageFilter.SMOOTH),
    "EdgeEnhance": lambda image, m: image.filter(ImageFilter.EDGE_ENHANCE),
    "FlipLR": lambda image, m: ImageOps.mirror(image),
    "FlipUD": lambda image, m: ImageOps.flip(image),
}


@pytest.mark.parametrize("name", PILLOW)
def test_within_a_grey_level_of_pillow(name, clips):
    noise = torch.randint(256, (3, 64, 208), generator=seeded())
    frames = torch.stack([(clips.target[0] * 255).round(), noise, noise // 8 + 60, noise * 0 + 77]).byte()
    images = [Image.fromarray(frame.permute(1, 2, 0).numpy()) for frame in frames]
    for magnitude in range(10):
        ours = (OPS[name](as_clips(frames[None]), magnitude, seeded()).views[0] * 255).round().permute(0, 2, 3, 1)
        assert np.abs(ours.numpy() - np.stack([PILLOW[name](image, magnitude) for image in images])).max() <= 1


def test_the_thesis_sets():
    assert [len(OP_SETS[name]) for name in ("trad-10", "trad-5", "weather", "thesis")] == [10, 5, 4, 19]


@pytest.mark.parametrize("name", OPS)
def test_pure_and_seeded(name, clips):
    clips = replace(clips, views=clips.frames.clone())
    inputs = [clips.frames, clips.views, clips.hint, clips.camera.centre, clips.source_from_target.translation]
    before, state = [each.clone() for each in inputs], torch.get_rng_state()
    result = OPS[name](clips, 8, seeded())
    assert all(map(torch.equal, inputs, before, strict=True)) and torch.equal(state, torch.get_rng_state())
    assert torch.equal(result.views, OPS[name](clips, 8, seeded()).views)
    assert not torch.equal(result.views, clips.views)
    if name in MOVING:
        assert torch.equal(result.views, result.frames)
    else:
        assert result.frames is clips.frames and result.hint is clips.hint and result.camera is clips.camera


@pytest.mark.parametrize("name", OPS)
def test_any_size_and_content(name):
    for height, width in ((3, 4), (9, 31), (70, 23), (45, 500)):
        images = torch.rand(3, 3, height, width, generator=seeded())
        images[1], images[2] = 0, 1
        for magnitude in (0, 9):
            views = OPS[name](as_clips(images), magnitude, seeded()).views
            assert views.shape == (3, 1, 3, height, width) and views.min() >= 0 and views.max() <= 1


@pytest.mark.parametrize("name", OPS)
def test_one_draw_for_a_whole_clip(name, clips):
    views = OPS[name](as_clips(clips.target[:, None].repeat(1, 3, 1, 1, 1)), 8, seeded()).views
    assert torch.allclose(views[:, 0], views[:, 2], atol=1e-5) == (name not in PER_FRAME)


@pytest.mark.parametrize("name", OPS)
def test_views_may_hold_the_target_alone(name, clips):
    result = OPS[name](replace(clips, views=clips.frames[:, 1:2]), 5, seeded())
    assert result.views.shape == (2, 1, 3, 64, 208) and result.frames.shape == clips.frames.shape


@pytest.mark.parametrize(("width", "side"), [(416, 14), (832, 28)])
def test_cutout_scales_with_the_picture(width, side):
    views = OPS["Cutout"](as_clips(torch.ones(6, 3, 128, width)), 7, seeded()).views
    assert (views == 0).sum((1, 3, 4)).unique().tolist() == [side**2]
    assert not torch.equal(views[0], views[1])


def test_the_reports_noise():
    noise = (OPS["Noise"](as_clips(torch.full((3, 64, 64), 0.5)), 0, seeded()).views - 0.5).flatten()
    assert noise.abs().max() <= 0.020001
    assert kstest(noise, truncnorm(-2, 2, scale=0.01).cdf).pvalue > 0.01


@pytest.mark.parametrize(("name", "gammas"), [("ColorShift", (0.5, 1.5)), ("GeoNetColor", (0.8, 1.2))])
def test_colour_ranges(name, gammas):
    dark, light = OPS[name](as_clips(torch.tensor([0.02, 0.08]).expand(4000, 3, 1, 2)), 9, seeded()).views.unbind(-1)
    gamma = (light / dark).log() / np.log(4)
    gain = light / 0.08**gamma
    assert (gamma.min(), gamma.max()) == pytest.approx(gammas, abs=0.01)
    assert (gain.min(), gain.max()) == pytest.approx((0.5 * 0.8, 2 * 1.2), abs=0.04)


@pytest.mark.parametrize("turns", [-0.1, 0.03, 0.4])
def test_hue_as_in_torchvision(turns):
    images = torch.rand(2, 3, 16, 16, generator=seeded())
    torch.testing.assert_close(turn_hue(images, turns), adjust_hue(images, turns), atol=1e-5, rtol=0)


@pytest.mark.slow
@pytest.mark.parametrize("name", sorted(OPS.keys() - {"Noise", "Night"}))
def test_everything_stays_on_the_clips_device(name, clips):
    """The meta device refuses a stray CPU tensor as a GPU does. It has no generator, which the noisy ops need."""
    result = OPS[name](clips.to(torch.device("meta")), 5, seeded())
    assert result.views.is_meta and result.camera.centre.is_meta and result.hint.is_meta
