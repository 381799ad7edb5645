"""Convolutions whose derivatives are written out, where autograd's would be slow or keep too much."""

from typing import Any

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor

STRIP = 3


def convolution_gradients(
    gradient: Tensor,
    features: Tensor,
    weight: Tensor,
    padding: tuple[int, int] = (0, 0),
    wanted: tuple[bool, bool, bool] = (True, True, False),
) -> tuple[Tensor, Tensor, Tensor]:
    """Those of the features, the weight and the bias of a convolution of stride 1, as far as they are wanted."""
    groups = features.shape[1] // weight.shape[1]
    return torch.ops.aten.convolution_backward(
        gradient, features, weight, weight.shape[:1], (1, 1), padding, (1, 1), False, (0, 0), groups, wanted
    )


class WideConv(torch.autograd.Function):
    """Computes in the weight's type. Only the way forwards needs that precision, so no wide copy is kept."""

    @staticmethod
    def forward(ctx: Any, features: Tensor, weight: Tensor, bias: Tensor, padding: tuple[int, int]) -> Tensor:
        ctx.save_for_backward(features, weight)
        ctx.padding = padding
        return F.conv2d(features.to(weight.dtype), weight, bias, padding=padding)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor, None]:
        features, weight = ctx.saved_tensors
        of_features, of_weight, _ = convolution_gradients(
            gradient.to(features.dtype), features, weight.to(features.dtype), ctx.padding
        )
        return of_features, of_weight.to(weight.dtype), gradient.sum((0, 2, 3)), None


class TapConv(torch.autograd.Function):
    """`WideConv` for one output: a matrix product gives each tap's map, and these are shifted and added.

    A CPU's convolution fills its registers with outputs, and takes as long for one as for sixteen.
    """

    @staticmethod
    def forward(ctx: Any, features: Tensor, weight: Tensor, bias: Tensor, padding: tuple[int, int]) -> Tensor:
        ctx.save_for_backward(features, weight)
        ctx.margin, side = padding[0], weight.shape[2]
        maps = _pixels(weight) @ _pixels(features).to(weight.dtype).T
        maps = maps.reshape(side * side, -1, 1, *features.shape[2:])
        maps = F.pad(maps, [ctx.margin] * 4) if ctx.margin else maps
        total = bias + _window(maps[0], 0, side)
        for tap in range(1, side * side):
            total += _window(maps[tap], tap, side)
        return total

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor, None]:
        features, weight = ctx.saved_tensors
        side = weight.shape[2]
        padded = F.pad(gradient.to(features.dtype), [side - 1 - ctx.margin] * 4)
        of_maps = torch.stack([_window(padded, tap, side) for tap in reversed(range(side * side))]).flatten(1)
        of_features = _unflattened(of_maps.T @ _pixels(weight).to(features.dtype), features)
        of_weight = _unflattened(of_maps @ _pixels(features), weight)
        return of_features, of_weight.to(weight.dtype), gradient.sum((0, 2, 3)), None


class StripConv(torch.autograd.Function):
    """A depthwise convolution of stride 1, whose kernel's gradient is found a few columns at a time.

    A CPU has fast code for kernels no wider than that. Wider ones take three to twenty times as long.
    """

    @staticmethod
    def forward(ctx: Any, features: Tensor, weight: Tensor, padding: tuple[int, int]) -> Tensor:
        ctx.save_for_backward(features, weight)
        ctx.padding = padding
        return F.conv2d(features, weight, padding=padding, groups=len(weight))

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        features, weight = ctx.saved_tensors
        rows, columns = ctx.padding
        padded, strips = F.pad(features, (columns, columns, rows, rows)), []
        for index, strip in enumerate(weight.split(STRIP, 3)):
            read = padded.narrow(3, STRIP * index, gradient.shape[3] + strip.shape[3] - 1)
            strips.append(convolution_gradients(gradient, read, strip, wanted=(False, True, False))[1])
        of_features, _, _ = convolution_gradients(gradient, features, weight, ctx.padding, (True, False, False))
        return of_features, torch.cat(strips, 3), None


def _pixels(x: Float[Tensor, "b c h w"]) -> Float[Tensor, "pixels c"]:
    return x.permute(0, 2, 3, 1).flatten(0, 2)


def _unflattened(pixels: Float[Tensor, "pixels c"], like: Float[Tensor, "b c h w"]) -> Float[Tensor, "b c h w"]:
    return pixels.unflatten(0, (-1, *like.shape[2:])).permute(0, 3, 1, 2)


def _window(x: Tensor, tap: int, side: int) -> Tensor:
    """What this tap of a square kernel reads."""
    row, column = divmod(tap, side)
    return x[..., row : x.shape[-2] - side + 1 + row, column : x.shape[-1] - side + 1 + column]
