"""Differentiable view synthesis."""

from typing import Literal

import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor

from egodepth.geometry.camera import Camera
from egodepth.geometry.rigid import Rigid

Outside = Literal["border", "zeros"]


def reproject(depth: Float[Tensor, "b h w"], camera: Camera, source_from_target: Rigid) -> Float[Tensor, "b h w 2"]:
    """Where each target pixel lands in the source image, in pixels."""
    return camera.project(source_from_target @ camera.unproject(depth))


def sample(
    image: Float[Tensor, "b c rows columns"], pixels: Float[Tensor, "b h w 2"], outside: Outside = "border"
) -> Float[Tensor, "b c h w"]:
    """The image's bilinear value at each (x, y)."""
    half = pixels.new_tensor([image.shape[3] - 1, image.shape[2] - 1]) / 2
    return F.grid_sample(image, pixels / half - 1, padding_mode=outside, align_corners=True)


def warp(
    source: Float[Tensor, "b c h w"],
    depth: Float[Tensor, "b h w"],
    camera: Camera,
    source_from_target: Rigid,
    outside: Outside = "border",
) -> Float[Tensor, "b c h w"]:
    """The source image as the target camera would see it, given the target's depth."""
    return sample(source, reproject(depth, camera, source_from_target), outside)
