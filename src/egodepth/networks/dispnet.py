"""The depth networks of SfMLearner (Zhou et al. 2017) and GeoNet (Yin and Shi 2018), which learn from scratch."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor, nn

from egodepth.geometry import Camera
from egodepth.networks.interface import DepthNetwork
from egodepth.networks.layers import Doubling, Head, centred, conv_relu, enlarge, glorot, halved

DECODER = (16, 32, 64, 128, 256, 512, 512)
SCALES = 4
FARTHEST = 0.01


class Hourglass(DepthNetwork):
    """Stages that each halve the size, under a decoder that also sees its own last, coarser disparity."""

    def __init__(
        self, stages: Sequence[nn.Module], widths: Sequence[int], nearest: float, norm: bool, transposed: bool
    ) -> None:
        super().__init__()
        self.stages = nn.ModuleList(stages)
        self.nearest, self.resizing = nearest, "bilinear" if transposed else "nearest"
        decoder = DECODER[: len(stages)]
        below, skips = (*decoder[1:], widths[-1]), (0, *widths[:-1])
        up = Doubling if transposed else RepeatAndConvolve
        self.up = nn.ModuleList(up(a, b) for a, b in zip(below, decoder, strict=True))
        self.merge = nn.ModuleList(
            conv_relu(width + skips[level] + (level < SCALES - 1), width, norm=norm)
            for level, width in enumerate(decoder)
        )
        self.heads = nn.ModuleList(Head(width, 1, 3, padding=1) for width in decoder[:SCALES])
        glorot(self)

    def forward(self, images: Float[Tensor, "b 3 h w"], camera: Camera) -> list[Float[Tensor, "b rows columns"]]:
        x, skips = centred(images), {}
        for level, stage in enumerate(self.stages, 1):
            skips[level] = x = stage(x)
        outputs: list[Tensor] = []
        for level in reversed(range(len(self.stages))):
            size = halved(images.shape[2:], level)
            parts = [self.up[level](x, size), *([skips[level]] if level else [])]
            if outputs:
                parts.append(F.interpolate(outputs[-1], size, mode=self.resizing).to(x.dtype))
            x = self.merge[level](torch.cat([part.permute(0, 2, 3, 1) for part in parts], 3).permute(0, 3, 1, 2))
            if level < SCALES:
                outputs.append(self.nearest * self.heads[level](x).sigmoid() + FARTHEST)
        return [output[:, 0] for output in reversed(outputs)]


class RepeatAndConvolve(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.conv = conv_relu(inputs, outputs, norm=True)

    def forward(self, features: Tensor, size: Sequence[int]) -> Tensor:
        return self.conv(enlarge(features, size))


class Bottleneck(nn.Module):
    """GeoNet's residual block, whose shortcut is always a projection."""

    def __init__(self, inputs: int, width: int, stride: int) -> None:
        super().__init__()
        self.residual = nn.Sequential(
            conv_relu(inputs, width, 1, norm=True),
            conv_relu(width, width, 3, stride, norm=True),
            *conv_relu(width, 4 * width, 1, norm=True)[:2],
        )
        self.shortcut = conv_relu(inputs, 4 * width, 1, stride, norm=True)[:2]

    def forward(self, features: Tensor) -> Tensor:
        return (self.residual(features) + self.shortcut(features)).relu_()


def dispnet() -> Hourglass:
    widths, kernels = (32, 64, 128, 256, 512, 512, 512), (7, 5, 3, 3, 3, 3, 3)
    stages = [
        nn.Sequential(conv_relu(inputs, width, kernel, 2), conv_relu(width, width, kernel))
        for inputs, width, kernel in zip((3, *widths), widths, kernels, strict=False)
    ]
    return Hourglass(stages, widths, nearest=10, norm=False, transposed=True)


def geonet_resnet50() -> Hourglass:
    """Not torchvision's ResNet-50: the last block of every stage has the stride."""
    stages, widths = [conv_relu(3, 64, 7, 2, norm=True), nn.MaxPool2d(3, 2, 1)], [64, 64]
    for width, count in ((64, 3), (128, 4), (256, 6), (512, 3)):
        blocks = (Bottleneck(4 * width if i else widths[-1], width, 2 if i == count - 1 else 1) for i in range(count))
        stages.append(nn.Sequential(*blocks))
        widths.append(4 * width)
    return Hourglass(stages, widths, nearest=5, norm=True, transposed=False)
