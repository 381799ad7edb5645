"""How unlike two images are: SSIM + L1, with its derivative written out.

Autograd would keep a dozen images for every warp until the way back. Here the gradient is finished while they are
still in the processor's cache, and only it is kept.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor

Image = Float[Tensor, "b 3 h w"]
Map = Float[Tensor, "b h w"]
WINDOW = 9
C1, C2 = 1e-4 * WINDOW**2, 9e-4 * WINDOW**2
"""SSIM's constants, for sums over a window in place of means."""


class Difference(NamedTuple):
    error: Map
    """Averaged over colours, and outside autograd."""
    slope: Callable[[Map], Image]
    """For given weights, the gradient of `(weights * error).sum()` with respect to the image."""


class Comparison:
    """`ssim * (1 - SSIM) / 2 + (1 - ssim) * L1` against one fixed target, whose own statistics are computed once.

    SSIM has 3x3 windows, mirrored at the border. They are also evaluated one pixel outside the picture, where they
    mirror those inside, so that the gradient needs no padded copies.
    """

    def __init__(self, target: Image, ssim: float) -> None:
        self.target, self.ssim = target, ssim
        if ssim:
            self.padded = _mirrored(self.target, 2)
            self.sums = _window_sums(self.padded)
            self.brightness = self.sums.square().add_(C1)
            self.energy = self.padded.square().mul_(WINDOW).add_((C1 + C2) / WINDOW)
            rows, columns = (F.pad(target.new_ones(count - 2), (1, 1), value=2) for count in target.shape[2:])
            self.border = rows[:, None] * columns

    def __call__(self, image: Image) -> Difference:
        image = image.detach()
        residual, l1_share = image - self.target, (1 - self.ssim) / 3
        l1 = residual.abs().sum(1).mul_(l1_share)
        if not self.ssim:
            return Difference(l1, lambda weights: residual.sign().mul_(l1_share * weights[:, None]))
        structural = self._structural(image)
        return Difference(
            l1.add_(structural.error, alpha=self.ssim),
            lambda weights: structural.slope(self.ssim * weights).addcmul_(
                residual.sign(), weights[:, None], value=l1_share
            ),
        )

    def _structural(self, image: Image) -> Difference:
        x, y = _mirrored(image, 2), self.padded
        sums = _window_sums(x)
        shared = torch.addcmul(x.new_full((), C1), sums, self.sums, value=2)
        brightness = torch.addcmul(self.brightness, sums, sums)
        covariance = _window_sums(torch.addcmul(x.new_full((), (C1 + C2) / WINDOW), x, y, value=2 * WINDOW))
        variance = _window_sums(torch.addcmul(self.energy, x, x, value=WINDOW)).sub_(brightness)
        structure = covariance.sub_(shared).div_(variance)
        luminance = shared.div_(brightness)
        similarity = (luminance * structure).sum(1)[:, 1:-1, 1:-1]

        def slope(weights: Map) -> Image:
            # A window's SSIM changes with one of its pixels by 2 * (offset + 9 * (gain * y - loss * x)), so the
            # gradient is three more window sums. Mirrored, such a sum is its own transpose, once the border's pixels
            # count double going in and half coming out.
            spread = _mirrored((weights * self.border / -3)[:, None], 1)
            gain = (spread * luminance).div_(variance)
            loss = gain * structure
            offset = torch.addcmul(self.sums, sums, luminance, value=-1).mul_(structure).div_(brightness).mul_(spread)
            total = _window_sums(offset.addcmul_(loss, sums).addcmul_(gain, self.sums, value=-1))
            total.addcmul_(_window_sums(gain), self.target, value=WINDOW)
            return total.addcmul_(_window_sums(loss), image, value=-WINDOW).div_(self.border)

        return Difference((0.5 - similarity / 6).clamp_(0, 1), slope)


class Slope(torch.autograd.Function):
    """`Slope.apply(image, gradient)` is zero. Added to a loss, it hands that gradient to autograd."""

    @staticmethod
    def forward(ctx: Any, image: Image, gradient: Image) -> Tensor:
        ctx.save_for_backward(gradient)
        return image.new_zeros(())

    @staticmethod
    def backward(ctx: Any, factor: Tensor) -> tuple[Tensor, None]:
        return factor * ctx.saved_tensors[0], None


def gradient_error(image: Image, target: Image, usable: Map | None = None) -> Tensor:
    """LEGO's mean L1 between two images' forward differences, across plus down."""
    residual = image - target if usable is None else (image - target) * usable[:, None]
    return residual.diff(dim=3).abs().mean() + residual.diff(dim=2).abs().mean()


def _window_sums(x: Tensor) -> Tensor:
    x = (x[..., :-2, :] + x[..., 1:-1, :]).add_(x[..., 2:, :])
    return (x[..., :-2] + x[..., 1:-1]).add_(x[..., 2:])


def _mirrored(x: Tensor, margin: int) -> Tensor:
    """Reflection padding. Compiled, `F.pad` would be folded into every read, and none of them vectorised."""
    for axis in (2, 3):
        before, after = x.narrow(axis, 1, margin), x.narrow(axis, x.shape[axis] - margin - 1, margin)
        x = torch.cat([before.flip(axis), x, after.flip(axis)], axis)
    return x
