"""What weather needs to know of a scene: how far things are, and where the road and the sky lie."""

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Generator, Tensor

from egodepth.augment.ops.base import Views, pixel_scale, uniform
from egodepth.augment.ops.filters import grey, resize, soften
from egodepth.data.clips import Clips
from egodepth.devices import beside

Map = Float[Tensor, "b 1 1 h w"]
"""One value for each pixel of a clip, which broadcasts against its views."""

CAMERA_HEIGHT = 0.1
"""In the unit of hints. Distances here are in camera heights, of about 1.6 m on a car."""
STREET_HALF_WIDTH = 5
FARTHEST = 80


def ramp(values: Tensor, zero: float, one: float) -> Tensor:
    """0 at `zero` and 1 at `one`, level beyond them."""
    return (values - zero).div_(one - zero).clamp_(0, 1)


def slopes(clips: Clips) -> tuple[Map, Map]:
    """Each pixel's ray, rightwards and downwards, for a step of one forwards."""
    rays = clips.camera.rays(*clips.views.shape[-2:]).to(clips.views.dtype)
    return rays[:, None, :1], rays[:, None, 1:2]


def clouds(views: Views, cells: int, generator: Generator) -> Map:
    """Smooth noise, mostly within -1..1, with about so many blobs across."""
    height, width = views.shape[-2:]
    coarse = beside(uniform(generator, -1, 1, len(views), 1, cells * height // width + 2, cells + 1), views)
    return resize(F.interpolate(coarse, scale_factor=4, mode="bicubic"), height, width)[:, None]


def sky(clips: Clips) -> Float[Tensor, "b m 1 h w"]:
    """How surely each pixel is sky: above the horizon, and bright or plainly blue."""
    red, _, blue = clips.views.split(1, -3)
    return ramp(blue + (blue - red).clamp_(-0.2, 0.2), 0.6, 0.95) * ramp(slopes(clips)[1], 0.02, -0.02)


def _fill(values: Tensor, weights: Tensor, prior: Tensor) -> Tensor:
    """Weighted values, with holes filled from ever wider surroundings, and the widest from the prior."""
    if min(values.shape[-2:]) > 8:
        prior = _fill(*(F.avg_pool2d(each, 2, ceil_mode=True) for each in (values, weights, prior)))
        prior = resize(prior, *values.shape[-2:])
    return torch.lerp(prior, values / weights.clamp(min=1e-6), (4 * weights).clamp(max=1))


def distance(clips: Clips) -> Map:
    """Along each ray of the target, in camera heights. Without hints, the scene is a level street between walls."""
    right, down = slopes(clips)
    inverse = torch.maximum(down, (right.square() + 0.02).sqrt() / STREET_HALF_WIDTH)[:, 0]
    if clips.hint is not None:
        hint = clips.hint[:, None].to(inverse.dtype)
        inverse = _fill(hint * CAMERA_HEIGHT, hint.sign(), inverse)
    # Nothing lies under the road, whatever a stray hint says.
    inverse = soften(torch.maximum(inverse, 0.7 * down[:, 0]), 2 * pixel_scale(clips.views))[:, None]
    return (1 + right.square() + down.square()).sqrt_() / inverse.clamp(min=1 / FARTHEST)


def hint_from_depth(clips: Clips, depth: Float[Tensor, "b h w"]) -> Float[Tensor, "b h w"]:
    """Depth in any unit as a hint. The foot of the picture's middle is taken for road, which gives the unit."""
    inverse = torch.where(depth > 0, 1 / depth, 0)
    height, width = depth.shape[-2:]
    drop = torch.where(inverse > 0, slopes(clips)[1][:, 0, 0] * depth, torch.nan)
    camera_height = drop[:, -(height // 5 + 1) :, width // 3 : width - width // 3].flatten(1).nanmedian(1).values
    return (inverse * camera_height[:, None, None] / CAMERA_HEIGHT).nan_to_num_(0).clamp_(min=0)


def overcast(views: Views, amount: float) -> Views:
    """Under cloud, colours fade and sunlit patches come closer to shadows."""
    light = grey(views)
    local = soften(light, 6 * pixel_scale(views))
    return torch.lerp(views, light, 0.6 * amount).mul_((0.45 / (local + 0.1)) ** (0.45 * amount)).clamp_(max=1)
