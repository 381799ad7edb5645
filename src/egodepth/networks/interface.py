"""What the trainer and a saved model ask of any network."""

from dataclasses import dataclass

from jaxtyping import Float
from torch import Tensor, nn

from egodepth.geometry import Camera, Rigid


class DepthNetwork(nn.Module):
    def forward(self, images: Float[Tensor, "b 3 h w"], camera: Camera) -> list[Float[Tensor, "b rows columns"]]:
        """Positive float32 inverse depth of images in 0..1 of any size: at their size, then at any coarser scales."""
        raise NotImplementedError


@dataclass(frozen=True)
class Motion:
    source_from_target: Rigid
    """Of shape (b, n - 1), in float32."""
    explainability: list[Float[Tensor, "b sources rows columns"]] | None = None
    """At each scale, the logit that a pixel obeys the motion."""


class PoseNetwork(nn.Module):
    def forward(self, views: Float[Tensor, "b n 3 h w"]) -> Motion:
        """The motion from the middle frame to each of the others."""
        raise NotImplementedError
