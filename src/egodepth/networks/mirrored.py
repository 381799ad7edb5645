"""The U-Net decoder's layers: 3x3 convolutions over mirrored borders, and ELU."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor


def mirror(x: Tensor) -> Tensor:
    """One pixel of reflection padding. A single row or column is its own reflection."""
    return _pad(x, "reflect" if min(x.shape[2:]) > 1 else "replicate")


def _pad(x: Tensor, mode: str) -> Tensor:
    with torch.autocast(x.device.type, enabled=False):  # Autocast would widen it to float32, and keep that copy.
        return F.pad(x, (1, 1, 1, 1), mode)


def enlarged_conv(coarse: Tensor, weight: Tensor, bias: Tensor | None, size: Sequence[int]) -> Tensor:
    """`conv2d(mirror(enlarge(coarse)))` for a 3x3 kernel, in 4/9 of the work, with no enlarged copy.

    Neighbouring taps that would read copies of one pixel are added up beforehand, which leaves a transposed
    convolution with a 4x4 kernel. The mirror image of an enlarged border is the border again.
    """
    kernel = F.pad(weight, (1, 1, 1, 1))
    kernel = kernel[:, :, 1:] + kernel[:, :, :-1]
    kernel = (kernel[..., 1:] + kernel[..., :-1]).flip(2, 3).transpose(0, 1)
    fine = F.conv_transpose2d(_pad(coarse, "replicate"), kernel, bias, stride=2, padding=3)
    return fine if fine.shape[2:] == tuple(size) else fine[..., : size[0], : size[1]]


def elu(x: Tensor) -> Tensor:
    return _Elu.apply(x) if x.device.type == "cpu" else F.elu(x, inplace=True)


class _Elu(torch.autograd.Function):
    """ELU by way of `exp`. PyTorch's own calls `expm1`, which on a CPU takes longer than a thin convolution."""

    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        below = x.clamp(max=0).to(torch.promote_types(x.dtype, torch.float32)).exp_().sub_(1).to(x.dtype)
        result = below.clamp_(min=x)
        ctx.save_for_backward(result)
        return result

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        return torch.ops.aten.elu_backward(gradient, 1, 1, 1, True, *ctx.saved_tensors)
