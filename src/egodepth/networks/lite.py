"""A depth network that runs in real time on a CPU."""

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor, nn

from egodepth.geometry import Camera
from egodepth.networks.encoder import Encoder
from egodepth.networks.interface import DepthNetwork
from egodepth.networks.layers import Head, conv_relu, enlarge

WIDTHS = (16, 32, 48, 64, 64)
"""Finest first."""
FINEST = 2
LOG_LIMIT = 7.0
RAY_GAIN = 4.0
"""Rays span a few tenths; features have a deviation of about 1."""


class Lite(DepthNetwork):
    """A thin feature pyramid down to a quarter of the size, whose head predicts a 2x2 block of log inverse depths.

    Every level is told its pixels' rays: on a road, inverse depth is proportional to a ray's slope at any zoom.
    """

    def __init__(self, encoder: Encoder) -> None:
        super().__init__()
        self.encoder = encoder
        self.levels = sorted(level for level in encoder.widths if level >= FINEST)
        widths = WIDTHS[: len(self.levels)]
        self.lateral = nn.ModuleList(
            nn.Sequential(nn.Conv2d(encoder.widths[level], width, 1, bias=False), nn.BatchNorm2d(width))
            for level, width in zip(self.levels, widths, strict=True)
        )
        self.rays = nn.ModuleList(nn.Linear(2, width, bias=False) for width in widths)
        self.mix = nn.ModuleList(conv_relu(a, b, norm=True) for a, b in zip(widths, (widths[0], *widths), strict=False))
        self.head = Head(widths[0], 4, 3, padding=1)
        with torch.no_grad():  # Equal outputs in a block, so that training does not start from a chequerboard.
            for parameter in self.head.parameters():
                parameter.copy_(0.5 * parameter[:1].expand_as(parameter))

    def forward(self, images: Float[Tensor, "b 3 h w"], camera: Camera) -> list[Float[Tensor, "b rows columns"]]:
        height, width = images.shape[2:]
        features = self.encoder(images)
        x = None
        for index, level in reversed(list(enumerate(self.levels))):
            merged = self.lateral[index](features[level])
            rows, columns = merged.shape[2:]
            rays = RAY_GAIN * camera.scaled(columns / width, rows / height).rays(rows, columns)[:, :2]
            merged = merged + self.rays[index](rays.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)
            x = self.mix[index](merged if x is None else merged + enlarge(x, (rows, columns)))
        inverse_depth = F.pixel_shuffle(self.head(x), 2).clamp(-LOG_LIMIT, LOG_LIMIT).exp()
        return [F.interpolate(inverse_depth, (height, width), mode="bilinear")[:, 0]]
