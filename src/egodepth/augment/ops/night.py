"""Night: headlights, street lamps with their glare, and a sensor's noise."""

from dataclasses import replace

import torch
from torch import Generator, Tensor

from egodepth.augment.ops.base import Views, per_clip, sensor_noise, strength, uniform
from egodepth.augment.ops.scene import distance, overcast, sky, slopes
from egodepth.data.clips import Clips
from egodepth.devices import beside

LAMPS = 6


def _lamps(views: Views, right: Tensor, down: Tensor, generator: Generator) -> tuple[Tensor, Tensor]:
    """The light that lamps along the street throw on the scene, and their glare in the lens."""

    def draw(low: float, high: float) -> Tensor:
        return beside(uniform(generator, low, high, len(views), LAMPS, 1, 1), views)

    nearness = 1 / draw(7, 32)
    across = right[:, 0, :, :1] - draw(2, 6) * draw(-1, 1).sign() * nearness
    below = down[:, 0, :, :, :1] + draw(0.8, 2.8) * nearness
    across, below = across / nearness, below / nearness  # In camera heights, at the lamp.
    spread = across.square() + below.square()
    glare = 0.02 / (spread + 0.002) / (1 + spread) + 0.5 * (-3 * across.abs()).exp() * (-900 * below.square()).exp()
    pools = (-across.square() / 7).exp() * (-(below - 2).square() / 3).exp()
    colours = torch.lerp(beside([1, 0.55, 0.2], views), beside([0.85, 0.95, 1], views), draw(0, 1)[..., 0] ** 2)
    pools, glare = (torch.einsum("blhw,blc->bchw", light, colours)[:, None] for light in (pools, glare))
    return pools, glare


def night(clips: Clips, magnitude: int, generator: Generator) -> Clips:
    amount = strength(magnitude)
    views = clips.views
    right, down = slopes(clips)
    far = distance(clips)
    beam = (-(right / (0.22 + 1.2 * down.clamp(min=0))).square()).exp_() * torch.sigmoid(45 * down - 1.5)
    headlights = beam / (1 + (far / 8).square()) * per_clip(generator, 1, 2.2, views)
    ambient = 0.25 * 0.08**amount * beside([0.8, 0.9, 1.2], views)[:, None, None]
    pools, glare = _lamps(views, right, down, generator)
    # Light adds up in linear values, for which squares stand in.
    surfaces = overcast(views, 0.8).square_() * (1 - 0.93 * sky(clips))
    light = surfaces * (ambient + headlights + 0.45 * pools) + glare
    exposed = light.neg_().expm1_().neg_().sqrt_()
    noisy = exposed.add_(sensor_noise(views, generator, deviations=4), alpha=0.005 + 0.02 * amount)
    return replace(clips, views=noisy.clamp_(0, 1))
