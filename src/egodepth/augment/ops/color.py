"""The colour changes and noise of the report, GeoNet and Monodepth2."""

import torch
from torch import Generator, Tensor

from egodepth.augment.ops.base import Views, per_clip, sensor_noise, spoils, strength, uniform
from egodepth.augment.ops.filters import grey
from egodepth.devices import beside


def _expose(views: Views, magnitude: int, generator: Generator, gamma_range: float, gains: Tensor) -> Views:
    """Gamma, brightness and channel gains. Below the top magnitude, each is taken to a power under one."""
    gamma = per_clip(generator, 1 - gamma_range, 1 + gamma_range, views) ** strength(magnitude)
    gain = (per_clip(generator, 0.5, 2, views) * gains) ** strength(magnitude)
    return views.clamp(min=1e-12).log_().mul_(gamma).exp_().mul_(gain).clamp_(max=1)


@spoils
def color_shift(views: Views, magnitude: int, generator: Generator) -> Views:
    return _expose(views, magnitude, generator, 0.5, per_clip(generator, 0.8, 1.2, views, channels=3))


@spoils
def geonet_color(views: Views, magnitude: int, generator: Generator) -> Views:
    """GeoNet stacks a clip's frames as channels, so each frame has gains of its own."""
    return _expose(
        views, magnitude, generator, 0.2, beside(uniform(generator, 0.8, 1.2, *views.shape[:3], 1, 1), views)
    )


def turn_hue(views: Views, turns: float) -> Views:
    """Adds to HSV's hue, which runs from 0 to 1."""
    red, green, blue = views.split(1, -3)
    value = torch.maximum(torch.maximum(red, green), blue)
    chroma = value - torch.minimum(torch.minimum(red, green), blue)
    sixths = torch.where(
        value == red, green - blue, torch.where(value == green, blue - red + 2 * chroma, red - green + 4 * chroma)
    ) / chroma.clamp(min=1e-8)
    phase = (sixths + 6 * turns + beside([5, 3, 1], views)[:, None, None]).remainder_(6)
    return torch.addcmul(value, chroma, phase.sub_(2).abs_().sub_(2).clamp_(-1, 0)).clamp_(0, 1)


@spoils
def color_jitter(views: Views, magnitude: int, generator: Generator) -> Views:
    """Brightness, contrast, saturation and hue, in a random order."""
    changes = (
        lambda clip, amount: clip * (1 + amount),
        lambda clip, amount: torch.lerp(grey(clip.mean((-2, -1), keepdim=True)), clip, 1 + amount),
        lambda clip, amount: torch.lerp(grey(clip), clip, 1 + amount),
        lambda clip, amount: turn_hue(clip, amount / 2),
    )
    results = []
    for clip in views:
        for index in torch.randperm(len(changes), generator=generator).tolist():
            clip = changes[index](clip, float(uniform(generator, -0.2, 0.2)) * strength(magnitude)).clamp_(0, 1)
        results.append(clip)
    return torch.stack(results)


@spoils
def noise(views: Views, magnitude: int, generator: Generator) -> Views:
    """Magnitude 0 is the report's: a deviation of 0.01, cut off at 0.02."""
    return sensor_noise(views, generator, deviations=2).mul_(0.1 * strength(magnitude)).add_(views).clamp_(0, 1)
