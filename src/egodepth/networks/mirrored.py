"""The U-Net decoder's layers: 3x3 convolutions over mirrored borders, and ELU."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from egodepth.networks.convolutions import convolution_gradients

MARGINS = (1, 1, 1, 1)


def mirror(x: Tensor) -> Tensor:
    """One pixel of reflection padding. A single row or column is its own reflection."""
    return _Padding.apply(x, "reflect" if min(x.shape[2:]) > 1 else "replicate")


def repeat_border(x: Tensor) -> Tensor:
    """The padding that `enlarged_conv` takes: the mirror image of an enlarged border is the border again."""
    return _Padding.apply(x, "replicate")


class _Padding(torch.autograd.Function):
    """`F.pad` would keep its input for the way back, only to read its shape."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, mode: str) -> Tensor:
        ctx.mode = mode
        with torch.autocast(x.device.type, enabled=False):  # Autocast would widen it to float32.
            return F.pad(x, MARGINS, mode)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        aten = torch.ops.aten
        fold = aten.reflection_pad2d_backward if ctx.mode == "reflect" else aten.replication_pad2d_backward
        return fold(gradient, gradient[..., 1:-1, 1:-1], MARGINS), None


def enlarged_conv(bordered: Tensor, weight: Tensor, bias: Tensor, size: Sequence[int]) -> Tensor:
    """`conv2d(mirror(enlarge(x)))` for a 3x3 kernel, given `repeat_border(x)`: 4/9 of the work, and no enlarged copy.

    Neighbouring taps that would read copies of one pixel are added up beforehand, which leaves a transposed
    convolution with a 4x4 kernel.
    """
    pairs = torch.ones(4, 3, dtype=weight.dtype, device=weight.device).tril().triu(-1).flip(0)
    kernel = (torch.kron(pairs, pairs) @ weight.permute(1, 2, 3, 0).flatten(1, 2)).unflatten(1, (4, 4))
    fine = _Spreading.apply(bordered, kernel.permute(0, 3, 1, 2).to(bordered.dtype), bias.to(bordered.dtype))
    return fine if fine.shape[2:] == tuple(size) else fine[..., : size[0], : size[1]]


class _Spreading(torch.autograd.Function):
    """The transposed convolution, with the gradients of its four phases: each is a 2x2 convolution of stride 1.

    On a CPU, the gradient of a thin kernel of stride 2 takes up to four times as long.
    """

    @staticmethod
    def forward(ctx: Any, bordered: Tensor, kernel: Tensor, bias: Tensor) -> Tensor:
        ctx.save_for_backward(bordered, kernel)
        return F.conv_transpose2d(bordered, kernel, bias, stride=2, padding=3)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        bordered, kernel = ctx.saved_tensors
        # Row 2 * tap + phase of the kernel is row 1 - tap of that phase's kernel. So it is for columns.
        kernels = kernel.unflatten(3, (2, 2)).unflatten(2, (2, 2)).permute(3, 5, 1, 2, 4, 0).flip(3, 4)
        blocks = F.pad(gradient, MARGINS).permute(0, 2, 3, 1).unflatten(2, (-1, 2)).unflatten(1, (-1, 2))
        phases = blocks.transpose(2, 3).flatten(3).permute(0, 3, 1, 2)
        of_bordered, of_kernels, of_biases = convolution_gradients(
            phases, bordered, kernels.flatten(0, 2).permute(0, 3, 1, 2), wanted=(True, True, True)
        )
        of_kernel = of_kernels.unflatten(0, (2, 2, -1)).flip(4, 5).permute(3, 4, 0, 5, 1, 2).flatten(3, 4).flatten(1, 2)
        return of_bordered, of_kernel.permute(0, 3, 1, 2), of_biases.unflatten(0, (4, -1)).sum(0)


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
