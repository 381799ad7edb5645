"""The policies that a search moves between, as vectors of small integers."""

from collections.abc import Sequence
from pathlib import Path
from random import Random
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from egodepth.augment.loading import load_schedule
from egodepth.augment.ops import MAGNITUDES, OP_SETS, OPS, op_name
from egodepth.augment.policy import THESIS_COUNTS, Counts, Policy, Slot
from egodepth.augment.schedule import Schedule
from egodepth.errors import UserError, unknown
from egodepth.settings import Settings

Shape = Literal["full", "magnitudes", "one-slot"]
RESAMPLE, LARGEST_STEP, TOP = 0.2, 3, 10


class Space(Settings):
    """The thesis's has two slots an op, each with a probability in tenths and a magnitude. Its table 4.6 has less."""

    ops: tuple[Annotated[str, AfterValidator(op_name)], ...] = Field(OP_SETS["thesis"], min_length=1)
    shape: Shape = "full"
    counts: Counts = THESIS_COUNTS

    @property
    def slots(self) -> tuple[str, ...]:
        return self.ops * (1 if self.shape == "one-slot" else 2)

    @property
    def highest(self) -> list[int]:
        """Of each number in a vector. The lowest is 0, where a search starts."""
        return ([MAGNITUDES[-1]] if self.shape == "magnitudes" else [10, MAGNITUDES[-1]]) * len(self.slots)

    def policy(self, vector: Sequence[int]) -> Policy:
        if self.shape != "magnitudes":
            return Policy.from_vector(vector, self.ops, self.counts)
        pairs = zip(self.slots, vector, strict=True)
        slots = tuple(Slot(op=op, probability=1 / len(self.ops), magnitude=magnitude) for op, magnitude in pairs)
        return Policy(shuffled=slots, counts=self.counts)

    def explore(self, vector: Sequence[int], random: Random) -> list[int]:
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
