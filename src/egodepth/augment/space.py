"""The policies that a search moves between, as vectors of small integers."""

import math
from collections.abc import Sequence
from pathlib import Path
from random import Random
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from egodepth.augment.loading import load_schedule
from egodepth.augment.ops import MAGNITUDES, MOVING, OP_SETS, OPS, op_name
from egodepth.augment.policy import THESIS_COUNTS, Counts, Policy, Slot
from egodepth.augment.schedule import Schedule
from egodepth.errors import UserError, unknown
from egodepth.settings import Settings

Shape = Literal["full", "magnitudes", "one-slot"]
Method = Literal["local", "thesis"]
RESAMPLE, LARGEST_STEP, TOP = 0.2, 3, 10
FIRST_TENTHS, FIRST_MAGNITUDES = 3, {1: (6,), 2: (2, 7)}
"""Of a local search, by the slots that an op has. Magnitude 5 would leave the enhancers with no effect."""
MOVED_SHARE, TENTHS_MOVED, MAGNITUDE_MOVED = 1 / 6, (-4, -3, -2, 2, 3, 4), 2


class Space(Settings):
    """The thesis's has two slots an op, each with a probability in tenths and a magnitude. Its table 4.6 has less."""

    ops: tuple[Annotated[str, AfterValidator(op_name)], ...] = Field(OP_SETS["thesis"], min_length=1)
    shape: Shape = "full"
    counts: Counts = THESIS_COUNTS
    method: Method = "thesis"
    """A history of format 1 names none, and relies on this default. A new search takes its settings' method."""

    @property
    def slots(self) -> tuple[str, ...]:
        return self.ops * (1 if self.shape == "one-slot" else 2)

    @property
    def highest(self) -> list[int]:
        """Of each number in a vector. The lowest is 0."""
        return ([MAGNITUDES[-1]] if self.shape == "magnitudes" else [10, MAGNITUDES[-1]]) * len(self.slots)

    @property
    def start(self) -> list[int]:
        """The thesis starts with nothing, and a local search with some of every op."""
        if self.method == "thesis":
            return [0] * len(self.highest)
        tenths = [] if self.shape == "magnitudes" else [FIRST_TENTHS]
        magnitudes = FIRST_MAGNITUDES[len(self.slots) // len(self.ops)]
        return [number for magnitude in magnitudes for _ in self.ops for number in (*tenths, magnitude)]

    def policy(self, vector: Sequence[int]) -> Policy:
        """In a local search, mirrors and zooms do not compete with the rest for a clip's few ops."""
        if self.shape == "magnitudes":
            pairs = zip(self.slots, vector, strict=True)
            slots = tuple(Slot(op=op, probability=1 / len(self.ops), magnitude=magnitude) for op, magnitude in pairs)
        else:
            slots = Policy.from_vector(vector, self.ops).shuffled
        free = tuple(slot for slot in slots if self.method == "local" and slot.op in MOVING)
        return Policy(in_order=free, shuffled=tuple(slot for slot in slots if slot not in free), counts=self.counts)

    def explore(self, vector: Sequence[int], random: Random) -> list[int]:
        return (self._move_all if self.method == "thesis" else self._move_a_few)(vector, random)

    def _move_a_few(self, vector: Sequence[int], random: Random) -> list[int]:
        """A round's score can judge a few changes at most. The rest would ride along until the policy was random."""
        width, moved = len(vector) // len(self.slots), list(vector)
        while moved == list(vector):
            for op in random.sample(self.ops, math.ceil(MOVED_SHARE * len(self.ops))):
                tenths = [random.choice(TENTHS_MOVED)] * (width - 1)
                for place in (place for place, name in enumerate(self.slots) if name == op):
                    steps = [*tenths, random.randint(-MAGNITUDE_MOVED, MAGNITUDE_MOVED)]
                    for index, step in enumerate(steps, width * place):
                        moved[index] = min(max(moved[index] + step, 0), self.highest[index])
        return moved

    def _move_all(self, vector: Sequence[int], random: Random) -> list[int]:
        """The thesis's Algorithm 2."""

        def moved(value: int, highest: int) -> int:
            if random.random() < RESAMPLE:
                return random.randint(0, highest)
            return min(max(value + random.choice((-1, 1)) * random.randint(0, LARGEST_STEP), 0), highest)

        return [moved(value, highest) for value, highest in zip(vector, self.highest, strict=True)]


def named_ops(text: str) -> tuple[str, ...]:
    """Ops and sets of ops, between commas; or `top:` and a schedule or an earlier search, for its ten likeliest."""
    if text.lower().startswith("top:"):
        source = Path(text[4:]).expanduser()
        return top_ops(load_schedule(source / "schedule.json" if source.is_dir() else source))
    known = {name.lower(): (name,) for name in OPS} | OP_SETS | {"all": OP_SETS["thesis"] + OP_SETS["real-weather"]}
    found: list[str] = []
    for name in text.replace(",", " ").split() or [text]:
        if name.lower() not in known:
            raise unknown("op or set of ops", name, [*OP_SETS, "all", *OPS])
        found += known[name.lower()]
    return tuple(dict.fromkeys(found))


def shares(policy: Policy) -> dict[str, float]:
    """Each op's part of the policy's summed probabilities, as in the thesis's figure 4.1."""
    totals: dict[str, float] = {}
    for slot in policy.in_order + policy.shuffled:
        totals[slot.op] = totals.get(slot.op, 0) + slot.probability
    whole = sum(totals.values()) or 1
    return {op: total / whole for op, total in totals.items()}


def mean_shares(schedule: Schedule) -> dict[str, float]:
    """Of the ops that are ever used, over training."""
    totals = {op: sum(each.epochs * shares(each.policy).get(op, 0) for each in schedule.segments) for op in OPS}
    return {op: total / schedule.epochs for op, total in totals.items() if total}


def top_ops(schedule: Schedule) -> tuple[str, ...]:
    """Those with the largest shares over training, in their usual order."""
    totals = mean_shares(schedule)
    if not (used := sorted(totals, key=lambda op: -totals[op])[:TOP]):
        raise UserError("The schedule after top: uses no op. Name another, or give the ops themselves.")
    return tuple(op for op in OPS if op in used)
