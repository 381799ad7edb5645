"""How often and how strongly each op is used, over training."""

from dataclasses import dataclass
from functools import reduce

import numpy as np

from egodepth.augment import Policy, Schedule


@dataclass(frozen=True)
class Use:
    probability: float
    """How many times a clip gets the op, on average."""
    magnitude: float
    """Its mean, when it does."""


@dataclass(frozen=True)
class Timeline:
    description: str
    shares: list[float]
    """Each segment's part of training."""
    ops: dict[str, list[Use | None]]
    """Each op that is ever used, in each segment."""


def uses(policy: Policy) -> dict[str, Use]:
    """A shuffled slot that fires is applied only if it is among the first few that do, so its own figure misleads."""
    chances = [(slot, slot.probability) for slot in policy.in_order]
    counts = np.arange(len(policy.counts))[:, None]
    for index, slot in enumerate(policy.shuffled):
        others = policy.shuffled[:index] + policy.shuffled[index + 1 :]
        rivals = reduce(np.convolve, ([1 - other.probability, other.probability] for other in others), np.ones(1))
        gets_a_turn = np.minimum(1, counts / np.arange(1, len(rivals) + 1))
        chances.append((slot, slot.probability * float(np.array(policy.counts) @ gets_a_turn @ rivals)))
    totals: dict[str, np.ndarray] = {}
    for slot, chance in chances:
        if chance > 0:
            totals[slot.op] = totals.get(slot.op, 0) + chance * np.array([1, np.mean(slot.magnitude)])
    return {op: Use(float(chance), float(weighted / chance)) for op, (chance, weighted) in totals.items()}


def timeline(schedule: Schedule) -> Timeline:
    used = [uses(segment.policy) for segment in schedule.segments]
    ops = dict.fromkeys(op for segment in used for op in segment)
    shares = [segment.epochs / schedule.epochs for segment in schedule.segments]
    return Timeline(schedule.description, shares, {op: [segment.get(op) for segment in used] for op in ops})
