"""The small head that turns a transformer's tokens into sharp depth."""

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor, nn

from egodepth.geometry import Camera


class TokenHead(nn.Module):
    """Decides depth on the token grid, then refines it at four times that, where the picture shows the edges."""

    def __init__(self, channels: int, width: int, dropout: float) -> None:
        super().__init__()
        self.dropout = nn.Dropout2d(dropout)
        self.project = nn.Conv2d(channels, width, 1)
        self.place = nn.Conv2d(4, width, 1)
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.GELU(), nn.Conv2d(width, width, 3, 1, step, step), nn.GELU(), nn.Conv2d(width, width, 1))
            for step in (1, 2, 1)
        )
        self.spread = nn.Conv2d(width, 4 * 32, 1)
        self.middle = nn.Conv2d(32, 16, 3, padding=1)
        self.edges = nn.Conv2d(3, 16, 4, 2, 1)
        self.fine = nn.Conv2d(32, 16, 3, padding=1)
        self.coarse_out = nn.Linear(width, 1)
        self.fine_out = nn.Linear(16, 4)

    def forward(
        self, tokens: Float[Tensor, "b c rows columns"], images: Float[Tensor, "b 3 h w"], camera: Camera
    ) -> Float[Tensor, "b h w"]:
        (rows, columns), (height, width) = tokens.shape[2:], images.shape[2:]
        x = self.project(self.dropout(tokens)) + self.place(_place(camera, (height, width), (rows, columns)))
        for block in self.blocks:
            x = x + block(x)
        y = self.middle(F.relu(F.pixel_shuffle(self.spread(x), 2)))
        picture = F.interpolate(images, (8 * rows, 8 * columns), mode="bilinear") * 4 - 2
        y = torch.cat([F.interpolate(y, scale_factor=2, mode="bilinear"), self.edges(picture)], 1)
        y = F.relu(self.fine(F.relu(y)))
        with torch.autocast(images.device.type, enabled=False):  # bfloat16 would cut depth into visible steps
            coarse, fine = (
                F.linear(z.permute(0, 2, 3, 1).float(), out.weight.float(), out.bias.float()).permute(0, 3, 1, 2)
                for z, out in ((x, self.coarse_out), (y, self.fine_out))
            )
            log = F.interpolate(coarse, scale_factor=8, mode="bilinear") + F.pixel_shuffle(fine, 2)
            return F.interpolate(log.clamp(-8, 8).exp(), (height, width), mode="bilinear")[:, 0]


def _place(camera: Camera, size: tuple[int, int], grid: tuple[int, int]) -> Float[Tensor, "b 4 rows columns"]:
    """What the camera says of each token: its ray, the log inverse depth of level ground there, and the zoom."""
    small = camera.scaled(grid[1] / size[1], grid[0] / size[0])
    x, y, _ = small.rays(*grid).unbind(1)
    zoom = (small.focal[:, 1] / 20).log()[:, None, None].expand_as(x)
    return torch.stack([2 * x.abs(), 8 * y, (10 * y).clamp(min=0.2).log(), 4 * zoom], 1)
