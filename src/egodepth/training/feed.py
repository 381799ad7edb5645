"""Batches for the trainer. Each is a function of the seed and its number, so a resumed run sees the same ones."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any

import numpy as np
import torch

from egodepth.augment import Schedule
from egodepth.augment.batches import join, split
from egodepth.data.clips import Clips
from egodepth.errors import UserError
from egodepth.networks.vit import Features
from egodepth.training.material import Material
from egodepth.training.recipe import Recipe
from egodepth.training.teacher import Teacher
from egodepth.training.team import Team


class Draw(IntEnum):
    """Each use of chance has a stream of its own."""

    WEIGHTS, ORDER, AUGMENTATION, BANK, STEP, SUBSET = range(6)


def seed_for(seed: int, draw: Draw, number: int = 0) -> int:
    return int(np.random.SeedSequence([seed, draw, number]).generate_state(1)[0])


def generator_for(seed: int, draw: Draw, number: int) -> torch.Generator:
    return torch.Generator().manual_seed(seed_for(seed, draw, number))


@dataclass(frozen=True)
class Batch:
    clips: Clips
    features: Features | None = None
    """A frozen encoder's output for the target views, where it is already known."""
    clean_features: Features | None = None


class Feed:
    """Goes through the clips in a new order each epoch, and augments them under the schedule."""

    def __init__(
        self, recipe: Recipe, material: Material, schedule: Schedule, device: torch.device, team: Team
    ) -> None:
        prepared = material.prepared
        self.recipe, self.prepared, self.schedule, self.device = recipe, prepared, schedule, device
        self.team = team
        self.teacher = Teacher(recipe.teacher, prepared, device) if recipe.teacher else None
        self.frames = recipe.networks.frames if recipe.networks.pose or recipe.losses.warps else 1
        # A clip without hints has doubtful poses too.
        guided = recipe.losses.hint or recipe.losses.pose_hint or not recipe.networks.pose
        self.usable = np.flatnonzero(material.training & prepared.hinted if guided else material.training)
        if not len(self.usable):
            raise UserError(
                "No depth could be measured in this footage: the camera's motion can't be told from what it sees. "
                "Train on sharp footage from a travelling camera in clear weather, and check --camera or --fov."
            )
        self._epoch, self._order = -1, self.usable

    def running(self, step: int, fraction: float) -> AbstractContextManager[None]:
        """Batches are drawn inside this, from this step on."""
        return nullcontext()

    def batch(self, step: int, fraction: float) -> Batch:
        """This process's part of it."""
        count = self.recipe.batch
        return Batch(self.clips(range(step * count, (step + 1) * count)[self.team.part(count)], fraction))

    def clips(self, places: range, fraction: float) -> Clips:
        """The clips at these places in the endless order. Each is the same whichever others it comes with."""
        indices = [self._index(place) for place in places]
        clips = self.prepared.clips(indices, self.device, frames=self.frames)
        if self.teacher:
            clips = self.teacher.fill(clips, indices)
        if self.frames > 1 and not self.recipe.sees_every_frame:
            clips = replace(clips, views=clips.target[:, None])
        generators = (generator_for(self.recipe.seed, Draw.AUGMENTATION, place) for place in places)
        return join(list(map(self.schedule.at(fraction), split(clips), generators, strict=True)))

    def state_dict(self) -> dict[str, Any]:
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        pass

    def _index(self, place: int) -> int:
        epoch, offset = divmod(place, len(self.usable))
        if epoch != self._epoch:
            shuffler = np.random.default_rng(seed_for(self.recipe.seed, Draw.ORDER, epoch))
            self._epoch, self._order = epoch, shuffler.permutation(self.usable)
        return int(self._order[offset])
