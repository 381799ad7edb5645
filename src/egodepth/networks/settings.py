"""Which networks a model is made of."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, PositiveFloat, model_validator

from egodepth.networks.vit import VitSettings
from egodepth.settings import Settings

SIDES = range(32, 4097)
"""The widths and heights at which networks may see a picture."""
Side = Annotated[int, Field(ge=SIDES[0], le=SIDES[-1])]
RESNET18 = "resnet18.tv_in1k"
USUAL_ENCODERS = {
    "unet": RESNET18,
    "lite": "mobilenetv4_conv_small.e2400_r224_in1k",
    "vit": "vit_small_patch14_dinov2.lvd142m",
}


class NetworkSettings(Settings):
    depth: Literal["dispnet", "geonet", "unet", "lite", "vit"] = "vit"
    encoder: str | None = None
    """A timm name, for unet, lite and vit. Each has a usual one."""
    pretrained: bool = True
    """Whether timm encoders start from their published weights."""
    weights: Path | None = None
    """A safetensors file with the encoder's weights, in place of the download."""
    pixel_statistics: tuple[float, PositiveFloat] | None = None
    """The mean and deviation that unet, lite and the resnet pose network divide out. By default the encoder's own."""
    pose: Literal["poseexp", "geonet", "resnet"] | None = None
    pose_encoder: str = RESNET18
    """A timm name, for the resnet pose network."""
    pose_weights: Path | None = None
    """As `weights`, for `pose_encoder`. If the two encoders are the same, `weights` serves both."""
    translation_scale: PositiveFloat = 0.01
    """What a pose network's translation output is multiplied by."""
    explainability: bool = False
    frames: Literal[3, 5] = 3
    vit: VitSettings = VitSettings()

    @model_validator(mode="after")
    def _mask_has_its_network(self) -> Self:
        if self.explainability and self.pose != "poseexp":
            raise ValueError("only pose=poseexp predicts an explainability mask")
        return self

    @property
    def encoder_name(self) -> str:
        return self.encoder or USUAL_ENCODERS[self.depth]
