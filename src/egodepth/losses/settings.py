"""A weight for each term, and the switches in which the papers differ."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat

from egodepth.settings import Settings


class LossSettings(Settings):
    """The defaults are Monodepth2's. A term of weight 0 is not computed."""

    photometric: NonNegativeFloat = 1.0
    gradient: NonNegativeFloat = 0.0
    explainability: NonNegativeFloat = 0.0
    smoothness: NonNegativeFloat = 1e-3
    normal_smoothness: NonNegativeFloat = 0.0
    hint: NonNegativeFloat = 0.0
    hint_slope: NonNegativeFloat = 0.0
    pose_hint: NonNegativeFloat = 0.0
    consistency: NonNegativeFloat = 0.0

    ssim: Annotated[float, Field(ge=0, le=1)] = 0.85
    """SSIM's share of the photometric error. The rest is L1."""
    sources: Literal["sum", "minimum"] = "minimum"
    automask: bool = True
    both_directions: bool = False
    """Also warp the target to each source, which takes every frame's depth."""
    outside: Literal["border", "zeros"] = "border"
    images: Literal["clean", "augmented"] = "clean"
    pixel_range: Literal[1, 2] = 1
    """1 compares values in 0..1, and 2 in -1..1."""
    scales: Annotated[int, Field(ge=1)] = 4
    """At most this many of the network's outputs are warped and smoothed, finest first."""
    over_scales: Literal["mean", "sum"] = "mean"
    warp_at: Literal["scale", "full"] = "full"
    smooth_at: Literal["scale", "full"] = "scale"
    smoothness_kind: Literal["edge_aware", "second_order"] = "edge_aware"
    smoothness_decay: PositiveFloat = 0.5
    """Each coarser scale's smoothness terms weigh this much of the last one's."""
    normalise: Literal["never", "smoothness", "always"] = "smoothness"
    """Where disparity is divided by its mean. Warping never is when hints or known poses set the scale."""
    through_normals: bool = False
    """LEGO's consistency: depth becomes normals and then depth again before it is warped with and smoothed."""

    @property
    def warps(self) -> bool:
        """Whether source frames are needed."""
        return self.photometric > 0 or self.gradient > 0
