"""Which ops a clip gets, and applying them."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any, NamedTuple

import torch
from pydantic import AfterValidator, BeforeValidator, Field
from torch import Generator, Tensor

from egodepth.augment.batches import as_clips, join, split
from egodepth.augment.ops import MAGNITUDES, OP_SETS, OPS, op_name
from egodepth.augment.ops.base import integers
from egodepth.data.clips import Clips
from egodepth.errors import UserError
from egodepth.settings import Settings

THESIS_COUNTS = (0.2, 0.2, 0.5, 0.1)


def _check_magnitude(value: Any) -> Any:
    ends = list(value) if isinstance(value, list | tuple) else [value, value]
    if len(ends) != 2 or any(isinstance(end, bool) or end not in MAGNITUDES for end in ends) or ends[0] > ends[1]:
        raise UserError(f"Magnitude {value!r} is out of range. Give a whole number from 0 to 9, or [low, high].")
    return value


def _check_counts(counts: tuple[float, ...]) -> tuple[float, ...]:
    if min(counts, default=0) < 0 or not math.isclose(sum(counts), 1, abs_tol=1e-6):
        raise UserError(f"The counts {list(counts)} are the chances of 0, 1, 2... ops. Make them add up to 1.")
    return counts


Counts = Annotated[tuple[float, ...], AfterValidator(_check_counts)]


class Slot(Settings):
    op: Annotated[str, AfterValidator(op_name)]
    probability: float = Field(1, ge=0, le=1)
    magnitude: Annotated[int | tuple[int, int], BeforeValidator(_check_magnitude)] = 5
    """A pair is a range, both ends included, to draw from for each clip."""

    def fire(self, generator: Generator) -> Step:
        drawn = self.magnitude if isinstance(self.magnitude, int) else int(integers(generator, *self.magnitude))
        return Step(self.op, self.probability, drawn)


class Step(NamedTuple):
    """A slot that fired."""

    op: str
    probability: float
    magnitude: int


class Policy(Settings):
    """Call it on clips. With no slots, it changes nothing."""

    in_order: tuple[Slot, ...] = ()
    """First, each of these fires with its own probability."""
    shuffled: tuple[Slot, ...] = ()
    """Then the thesis's Algorithm 1: these are tried in a random order, until a drawn count of them has fired."""
    counts: Counts = THESIS_COUNTS
    """The chance that this count is 0, 1, 2 and so on."""

    @staticmethod
    def from_vector(
        vector: Sequence[int], ops: Sequence[str] = OP_SETS["thesis"], counts: Sequence[float] = THESIS_COUNTS
    ) -> Policy:
        """From the thesis's form: probability in tenths and magnitude for each op, once or several times over."""
        rounds, rest = divmod(len(vector), 2 * len(ops))
        if rest or any(tenths not in range(11) for tenths in vector[::2]):
            raise UserError(f"A policy needs a probability from 0 to 10 and a magnitude for each of {len(ops)} ops.")
        triples = zip(list(ops) * rounds, vector[::2], vector[1::2], strict=True)
        slots = tuple(Slot(op=op, probability=tenths / 10, magnitude=magnitude) for op, tenths, magnitude in triples)
        return Policy(shuffled=slots, counts=tuple(counts))

    @staticmethod
    def random(seed: int, ops: Sequence[str] = OP_SETS["thesis"]) -> Policy:
        """A point drawn uniformly from the thesis's search space."""
        generator = Generator().manual_seed(seed)
        columns = [integers(generator, 0, top, 2 * len(ops)) for top in (10, MAGNITUDES[-1])]
        return Policy.from_vector(torch.stack(columns, 1).flatten().tolist(), ops)

    def draw(self, generator: Generator) -> list[Step]:
        """The ops for one clip."""

        def firing(slots: Sequence[Slot]) -> list[Slot]:
            luck = torch.rand(len(slots), generator=generator).tolist()
            return [slot for slot, drawn in zip(slots, luck, strict=True) if drawn < slot.probability]

        count = int(torch.multinomial(torch.tensor(self.counts), 1, generator=generator))
        order = torch.randperm(len(self.shuffled), generator=generator).tolist()
        fired = firing(self.in_order) + firing([self.shuffled[index] for index in order])[:count]
        return [slot.fire(generator) for slot in fired]

    def trace(self, clips: Clips, generator: Generator) -> tuple[Clips, list[list[Step]]]:
        """The augmented clips, and the ops that each got."""
        plans = [self.draw(generator) for _ in range(len(clips))]
        if not any(plans):
            return clips, plans
        # A clip at a time: it stays in the processor's cache from op to op, and the batch is copied only once.
        before = split(clips)
        after = []
        for clip, steps in zip(before, plans, strict=True):
            for step in steps:
                clip = OPS[step.op](clip, step.magnitude, generator)
            after.append(clip)
        if all(new.frames is old.frames for new, old in zip(after, before, strict=True)):
            return replace(clips, views=torch.cat([clip.views for clip in after])), plans
        return join(after), plans

    def __call__(self, clips: Clips, generator: Generator) -> Clips:
        """The result's `views` have had every op. Its `frames` have only been moved, so the two line up."""
        return self.trace(clips, generator)[0]

    def images(self, images: Tensor, generator: Generator = torch.default_generator) -> tuple[Tensor, Tensor]:
        """The augmented images, and clean ones that line up with them, in the shape and type given.

        Takes an image (3, h, w), a batch (b, 3, h, w) or clips (b, n, 3, h, w), as uint8 or as floats in 0..1.
        """
        result = self(as_clips(images), generator)
        pair = result.views.reshape(images.shape), result.frames.reshape(images.shape)
        views, frames = ((each if images.is_floating_point() else (each * 255).round()).to(images) for each in pair)
        return views, frames
