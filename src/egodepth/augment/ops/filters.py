"""Linear filters as sums of shifted slices, which on few channels beat a convolution."""

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor

Images = Float[Tensor, "*b h w"]


def grey(images: Float[Tensor, "*b 3 h w"]) -> Float[Tensor, "*b 1 h w"]:
    red, green, blue = images.split(1, -3)
    return (0.299 * red).add_(green, alpha=0.587).add_(blue, alpha=0.114)


def _run_sum(images: Tensor, count: int, axis: int) -> Tensor:
    """The sum of each `count` neighbours along an axis, in a number of passes that grows as log(count)."""
    if count == 1:
        return images
    length = images.shape[axis] - count + 1
    if length <= 0:
        return images.narrow(axis, 0, 0).clone()
    halves = _run_sum(images, count // 2, axis)
    total = halves.narrow(axis, 0, length) + halves.narrow(axis, count // 2, length)
    return total.add_(images.narrow(axis, count - 1, length)) if count % 2 else total


def window_sum(images: Images, side: int) -> Float[Tensor, "*b rows columns"]:
    """The sum over each square that lies wholly inside."""
    return _run_sum(_run_sum(images, side, -2), side, -1)


def box_blur(images: Images, side: float) -> Images:
    """The mean over a square, with OpenCV's anchor and mirrored border."""
    side = min(round(side), *images.shape[-2:])
    if side <= 1:
        return images
    padded = F.pad(images.flatten(0, -3), (side // 2, (side - 1) // 2) * 2, mode="reflect")
    return window_sum(padded, side).mul_(1 / side**2).reshape(images.shape)


def soften(images: Images, side: float) -> Images:
    """A blur with a tent that shifts nothing: two boxes of the nearest odd side."""
    side = 2 * (side // 2) + 1
    return box_blur(box_blur(images, side), side)


def resize(images: Images, height: int, width: int) -> Images:
    if images.shape[-2:] == (height, width):
        return images
    planes = F.interpolate(images.flatten(0, -3)[None], (height, width), mode="bilinear")
    return planes.reshape(*images.shape[:-2], height, width)


def with_interior(images: Images, interior: Tensor, border: int) -> Images:
    """The images with all but their border replaced, as Pillow's filters leave them."""
    result = torch.clone(images)
    result[..., border:-border, border:-border] = interior
    return result
