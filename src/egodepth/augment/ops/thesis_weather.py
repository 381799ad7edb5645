"""The thesis's rain, snow, fog and speed blur.

Each is a function of its parameter and of `scale`, the picture's pixels to one of the thesis's. The ops scale
from its training width. Its test sets are full-size pictures with a scale of 1.
"""

from functools import lru_cache

import cv2
import numpy as np
import torch
from torch import Generator, Tensor

from egodepth.augment.ops.base import Views, integers, pixel_scale, spoils
from egodepth.augment.ops.filters import box_blur, resize
from egodepth.devices import beside

DROP_LENGTH = 15
DROP_GREY = 200 / 255


def _canvas(views: Views, scale: float) -> tuple[int, int]:
    """Height and width in the thesis's pixels."""
    return max(round(views.shape[-2] / scale), 1), round(views.shape[-1] / scale)


def _onto(views: Views, masks: list[Tensor]) -> Tensor:
    """One mask for each clip, ready to broadcast against its views."""
    stack = beside(torch.stack(masks), views)
    shrink = stack.shape[-1] / views.shape[-1]
    return resize(box_blur(stack, shrink), *views.shape[-2:])[:, None, None]


def _drops(height: int, width: int, slant: int, generator: Generator) -> Tensor:
    count = width * height // 600
    x = integers(generator, min(slant, 0), width - max(slant, 0) - 1, count)
    y = integers(generator, 0, height - DROP_LENGTH - 1, count)
    lines = torch.stack([x, y, x + slant, y + DROP_LENGTH], 1).view(count, 2, 2).int().numpy()
    return torch.from_numpy(cv2.polylines(np.zeros((height, width), np.uint8), list(lines), False, (1,)))


def add_rain(views: Views, slants: list[int], scale: float, generator: Generator) -> Views:
    drops = _onto(views, [_drops(*_canvas(views, scale), slant, generator) for slant in slants])
    return box_blur(torch.addcmul(drops * DROP_GREY, views, 0.8 * (1 - drops)), 4 * scale)


def add_snow(views: Views, amount: float) -> Views:
    """Doubles HLS lightness in the darker pixels. With hue and saturation kept, that is a gain and an offset."""
    red, green, blue = views.split(1, -3)
    light = torch.maximum(torch.maximum(red, green), blue).add_(torch.minimum(torch.minimum(red, green), blue)).div_(2)
    dark = (light * 255).round_().neg_().add_(85 + 127.5 * amount).sign_().clamp_(min=0)
    lighter = torch.addcmul(light, light, dark).clamp_(max=1)
    gain = torch.minimum(lighter, 1 - lighter).div_(torch.minimum(light, 1 - light).clamp_(min=1e-6))
    return (views - light).mul_(gain).add_(lighter).clamp_(0, 1)


def fog_corners(height: int, width: int, diameter: int, generator: Generator) -> Tensor:
    """The (x, y) of each disc's top left corner, drawn in ever wider and fuller boxes round the middle."""
    left, top = width // 2 - 2 * diameter, height // 2 - diameter
    boxes: list[Tensor] = [torch.zeros(0, 2, dtype=torch.long)]
    while left > -diameter or top > -diameter:
        count = len(boxes) * (diameter // 10)
        x = integers(generator, left, width - left - diameter - 1, count)
        y = integers(generator, top, height - top - diameter - 1, count)
        boxes.append(torch.stack([x, y], 1))
        left -= max(3 * diameter * width // (width + height + 3), 1)
        top -= max(3 * diameter * height // (width + height + 3), 1)
    return torch.cat(boxes)


def _disc_counts(height: int, width: int, centres: Tensor, radius: int) -> Tensor:
    """How many discs cover each pixel: a running sum along each row of where they start and end."""
    room = radius**2 - (torch.arange(height)[:, None] - centres[:, 1]).square()
    half, crossed = room.clamp(min=0).sqrt().long(), (room >= 0).float()
    edges = torch.zeros(height, width + 1)
    edges.scatter_add_(1, (centres[:, 0] - half).clamp(0, width), crossed)
    edges.scatter_add_(1, (centres[:, 0] + half + 1).clamp(0, width), -crossed)
    return edges.cumsum(1)[:, :width]


def add_fog(views: Views, thickness: float, scale: float, generator: Generator) -> Views:
    height, width = _canvas(views, scale)
    diameter = int(width // 3 * thickness)
    radius = diameter // 2
    centres = [fog_corners(height, width, diameter, generator) + radius for _ in views]
    counts = _onto(views, [_disc_counts(height, width, each, radius) for each in centres])
    clear = counts.mul_(np.log(1 - 0.15 * thickness)).exp_()
    return box_blur(torch.addcmul(1 - clear, views, clear), diameter // 10 * scale).clamp_(0, 1)


@lru_cache(maxsize=8)
def _smears(width: int, scale: float, device: torch.device) -> list[tuple[slice, slice, Tensor]]:
    """All the passes as one matrix for each side: the columns that it reads, those that it writes, its weights."""
    reach = int(2.5 * scale + 0.5)
    taps = (2.5 * scale + 0.5 - np.abs(np.arange(-reach, reach + 1))).clip(0, 1)[None]
    weights = np.eye(width, dtype=np.float32)
    canvas = round(width / scale)
    start, passes, widest = 3 * canvas // 4 - 10, 0, 1
    while 0 < start < canvas:
        side = max(round((canvas - start) * scale), 1)
        for columns in (slice(width - side, width), slice(0, side)):
            weights[:, columns] = cv2.filter2D(weights[:, columns], -1, taps / taps.sum())
        passes, widest = passes + 1, max(widest, side)
        start += canvas // 25 - passes
    read = min(widest + passes * reach, width)
    sides = (slice(0, read), slice(0, widest)), (slice(width - read, width), slice(width - widest, width))
    return [(source, target, torch.tensor(weights[source, target], device=device)) for source, target in sides]


def add_speed_blur(views: Views, scale: float) -> Views:
    result = views.clone()
    for source, target, weights in _smears(views.shape[-1], scale, views.device):
        result[..., target] = (views[..., source] @ weights.to(views.dtype)).clamp_(0, 1)
    return result


@spoils
def rain(views: Views, magnitude: int, generator: Generator) -> Views:
    signs = 2 * integers(generator, 0, 1, len(views)) - 1
    return add_rain(views, (2 * magnitude * signs).tolist(), pixel_scale(views), generator)


@spoils
def snow(views: Views, magnitude: int, generator: Generator) -> Views:
    return add_snow(views, 0.05 * magnitude)


@spoils
def fog(views: Views, magnitude: int, generator: Generator) -> Views:
    return add_fog(views, 0.3 + 0.04 * magnitude, pixel_scale(views), generator)


@spoils
def speed_blur(views: Views, magnitude: int, generator: Generator) -> Views:
    return add_speed_blur(views, pixel_scale(views))
