"""Water on the lens."""

import torch
from torch import Generator

from egodepth.augment.ops.base import Views, pixel_scale, spoils, strength, uniform
from egodepth.augment.ops.filters import soften
from egodepth.augment.ops.scene import clouds, ramp
from egodepth.devices import beside
from egodepth.geometry import sample


@spoils
def lens_drops(views: Views, magnitude: int, generator: Generator) -> Views:
    """Each drop is a small lens out of focus, which shows a wide part of the scene upside down. Drops stay put."""
    clips, _, _, height, width = views.shape
    amount, scale = strength(magnitude), pixel_scale(views)
    count = max(round((12 + 70 * amount) * height / width), 1)
    x, y = (beside(uniform(generator, 0, side, clips, count), views) for side in (width, height))
    radii = beside(scale * (4 + (8 + 12 * amount) * uniform(generator, 0, 1, clips, count) ** 2), views)
    columns, rows = beside(torch.arange(width), views), beside(torch.arange(height), views)
    across = (columns - x[..., None]) / radii[..., None]
    down = (rows - y[..., None]) / (1.15 * radii[..., None])
    # Fields that add up let neighbouring drops run together.
    fields = [(-2 * offsets.square()).exp_() for offsets in (down, across)]
    water = fields[0].mT @ fields[1]
    slope = torch.stack([fields[0].mT @ (fields[1] * across), (fields[0] * down).mT @ fields[1]], -1)
    slope /= water[..., None] + 1e-4
    pixels = torch.stack(torch.meshgrid(columns, rows, indexing="xy"), -1) - 38 * scale * slope
    refracted = sample(soften(views, 5 * scale).flatten(1, 2), pixels).view(views.shape)
    water = water[:, None, None] * (1 + 0.4 * clouds(views, 30, generator))
    rim = ramp(water, 0.35, 0.1)
    refracted = soften(refracted, 2 * scale) * (1 - 0.2 * rim) + 0.06
    return torch.lerp(views, refracted, ramp(water, 0.06, 0.25)).clamp_(0, 1)
