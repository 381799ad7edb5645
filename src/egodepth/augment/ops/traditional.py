"""The thesis's colour ops and filters. All but Cutout are Pillow's, to within one grey level."""

import torch
from torch import Generator, Tensor

from egodepth.augment.ops.base import Views, integers, pixel_scale, spoils
from egodepth.augment.ops.filters import grey, window_sum, with_interior

POSTER_BITS = (4, 4, 4, 3, 3, 2, 2, 2, 1, 1)


def _factor(magnitude: int) -> float:
    """Of an enhancer. Magnitude 5 changes nothing."""
    return 0.1 + 0.18 * magnitude


def _enhance(base: Tensor, views: Views, magnitude: int) -> Views:
    return torch.lerp(base, views, _factor(magnitude)).clamp_(0, 1)


def _levels(views: Views) -> Views:
    return (views * 255).round_()


def _filter3(views: Views, centre: float, around: float) -> Views:
    """A 3x3 filter whose weights are scaled to add up to one."""
    total = centre + 8 * around
    interior = window_sum(views, 3).mul_(around / total).add_(views[..., 1:-1, 1:-1], alpha=(centre - around) / total)
    return with_interior(views, interior.clamp_(0, 1), 1)


@spoils
def brightness(views: Views, magnitude: int, generator: Generator) -> Views:
    return (views * _factor(magnitude)).clamp_(max=1)


@spoils
def color(views: Views, magnitude: int, generator: Generator) -> Views:
    return _enhance(grey(views), views, magnitude)


@spoils
def contrast(views: Views, magnitude: int, generator: Generator) -> Views:
    return _enhance(_levels(grey(views.mean((-2, -1), keepdim=True))) / 255, views, magnitude)


@spoils
def sharpness(views: Views, magnitude: int, generator: Generator) -> Views:
    """A blend with Smooth, folded into one filter."""
    factor = _factor(magnitude)
    return _filter3(views, centre=5 * (1 - factor) + 13 * factor, around=1 - factor)


@spoils
def invert(views: Views, magnitude: int, generator: Generator) -> Views:
    return 1 - views


@spoils
def posterize(views: Views, magnitude: int, generator: Generator) -> Views:
    step = 2 ** (8 - POSTER_BITS[magnitude])
    return _levels(views).mul_(1 / step).floor_().mul_(step / 255)


@spoils
def solarize(views: Views, magnitude: int, generator: Generator) -> Views:
    threshold = 256 - 256 * magnitude // 10
    # |1 - v| above the threshold and |0 - v| below it; in floats, as a boolean mask is several times slower.
    return _levels(views).sub_(threshold - 1).clamp_(0, 1).sub_(views).abs_()


@spoils
def equalize(views: Views, magnitude: int, generator: Generator) -> Views:
    levels = _levels(views).clamp_(0, 255).flatten(-2).long()
    counts = levels.new_zeros(*levels.shape[:-1], 256).scatter_add_(-1, levels, levels.new_ones(()).expand_as(levels))
    below = counts.cumsum(-1) - counts
    step = (below * (counts > 0)).amax(-1, keepdim=True) // 255
    spread = ((below + step // 2) // step.clamp(min=1)).clamp_(max=255)
    table = torch.where(step > 0, spread, torch.arange(256, device=views.device))
    return (table.to(views.dtype) / 255).gather(-1, levels).reshape(views.shape)


@spoils
def autocontrast(views: Views, magnitude: int, generator: Generator) -> Views:
    low, high = views.amin((-2, -1), keepdim=True), views.amax((-2, -1), keepdim=True)
    varies = high > low
    return (views - low * varies).div_(torch.where(varies, high - low, 1))


@spoils
def cutout(views: Views, magnitude: int, generator: Generator) -> Views:
    """A black square, in the same place in every frame."""
    half, margin = (round(pixels * pixel_scale(views)) for pixels in (magnitude, 10))
    result = views.clone()
    for clip in result:
        y, x = (int(integers(generator, min(margin, side // 2), side - margin - 1)) for side in views.shape[-2:])
        clip[..., max(y - half, 0) : y + half, max(x - half, 0) : x + half] = 0
    return result


@spoils
def blur(views: Views, magnitude: int, generator: Generator) -> Views:
    """The mean of the outer ring of a 5x5 square."""
    ring = window_sum(views, 5).sub_(window_sum(views[..., 1:-1, 1:-1], 3))
    return with_interior(views, ring.mul_(1 / 16).clamp_(0, 1), 2)


@spoils
def smooth(views: Views, magnitude: int, generator: Generator) -> Views:
    return _filter3(views, centre=5, around=1)


@spoils
def edge_enhance(views: Views, magnitude: int, generator: Generator) -> Views:
    return _filter3(views, centre=10, around=-1)
