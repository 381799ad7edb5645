"""A batch of pinhole cameras."""

from dataclasses import dataclass
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor

NEAREST = 1e-4
"""Points nearer than this, or behind the camera, project as if they were this far in front."""


def constant(like: Tensor, *values: float) -> Tensor:
    """These numbers, made on the device of `like`. Copying them there would wait for all its work to end."""
    return torch.stack([like.new_full((), value) for value in values])


@dataclass(frozen=True)
class Camera:
    """Focal length and principal point in pixels, as (x, y). The top left pixel's centre is (0, 0)."""

    focal: Float[Tensor, "b 2"]
    centre: Float[Tensor, "b 2"]

    def __getitem__(self, index: Any) -> Camera:
        return Camera(self.focal[index], self.centre[index])

    def to(self, device: torch.device) -> Camera:
        return Camera(self.focal.to(device), self.centre.to(device))

    def matrix(self) -> Float[Tensor, "b 3 3"]:
        top = torch.cat([torch.diag_embed(self.focal), self.centre[:, :, None]], 2)
        return torch.cat([top, constant(top, 0, 0, 1).expand(len(top), 1, 3)], 1)

    def scaled(self, x: float, y: float) -> Camera:
        """The camera of the same picture, resized by these factors."""
        factor = constant(self.focal, x, y)
        return Camera(self.focal * factor, (self.centre + 0.5) * factor - 0.5)

    def rays(self, height: int, width: int) -> Float[Tensor, "b 3 h w"]:
        """Each pixel's direction, with z = 1."""
        x, y = (
            (torch.arange(count, device=self.focal.device) - self.centre[:, axis, None]) / self.focal[:, axis, None]
            for axis, count in enumerate((width, height))
        )
        return torch.stack(torch.broadcast_tensors(x[:, None, :], y[:, :, None], x.new_ones(())), 1)

    def unproject(self, depth: Float[Tensor, "b h w"]) -> Float[Tensor, "b 3 h w"]:
        return self.rays(*depth.shape[1:]) * depth[:, None]

    def project(self, points: Float[Tensor, "b 3 h w"]) -> Float[Tensor, "b h w 2"]:
        plane = points[:, :2] / points[:, 2:].clamp(min=NEAREST)
        return (plane * self.focal[:, :, None, None] + self.centre[:, :, None, None]).permute(0, 2, 3, 1)
