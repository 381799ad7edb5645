"""The terms that compare a frame with its neighbours, warped onto it."""

from functools import reduce

import torch
from jaxtyping import Float
from torch import Tensor

from egodepth.geometry import Camera, Rigid, warp
from egodepth.losses.photometric import Comparison, Image, gradient_error
from egodepth.losses.settings import LossSettings


class Synthesis:
    """One frame and the sources that explain it. Work that does not depend on depth is done here, once."""

    def __init__(
        self, settings: LossSettings, target: Image, sources: list[Image], camera: Camera, source_from_target: Rigid
    ) -> None:
        self.settings, self.target, self.sources = settings, target, sources
        self.camera, self.source_from_target = camera, source_from_target
        if settings.photometric:
            self.compare = Comparison(target, settings.ssim, settings.ssim_edge)
            self.unwarped = self._best([self.compare(source) for source in sources]) if settings.automask else []

    def __call__(
        self, inverse_depth: Float[Tensor, "b h w"], explained: Float[Tensor, "b sources h w"] | None = None
    ) -> dict[str, Tensor]:
        """The unweighted terms, and as "kept" the share of pixels that warping explains better than standing still."""
        depth = 1 / inverse_depth
        warped = [
            warp(source, depth, self.camera, self.source_from_target[:, index], self.settings.outside)
            for index, source in enumerate(self.sources)
        ]
        found = {}
        if self.settings.gradient:
            found["gradient"] = torch.stack([gradient_error(image, self.target) for image in warped]).sum()
        if self.settings.photometric:
            errors = [self.compare(image) for image in warped]
            if explained is not None:
                errors = [error * mask for error, mask in zip(errors, explained.unbind(1), strict=True)]
            errors = self._best(errors)
            if self.settings.automask:
                kept = [error < still for error, still in zip(errors, self.unwarped, strict=True)]
                errors = [torch.where(*choice) for choice in zip(kept, errors, self.unwarped, strict=True)]
                found["kept"] = torch.stack([mask.float().mean() for mask in kept]).mean()
            found["photometric"] = torch.stack([error.mean() for error in errors]).sum()
        return found

    def _best(self, errors: list[Tensor]) -> list[Tensor]:
        return [reduce(torch.minimum, errors)] if self.settings.sources == "minimum" else errors
