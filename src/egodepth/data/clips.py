"""The batch that augmentation, networks and losses pass along."""

from dataclasses import dataclass, fields, replace
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor

from egodepth.geometry import Camera, Rigid


@dataclass(frozen=True)
class Clips:
    """Short runs of frames in time order, with values in 0..1. The middle frame is the target, the others sources."""

    frames: Float[Tensor, "b n 3 h w"]
    """Clean frames, which losses compare."""
    views: Float[Tensor, "b m 3 h w"]
    """What the networks see: all n frames, or the target alone (m = 1). Augmentation spoils only these."""
    camera: Camera
    source_from_target: Rigid | None = None
    """Motion from geometry, of shape (b, n - 1), in the hints' scale."""
    hint: Float[Tensor, "b h w"] | None = None
    """The target's inverse depth from geometry; 0 where there is none."""
    usable: Float[Tensor, "b h w"] | None = None
    """1 where the frames show the scene, and 0 on what is fixed in the frame. None if nothing is."""

    def __len__(self) -> int:
        return len(self.frames)

    def __getitem__(self, index: Any) -> Clips:
        """The clips picked by a slice, a mask or a list of positions."""
        return replace(self, **{name: value[index] for name, value in self._parts().items()})

    def to(self, device: torch.device) -> Clips:
        return replace(self, **{name: value.to(device) for name, value in self._parts().items()})

    def _parts(self) -> dict[str, Any]:
        return {field.name: value for field in fields(self) if (value := getattr(self, field.name)) is not None}

    @property
    def target(self) -> Float[Tensor, "b 3 h w"]:
        return self.frames[:, self.frames.shape[1] // 2]

    @property
    def target_view(self) -> Float[Tensor, "b 3 h w"]:
        return self.views[:, self.views.shape[1] // 2]

    @property
    def sources(self) -> list[Float[Tensor, "b 3 h w"]]:
        frames = self.frames.unbind(1)
        return [frame for position, frame in enumerate(frames) if position != len(frames) // 2]
