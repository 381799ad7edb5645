"""Any timm model as a pyramid of features."""

import math
from pathlib import Path
from typing import cast

import timm
import torch
import torch.nn.functional as F
from jaxtyping import Float
from timm.models import FeatureInfo
from torch import Tensor, nn

from egodepth.errors import UserError
from egodepth.networks.layers import Depthwise, halved
from egodepth.networks.pooling import LeanPool, pool_before_relu
from egodepth.networks.pretrained import load_pretrained, timm_config


class Encoder(nn.Module):
    """Takes images in 0..1. Features are keyed by level: level k has been halved k times."""

    mean: Tensor
    deviation: Tensor

    def __init__(
        self, name: str, statistics: tuple[float, float] | None = None, frames: int = 1, deepest_only: bool = False
    ) -> None:
        super().__init__()
        config = timm_config(name)
        try:
            self.body = timm.create_model(name, features_only=True, in_chans=3 * frames)
        except (RuntimeError, AssertionError, AttributeError) as error:
            raise UserError(f"timm's {name} gives no feature maps. Choose another encoder.") from error
        for layer in self.body.modules():
            if type(layer) is nn.Conv2d and layer.groups == layer.in_channels > 1:
                layer.__class__ = Depthwise
            elif type(layer) is nn.MaxPool2d:
                layer.__class__ = LeanPool
        self.name = name
        self.fixed_size = config.input_size[1:] if config.fixed_input_size else None
        mean, deviation = ([value] * 3 for value in statistics) if statistics else (config.mean, config.std)
        self.register_buffer("mean", torch.tensor(mean).repeat(frames)[:, None, None])
        self.register_buffer("deviation", torch.tensor(deviation).repeat(frames)[:, None, None])
        maps = cast(FeatureInfo, self.body.feature_info)
        self.levels = [round(math.log2(stride)) for stride in maps.reduction()]
        self.widths: dict[int, int] = dict(zip(self.levels, maps.channels(), strict=True))
        if deepest_only:
            self.widths = dict([max(self.widths.items())])
            pool_before_relu(self.body)

    def load_pretrained(self, weights: Path | None, setting: str = "weights") -> None:
        load_pretrained(self.body, self.name, weights, setting)

    def forward(self, images: Float[Tensor, "b c h w"]) -> dict[int, Tensor]:
        size = images.shape[2:]
        if self.fixed_size:
            images = F.interpolate(images, self.fixed_size, mode="bilinear", antialias=True)
        images = torch.addcmul(-self.mean / self.deviation, images, 1 / self.deviation)
        maps = self.body(images.contiguous(memory_format=torch.channels_last))
        if getattr(self.body, "output_fmt", None) == "NHWC":
            maps = [features.permute(0, 3, 1, 2) for features in maps]
        found = dict(zip(self.levels, maps, strict=True))
        return {level: _fit(found[level], halved(size, level)) for level in self.widths}


def _fit(features: Tensor, size: tuple[int, int]) -> Tensor:
    return features if features.shape[2:] == size else F.interpolate(features, size, mode="bilinear")
