"""The small head that turns a transformer's tokens into sharp depth."""

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor, nn

from egodepth.geometry import Camera
from egodepth.networks.layers import Head

DETAIL = 8
"""Outputs along each side of a token."""
LOG_LIMIT = 7.0


class TokenHead(nn.Module):
    """Decides depth on twice the token grid, then lets the picture say where each step in depth lies."""

    def __init__(self, channels: int, width: int, dropout: float) -> None:
        super().__init__()
        self.dropout = nn.Dropout2d(dropout)
        self.project = nn.Conv2d(channels, width, 1)
        self.place = nn.Conv2d(4, width, 1)
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.GELU(), nn.Conv2d(width, width, 3, 1, step, step), nn.GELU(), nn.Conv2d(width, width, 1))
            for step in (1, 2, 1)
        )
        self.fine_edges, self.middle_edges = nn.Conv2d(3, 16, 4, 2, 1), nn.Conv2d(16, 32, 4, 2, 1)
        self.to_middle, self.middle = _doubling(nn.Conv2d(width, 4 * 32, 1)), nn.Conv2d(64, 32, 3, padding=1)
        self.to_fine, self.fine = _doubling(nn.Conv2d(32, 4 * 16, 1)), nn.Conv2d(32, 16, 3, padding=1)
        self.coarse_out, self.middle_out = Head(width, 1, 1), Head(32, 1, 1)
        self.fine_out = _doubling(nn.Conv2d(16, 4, 1))

    def forward(
        self, tokens: Float[Tensor, "b c rows columns"], images: Float[Tensor, "b 3 h w"], camera: Camera
    ) -> Float[Tensor, "b h w"]:
        (rows, columns), (height, width) = tokens.shape[2:], images.shape[2:]
        coarse = self.project(self.dropout(tokens)) + self.place(_place(camera, (height, width), (rows, columns)))
        for block in self.blocks:
            coarse = coarse + block(coarse)
        edges = self.fine_edges(_contrast(images, (DETAIL * rows, DETAIL * columns))).relu()
        middle = self.middle(torch.cat([self.to_middle(coarse), self.middle_edges(edges)], 1).relu()).relu()
        fine = self.fine(torch.cat([self.to_fine(middle).relu(), edges], 1)).relu()

        log = _enlarged(self.coarse_out(coarse), 2) + self.middle_out(middle)
        # A correction in units of the nearby range of depth sharpens steps, and leaves flat surfaces free of texture.
        step = F.max_pool2d(log, 3, 1, 1) + F.max_pool2d(-log, 3, 1, 1)
        log = _enlarged(log, DETAIL // 2) + _enlarged(step.detach(), DETAIL // 2) * self.fine_out(fine).float()
        return F.interpolate(log.clamp(-LOG_LIMIT, LOG_LIMIT).exp(), (height, width), mode="bilinear")[:, 0]


def _doubling(conv: nn.Conv2d) -> nn.Sequential:
    """Twice the size, from four outputs a pixel. They start equal, or depth would start as a chequerboard."""
    with torch.no_grad():
        for parameter in conv.parameters():
            parameter.copy_(parameter[::4].repeat_interleave(4, 0))
    return nn.Sequential(conv, nn.PixelShuffle(2))


def _enlarged(maps: Tensor, factor: int) -> Tensor:
    return F.interpolate(maps, scale_factor=factor, mode="bilinear")


def _contrast(images: Float[Tensor, "b 3 h w"], size: tuple[int, int]) -> Float[Tensor, "b 3 rows columns"]:
    """Log brightness over that of the surroundings, so that an edge looks the same in shade and in sun."""
    log = (F.interpolate(images, size, mode="bilinear") + 0.05).log()
    return 3 * (log - _enlarged(F.avg_pool2d(log, DETAIL), DETAIL))


def _place(camera: Camera, size: tuple[int, int], grid: tuple[int, int]) -> Float[Tensor, "b 4 rows columns"]:
    """What the camera says of each token: its ray, the log inverse depth of level ground there, and the zoom."""
    small = camera.scaled(grid[1] / size[1], grid[0] / size[0])
    x, y, _ = small.rays(*grid).unbind(1)
    zoom = (small.focal[:, 1] / 20).log()[:, None, None].expand_as(x)
    return torch.stack([2 * x.abs(), 8 * y, (10 * y).clamp(min=0.2).log(), 4 * zoom], 1)
