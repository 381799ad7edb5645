"""Weather that follows the scene's depth: fog, falling snow and rain."""

from dataclasses import replace

import torch
from torch import Generator, Tensor

from egodepth.augment.ops.base import Views, per_clip, pixel_scale, strength
from egodepth.augment.ops.filters import grey, resize, soften
from egodepth.augment.ops.particles import Layer, particles
from egodepth.augment.ops.scene import clouds, distance, overcast, ramp, sky, slopes
from egodepth.data.clips import Clips
from egodepth.devices import beside
from egodepth.geometry import sample


def _airlight(views: Views, low: float, high: float, generator: Generator) -> Tensor:
    coolness = per_clip(generator, 0, 1, views) * beside([-0.04, 0, 0.04], views)[:, None, None]
    return per_clip(generator, low, high, views) * (1 + coolness)


def _haze(clips: Clips, views: Views, visibility: float, airlight: Tensor, generator: Generator) -> Views:
    """Koschmieder's law, in uneven air: 5% of a thing's light is left at the visibility, in camera heights."""
    patches = clouds(views, 5, generator)
    clear = (distance(clips) * (1 + 0.25 * patches)).mul_(-3 / visibility).exp_() * (1 - sky(clips))
    glow = airlight * (1 + 0.02 * patches - 0.3 * slopes(clips)[1].clamp(-0.2, 0.4))
    return torch.lerp(glow, views, clear).clamp_(0, 1)


def depth_fog(clips: Clips, magnitude: int, generator: Generator) -> Clips:
    amount = strength(magnitude)
    views = overcast(clips.views, 0.5 + 0.5 * amount)
    airlight = _airlight(views, 0.62, 0.85, generator)
    return replace(clips, views=_haze(clips, views, 200 * 0.11**amount, airlight, generator))


def snowfall(clips: Clips, magnitude: int, generator: Generator) -> Clips:
    amount = strength(magnitude)
    views = overcast(clips.views, 1)
    red, green, blue = clips.views.split(1, -3)
    # Snow lies on grass and leaves, in their own pattern of light, and not on the grey road.
    plants = ramp(torch.minimum(green - blue, 1.25 * green - red) / (green + 0.1), 0.04, 0.2)
    light = grey(views)
    lying = soften(plants, 2 * pixel_scale(views)) * ramp(light, 0.15, 0.5) * (0.4 + 0.55 * amount)
    views = torch.lerp(torch.lerp(views, light, 0.6 * plants), 0.75 + 0.25 * light, lying)
    views = _haze(clips, views, 300 * 0.25**amount, _airlight(views, 0.7, 0.85, generator), generator)
    layers = [
        Layer(count=7000 * amount, length=2, thickness=1, blur=0.6, opacity=0.75),
        Layer(count=1100 * amount, length=5, thickness=2, blur=1, opacity=0.9),
        Layer(count=110 * amount, length=10, thickness=6, blur=2.5, opacity=0.7),
    ]
    return replace(clips, views=torch.lerp(views, views.new_full((), 0.97), particles(views, layers, 1.2, generator)))


def _wet_road(clips: Clips, views: Views, amount: float, generator: Generator) -> Views:
    """A dark road that mirrors what stands above the horizon, smeared downwards."""
    height, width = views.shape[-2:]
    down = slopes(clips)[1]
    smeared = resize(resize(soften(views, 4 * pixel_scale(views)), max(height // 8, 1), width), height, width)
    rays = clips.camera.rays(height, width)
    rays[:, 1] = 0.08 - rays[:, 1]
    mirrored = sample(smeared.flatten(1, 2), clips.camera.project(rays).to(views.dtype)).view(views.shape)
    on_ground = ramp(distance(clips) * down, 0.6, 0.9) * ramp(down, 0.02, 0.07)
    wet = on_ground * (0.8 + 0.2 * clouds(views, 12, generator).clamp(-1, 1)) * amount
    return views * (1 - 0.55 * wet) + 0.45 * wet * mirrored


def rain_streaks(clips: Clips, magnitude: int, generator: Generator) -> Clips:
    amount = strength(magnitude)
    views = overcast(clips.views, 0.7) * per_clip(generator, 0.85, 1, clips.views)
    views = _haze(clips, views, 800 * 0.2**amount, _airlight(views, 0.65, 0.85, generator), generator)
    views = _wet_road(clips, views, 0.5 + 0.5 * amount, generator)
    layers = [
        Layer(count=6000 * amount, length=14, thickness=1, blur=0.5, opacity=0.16),
        Layer(count=900 * amount, length=32, thickness=1, blur=0.7, opacity=0.35),
        Layer(count=90 * amount, length=70, thickness=2, blur=1.6, opacity=0.3),
    ]
    return replace(clips, views=torch.lerp(views, views.new_full((), 0.88), particles(views, layers, 0.15, generator)))
