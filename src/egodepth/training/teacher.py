"""A trained model's depth as labels for another."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from egodepth.data.clips import Clips
from egodepth.devices import beside
from egodepth.model import load
from egodepth.prepare import Prepared
from egodepth.training.pictures import target_picture
from egodepth.training.scale import hint_lengths, spread_over

MEMORY = 2**29
"""Bytes of labels that are kept."""


class Teacher:
    """Fills the holes in the hints: sky, moving things, blank walls. Where geometry measured depth, that stands."""

    def __init__(self, path: Path, prepared: Prepared, device: torch.device) -> None:
        self.model, self.prepared = load(path, device), prepared
        width, height = prepared.size
        self.label = lru_cache(MEMORY // (2 * width * height))(self._predict)
        self.scale = self._one_scale()

    def fill(self, clips: Clips, indices: Sequence[int]) -> Clips:
        labels = beside(torch.stack([self.label(index) for index in indices]), clips.frames) * self.scale
        return replace(clips, hint=labels if clips.hint is None else torch.where(clips.hint > 0, clips.hint, labels))

    def _predict(self, index: int) -> Float[Tensor, "h w"]:
        return torch.from_numpy(1 / self.model.depth(*target_picture(self.prepared, index))).half()

    def _one_scale(self) -> float:
        """The one factor that takes the teacher's unit to the hints'."""
        indices = spread_over(self.prepared.hinted)
        return float(1 / np.nanmedian(hint_lengths(self.model, self.prepared, indices))) if indices else 1.0
