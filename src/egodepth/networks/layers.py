"""Pieces that several networks share."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor, nn

from egodepth.networks.convolutions import STRIP, StripConv, TapConv, WideConv


class Head(nn.Conv2d):
    """A last layer, which computes in float32: in bfloat16, depth would come in steps of about 1%."""

    def __init__(self, inputs: int, outputs: int, kernel: int, padding: int = 0) -> None:
        super().__init__(inputs, outputs, kernel, padding=padding)

    def forward(self, features: Tensor) -> Tensor:
        with torch.autocast(features.device.type, enabled=False):
            by_taps = features.device.type == "cpu" and self.out_channels == 1 and self.kernel_size != (1, 1)
            return (TapConv if by_taps else WideConv).apply(features, self.weight, self.bias, self.padding)


class Depthwise(nn.Conv2d):
    """Learns by a CPU's fast code. Its bfloat16 gradients for a wide or strided kernel take twenty times as long."""

    def forward(self, features: Tensor) -> Tensor:
        if features.device.type != "cpu" or not self.training:
            return super().forward(features)
        with torch.autocast("cpu", enabled=False):
            if self.stride != (1, 1) or self.dilation != (1, 1) or self.bias is not None:
                return super().forward(features.to(self.weight.dtype)).to(features.dtype)
            weight = self.weight.to(features.dtype)
            if self.kernel_size[1] > STRIP:
                return StripConv.apply(features, weight, self.padding)
            return self._conv_forward(features, weight, None)


def conv_relu(inputs: int, outputs: int, kernel: int = 3, stride: int = 1, norm: bool = False) -> nn.Sequential:
    conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=not norm)
    return nn.Sequential(conv, *([nn.BatchNorm2d(outputs)] if norm else []), nn.ReLU(inplace=True))


class Doubling(nn.ConvTranspose2d):
    """A transposed convolution of stride 2, cut to a given size, and a ReLU."""

    def __init__(self, inputs: int, outputs: int, kernel: int = 3) -> None:
        super().__init__(inputs, outputs, kernel, 2, kernel // 2, output_padding=1)

    def forward(self, features: Tensor, size: Sequence[int]) -> Tensor:  # type: ignore[override]
        return super().forward(features)[..., : size[0], : size[1]].relu()


def enlarge(features: Tensor, size: Sequence[int]) -> Tensor:
    """Repeats each pixel twice each way. An odd size drops the last copy, which undoes a stride of 2."""
    with torch.autocast(features.device.type, enabled=False):  # Autocast would widen it to float32.
        return F.interpolate(features, scale_factor=2.0)[..., : size[0], : size[1]]


def halved(size: Sequence[int], times: int) -> tuple[int, int]:
    """The size after this many strides of 2."""
    return -(-size[0] // 2**times), -(-size[1] // 2**times)


def centred(images: Float[Tensor, "b c h w"]) -> Float[Tensor, "b c h w"]:
    """Values in -1..1, laid out as convolutions run fastest."""
    return (2 * images - 1).contiguous(memory_format=torch.channels_last)


def glorot(network: nn.Module) -> None:
    """TensorFlow's initial weights, which the papers' networks had. PyTorch's are smaller, and fade in a deep stack."""
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d):
            nn.init.xavier_uniform_(layer.weight)
            if layer.bias is not None:
                nn.init.zeros_(layer.bias)
