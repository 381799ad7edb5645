"""How unlike two images are."""

from typing import Literal

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor

Image = Float[Tensor, "b 3 h w"]
Edge = Literal["reflect", "same"]
C1, C2 = 1e-4, 9e-4


def window_mean(x: Tensor, edge: Edge) -> Tensor:
    if edge == "same":
        return F.avg_pool2d(x, 3, 1, 1, count_include_pad=False)
    x = F.pad(x, (1, 1, 1, 1), "reflect")
    x = x[..., :-2, :] + x[..., 1:-1, :] + x[..., 2:, :]
    return (x[..., :-2] + x[..., 1:-1] + x[..., 2:]) / 9


class Comparison:
    """SSIM + L1 against one image, whose own statistics are computed once."""

    def __init__(self, target: Image, ssim: float, edge: Edge) -> None:
        self.target, self.ssim, self.edge = target, ssim, edge
        if ssim:
            self.mean = window_mean(target, edge)
            self.variance = window_mean(target * target, edge) - self.mean**2

    def __call__(self, image: Image) -> Float[Tensor, "b h w"]:
        l1 = (image - self.target).abs().mean(1)
        if not self.ssim:
            return l1
        mean = window_mean(image, self.edge)
        variance = window_mean(image * image, self.edge) - mean * mean
        covariance = window_mean(image * self.target, self.edge) - mean * self.mean
        top = (2 * mean * self.mean + C1) * (2 * covariance + C2)
        bottom = (mean * mean + self.mean**2 + C1) * (variance + self.variance + C2)
        return self.ssim * torch.clamp((1 - top / bottom) / 2, 0, 1).mean(1) + (1 - self.ssim) * l1


def gradient_error(image: Image, target: Image) -> Tensor:
    """LEGO's mean L1 between two images' forward differences, across plus down."""
    residual = image - target
    return residual.diff(dim=3).abs().mean() + residual.diff(dim=2).abs().mean()
