"""The terms that compare a frame with its neighbours, warped onto it."""

from functools import reduce

import torch
from jaxtyping import Float
from torch import Tensor

from egodepth.geometry import Camera, Rigid, Warp
from egodepth.losses.photometric import Comparison, Image, Map, Slope, gradient_error
from egodepth.losses.settings import LossSettings


class Synthesis:
    """One frame and the sources that explain it. Work that does not depend on depth is done here, once."""

    def __init__(
        self,
        settings: LossSettings,
        target: Image,
        sources: list[Image],
        camera: Camera,
        source_from_target: Rigid,
        usable: Map | None = None,
    ) -> None:
        # A compiled region takes no two views of one tensor.
        target, *sources = (frame.detach().clone() for frame in (target, *sources))
        self.settings, self.target, self.usable = settings, target, usable
        self.warps = [
            Warp(source, camera, source_from_target[:, index], settings.outside) for index, source in enumerate(sources)
        ]
        # Sources in one group compete for each pixel. The groups' errors add up.
        everyone = list(range(len(sources)))
        self.groups = [everyone] if settings.sources == "minimum" else [[index] for index in everyone]
        self.unwarped: list[Map | None] = [None] * len(self.groups)
        if settings.photometric:
            self.compare = Comparison(target, settings.ssim)
            if settings.automask:
                errors = [self.compare(source).error for source in sources]
                self.unwarped = [reduce(torch.minimum, [errors[index] for index in group]) for group in self.groups]

    def __call__(
        self, inverse_depth: Map, explained: Float[Tensor, "b sources h w"] | None = None
    ) -> dict[str, Tensor]:
        """The unweighted terms, and as "kept" the share of pixels that warping explains better than standing still."""
        warped = [warp(inverse_depth) for warp in self.warps]
        found = {}
        if self.settings.gradient:
            found["gradient"] = torch.stack([gradient_error(image, self.target, self.usable) for image in warped]).sum()
        if self.settings.photometric:
            results = [
                self._photometric(
                    [warped[i] for i in group], [None if explained is None else explained[:, i] for i in group], still
                )
                for group, still in zip(self.groups, self.unwarped, strict=True)
            ]
            found["photometric"] = torch.stack([error for error, _ in results]).sum()
            if self.settings.automask:
                found["kept"] = torch.stack([kept for _, kept in results]).mean()
        return found

    def _photometric(self, images: list[Image], masks: list[Map | None], still: Map | None) -> tuple[Tensor, Tensor]:
        """The mean of each pixel's least error, and the share of pixels that one of `images` wins."""
        differences = [self.compare(image) for image in images]
        errors = [d.error if mask is None else d.error * mask for d, mask in zip(differences, masks, strict=True)]
        best = reduce(torch.minimum, errors)
        unclaimed = torch.ones_like(best) if still is None else (still - best.detach()).relu_().sign_()
        kept = unclaimed.mean()
        least = best if still is None else torch.minimum(best, still)
        if self.usable is not None:
            least, unclaimed = least * self.usable, unclaimed * self.usable
        total = least.mean()
        for image, difference, error, mask in zip(images, differences, errors, masks, strict=True):
            if image.requires_grad:
                lost = (error.detach() - best.detach()).sign_().mul_(unclaimed)
                won, unclaimed = unclaimed - lost, lost
                weights = won if mask is None else won * mask.detach()
                total = total + Slope.apply(image, difference.slope(weights)) / best.numel()
        return total, kept
