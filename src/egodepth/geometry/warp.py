"""Differentiable view synthesis."""

from typing import Any, Literal

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor

from egodepth.geometry.camera import NEAREST, Camera, constant
from egodepth.geometry.rigid import Rigid

Outside = Literal["border", "zeros"]


def reproject(depth: Float[Tensor, "b h w"], camera: Camera, source_from_target: Rigid) -> Float[Tensor, "b h w 2"]:
    """Where each target pixel lands in the source image, in pixels."""
    return camera.project(source_from_target @ camera.unproject(depth))


def sample(
    image: Float[Tensor, "b c rows columns"], pixels: Float[Tensor, "b h w 2"], outside: Outside = "border"
) -> Float[Tensor, "b c h w"]:
    """The image's bilinear value at each (x, y)."""
    half = constant(pixels, image.shape[3] - 1, image.shape[2] - 1) / 2
    return F.grid_sample(image, pixels / half - 1, padding_mode=outside, align_corners=True)


class Warp:
    """One source image, ready to be warped by many depth maps of its size.

    A pixel lands where its ray would land from infinitely far, plus the translation times its inverse depth. Only
    that last step depends on depth.
    """

    def __init__(
        self, source: Float[Tensor, "b c h w"], camera: Camera, source_from_target: Rigid, outside: Outside = "border"
    ) -> None:
        self.source, self.outside = source, outside
        height, width = source.shape[2:]
        half = constant(camera.focal, width - 1, height - 1) / 2
        onto_grid = Camera(camera.focal / half, camera.centre / half - 1).matrix()
        across, down, ahead = (onto_grid @ source_from_target.rotation)[..., None, None].unbind(2)
        rays = camera.rays(height, width)
        self.distant = (across * rays[:, :1, :1] + ahead) + down * rays[:, 1:2, :, :1]
        self.parallax = (onto_grid @ source_from_target.translation[:, :, None])[..., None]

    def __call__(self, inverse_depth: Float[Tensor, "b h w"]) -> Float[Tensor, "b c h w"]:
        return _resample(self.source, _Grid.apply(self.distant, self.parallax, inverse_depth[:, None]), self.outside)


def warp(
    source: Float[Tensor, "b c h w"],
    depth: Float[Tensor, "b h w"],
    camera: Camera,
    source_from_target: Rigid,
    outside: Outside = "border",
) -> Float[Tensor, "b c h w"]:
    """The source image as the target camera would see it, given the target's depth."""
    return Warp(source, camera, source_from_target, outside)(1 / depth)


class _Grid(torch.autograd.Function):
    """The perspective division of `distant + parallax * inverse_depth`. It keeps half of what autograd would."""

    @staticmethod
    def forward(ctx: Any, distant: Tensor, parallax: Tensor, inverse_depth: Tensor) -> Tensor:
        points = torch.addcmul(distant, parallax, inverse_depth)
        z = points[:, 2:].clamp(min=NEAREST)
        grid = points[:, :2] / z
        ctx.save_for_backward(grid, z, parallax, inverse_depth)
        return grid

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        grid, z, parallax, inverse_depth = ctx.saved_tensors
        of_plane = gradient / z
        of_z = (of_plane * grid).sum(1, keepdim=True).mul_((NEAREST - z).sign_())
        of_points = torch.cat([of_plane, of_z], 1)
        of_parallax = (of_points * inverse_depth).sum((2, 3), keepdim=True)
        return of_points, of_parallax, (of_points * parallax).sum(1, keepdim=True)


@torch.library.custom_op("egodepth::resample", mutates_args=())
def _resample(image: Tensor, grid: Tensor, outside: str) -> Tensor:
    """`grid_sample` on planes of x and y. An op of its own is kept from the compiler, whose version is slower."""
    return F.grid_sample(image, grid.permute(0, 2, 3, 1), padding_mode=outside, align_corners=True)


def _keep(ctx: Any, inputs: tuple[Tensor, Tensor, str], output: Tensor) -> None:
    ctx.save_for_backward(*inputs[:2])
    ctx.mode = ("zeros", "border").index(inputs[2])


def _resample_backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor, None]:
    image, grid = ctx.saved_tensors
    grid = grid.nan_to_num()  # The CPU's kernel would read outside the image, and crash.
    wanted = [ctx.needs_input_grad[0], True]
    of_image, of_grid = torch.ops.aten.grid_sampler_2d_backward(
        gradient, image, grid.permute(0, 2, 3, 1), 0, ctx.mode, True, wanted
    )
    return of_image if wanted[0] else None, of_grid.permute(0, 3, 1, 2).contiguous(), None


_resample.register_fake(lambda image, grid, outside: image.new_empty(*image.shape[:2], *grid.shape[2:]))
_resample.register_autograd(_resample_backward, setup_context=_keep)
