"""`Model.depth` as one module of tensor operations, so that all of it can be exported."""

import math

import numpy as np
import torch
import torch.nn.functional as F
from jaxtyping import Float, UInt8
from torch import Tensor, nn

from egodepth.data.calibration import Calibration, Size
from egodepth.data.lens import Lens, rays
from egodepth.geometry import Camera
from egodepth.model.card import SAME_SHAPE, ModelCard
from egodepth.model.lenses import lenses_for
from egodepth.networks import DepthNetwork

TABLE_WIDTH = 960
"""The most columns in the table that bends depth back into the lens's picture. It is smooth, and interpolated."""


class DepthGraph(nn.Module):
    """Pictures of the camera's shape are taken as its own, rescaled. Others get only its field of view."""

    def __init__(self, network: DepthNetwork, card: ModelCard, camera: Calibration) -> None:
        super().__init__()
        self.network, self.card, self.camera = network, card, camera
        self.lenses = lenses_for(camera, card.size)
        width = min(camera.width, TABLE_WIDTH)
        table = width, round(camera.height * width / camera.width)
        self.bends = nn.ModuleList(Bend(lens, camera, table) for lens in self.lenses if camera.bends)

    def forward(self, rgb: UInt8[Tensor, "n h w 3"]) -> Float[Tensor, "n h w"]:
        (width, height), size = self.card.size, list(rgb.shape[1:3])
        rows, columns = (torch.arange(count, dtype=torch.float64) for count in size)
        shape = (columns[-1] + 1) / (rows[-1] + 1)
        is_own = (shape * self.camera.height / self.camera.width).log().abs() < SAME_SHAPE
        is_own = is_own | ((columns[-1] == width - 1) & (rows[-1] == height - 1))

        shrinks = columns[-1] + 1 >= width
        planes = rgb.permute(0, 3, 1, 2).float()
        small = _levels(_resampling(rows, height, shrinks) @ planes @ _resampling(columns, width, shrinks).T)
        focal = width * self.camera.fx / self.camera.width
        plain = torch.stack([torch.ones_like(shape), shape * height / width]).float()[None] * focal
        middle = torch.tensor([[(width - 1) / 2, (height - 1) / 2]])

        def inverse_depth(lens: Lens, seen: Tensor) -> Tensor:
            own = lens.pinhole.camera()
            camera = Camera(own.focal.where(is_own, plain), own.centre.where(is_own, middle))
            return self.network(seen.where(is_own, small) / 255, camera)[0][:, None]

        views = [_levels(_sample(small, bend.get_buffer("sources"), "bicubic")) for bend in self.bends] or [small]
        maps = [inverse_depth(lens, seen) for lens, seen in zip(self.lenses, views, strict=True)]
        inverse = F.interpolate(maps[0], size, mode="bilinear")
        if self.bends:
            (inner, covers), *whole = (bend(each, size) for bend, each in zip(self.bends, maps, strict=True))
            inverse = (whole[0][0] + covers * (inner - whole[0][0]) if whole else inner).where(is_own, inverse)
        return self.card.scale / inverse[:, 0]


class Bend(nn.Module):
    """A lens's two mappings, as tables."""

    sources: Tensor
    targets: Tensor
    covers: Tensor

    def __init__(self, lens: Lens, camera: Calibration, table: Size) -> None:
        super().__init__()
        sides = np.array(lens.size, np.float32)[:, None, None]
        pinhole, (x, y) = lens.pinhole, rays(camera.resized(table), *np.meshgrid(*map(np.arange, table)))
        targets = x * pinhole.fx + pinhole.cx, y * pinhole.fy + pinhole.cy
        for name, pixels in (("sources", lens._sources), ("targets", targets)):
            self.register_buffer(name, torch.from_numpy((2 * np.stack(pixels) + 1) / sides - 1).float()[None])
        self.register_buffer("covers", torch.from_numpy(lens.covers(table)).float()[None, None])

    def forward(self, values: Tensor, size: list[int]) -> tuple[Tensor, Tensor]:
        """A map of the pinhole picture in the real picture's pixels, and how far each of those lies inside it."""
        targets = F.interpolate(self.targets, size, mode="bilinear")
        return _sample(values, targets, "bilinear"), F.interpolate(self.covers, size, mode="bilinear")


def _sample(values: Tensor, places: Float[Tensor, "1 2 h w"], mode: str) -> Tensor:
    grid = places.permute(0, 2, 3, 1).expand(values.shape[0], -1, -1, -1)
    return F.grid_sample(values, grid, mode, padding_mode="border", align_corners=False)


def _resampling(old: Float[Tensor, " old"], count: int, by_area: Tensor) -> Float[Tensor, "count old"]:
    """The weight of each old pixel in each new one. ONNX's own Resize has no area mode, which the networks learn on."""
    step, new = (old[-1] + 1) / count, torch.arange(count, dtype=torch.float64)[:, None]
    area = (torch.minimum(old + 1, (new + 1) * step) - torch.maximum(old, new * step)) / step
    linear = 1 - (old - torch.minimum((new + 0.5) * step - 0.5, old[-1]).clamp(min=0)).abs()
    return area.where(by_area, linear).clamp(min=0).float()


def _levels(pixels: Tensor) -> Tensor:
    """Rounded to 8 bits. Means of a few pixels often end in a half, so the threshold is set just off that."""
    return (pixels + (0.5 + 1 / (1000 * math.pi))).floor().clamp(0, 255)
