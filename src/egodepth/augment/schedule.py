"""A policy for each stretch of training, and its file."""

import re
from bisect import bisect_right
from itertools import accumulate
from pathlib import Path
from typing import Literal

from pydantic import Field

from egodepth.augment.policy import Policy
from egodepth.errors import UserError
from egodepth.files import atomic
from egodepth.settings import Settings

VERSION = 1


class Segment(Settings):
    epochs: int = Field(1, gt=0)
    """Only its share of the schedule's total matters, so a schedule stretches to any budget."""
    policy: Policy


class Schedule(Settings):
    version: Literal[1] = 1
    description: str = ""
    segments: tuple[Segment, ...] = Field(min_length=1)

    @staticmethod
    def constant(policy: Policy) -> Schedule:
        return Schedule(segments=(Segment(policy=policy),))

    @property
    def epochs(self) -> int:
        return sum(segment.epochs for segment in self.segments)

    def at(self, fraction: float) -> Policy:
        """The policy once this fraction of training is spent. Past the end, it is the last."""
        starts = [end / self.epochs for end in accumulate(segment.epochs for segment in self.segments[:-1])]
        return self.segments[bisect_right(starts, fraction)].policy

    def at_epoch(self, epoch: int) -> Policy:
        """The policy in one of the schedule's own epochs, from 0. A lone policy holds in any epoch."""
        if epoch < 0 or (epoch >= self.epochs and len(self.segments) > 1):
            raise UserError(f"The schedule has no epoch {epoch}. Give one from 0 to {self.epochs - 1}.")
        return self.at(epoch / self.epochs)

    def save(self, path: str | Path) -> None:
        """As JSON, with a line for each slot."""
        innermost = r'\{\n\s*"op":[^{}]*\}|\[\n[-+\d\s.,e]*\]'
        text = re.sub(innermost, lambda match: re.sub(r"\n\s*", " ", match[0]), self.model_dump_json(indent=2))
        with atomic(Path(path)) as scratch:
            scratch.write_text(text + "\n", encoding="utf-8")
