"""Depth from a pretrained vision transformer, most or all of which stays frozen."""

from pathlib import Path
from typing import Any, Self

import timm
import torch
import torch.nn.functional as F
from jaxtyping import Float
from pydantic import Field, PositiveInt, model_validator
from timm.layers import resample_abs_pos_embed
from torch import Tensor, nn

from egodepth.errors import UserError
from egodepth.geometry import Camera
from egodepth.networks.interface import DepthNetwork
from egodepth.networks.pretrained import load_pretrained
from egodepth.networks.vit_head import TokenHead
from egodepth.settings import Settings

Features = Float[Tensor, "b layers tokens channels"]


class VitSettings(Settings):
    taps: tuple[PositiveInt, ...] = Field((6, 9, 12), min_length=1)
    """The blocks, counted from 1, whose outputs the head reads. Those after the last are dropped."""
    unfrozen: int = Field(0, ge=0)
    """How many of the last blocks learn."""
    width: int = Field(96, ge=16, le=1024, multiple_of=8)
    dropout: float = Field(0.2, ge=0, lt=1)

    @model_validator(mode="after")
    def _some_block_is_frozen(self) -> Self:
        if self.unfrozen >= max(self.taps):
            raise ValueError(f"unfrozen must be less than the last tap, {max(self.taps)}")
        return self


class VitDepth(DepthNetwork):
    """`encode` is the frozen part, whose result a trainer can keep; `decode` is the part that learns."""

    def __init__(self, encoder: str, settings: VitSettings) -> None:
        super().__init__()
        vit: Any = timm.create_model(encoder, num_classes=0)
        if not isinstance(vit, timm.models.VisionTransformer) or len(vit.blocks) < max(settings.taps):
            raise UserError(f"{encoder} is not a vision transformer of {max(settings.taps)} blocks. Name one that is.")
        self.name, self.taps = encoder, settings.taps
        self.frozen = max(settings.taps) - settings.unfrozen
        self.kept = sorted({tap for tap in settings.taps if tap < self.frozen} | {self.frozen})
        self.encoder: Any = vit.requires_grad_(False)
        self.encoder.blocks = self.encoder.blocks[: max(settings.taps)]
        self.encoder.blocks[self.frozen :].requires_grad_(True)
        self.head = TokenHead(len(settings.taps) * vit.embed_dim, settings.width, settings.dropout)
        statistics: Any = vit.pretrained_cfg
        self.mean, self.std = (nn.Buffer(torch.tensor(statistics[name]).view(3, 1, 1)) for name in ("mean", "std"))

    def load_pretrained(self, weights: Path | None) -> None:
        load_pretrained(self.encoder, self.name, weights)

    def forward(self, images: Float[Tensor, "b 3 h w"], camera: Camera) -> list[Float[Tensor, "b h w"]]:
        return self.decode(self.encode(images), images, camera)

    @torch.no_grad()
    def encode(self, images: Float[Tensor, "b 3 h w"]) -> Features:
        vit, grid = self.encoder, self._grid(images)
        size = [count * side for count, side in zip(grid, vit.patch_embed.patch_size, strict=True)]
        if size != list(images.shape[2:]):
            images = F.interpolate(images, size, mode="bilinear")
        patches = vit.patch_embed.proj((images - self.mean) / self.std).flatten(2).mT
        placed = 0 if vit.no_embed_class else vit.num_prefix_tokens
        positions = resample_abs_pos_embed(vit.pos_embed, list(grid), vit.patch_embed.grid_size, placed)
        prefix = [token.expand(len(images), -1, -1) for token in (vit.cls_token, vit.reg_token) if token is not None]
        tokens = torch.cat([*prefix, patches], 1)
        tokens[:, -positions.shape[1] :] += positions
        tokens, kept = vit.norm_pre(tokens), []
        for number, block in enumerate(vit.blocks[: self.frozen], 1):
            tokens = block(tokens)
            if number in self.kept:
                kept.append(tokens.to(patches.dtype))
        return torch.stack(kept, 1)

    def decode(
        self, features: Features, images: Float[Tensor, "b 3 h w"], camera: Camera
    ) -> list[Float[Tensor, "b h w"]]:
        layers = dict(zip(self.kept, features.unbind(1), strict=True))
        for number, block in enumerate(self.encoder.blocks[self.frozen :], self.frozen + 1):
            layers[number] = block(layers[number - 1])
        tapped = torch.stack([layers[tap][:, self.encoder.num_prefix_tokens :] for tap in self.taps], 2)
        tokens = F.layer_norm(tapped, tapped.shape[-1:]).flatten(2).unflatten(1, self._grid(images))
        return [self.head(tokens.permute(0, 3, 1, 2), images, camera)]

    def _grid(self, images: Tensor) -> tuple[int, int]:
        rows, columns = self.encoder.patch_embed.patch_size
        return max(1, round(images.shape[2] / rows)), max(1, round(images.shape[3] / columns))
