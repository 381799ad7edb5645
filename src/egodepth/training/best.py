"""When a run is scored, and which of its checkpoints becomes its model."""

from dataclasses import dataclass, field

from egodepth.training.clock import Clock

SECONDS_APART, STEPS_APART, MOST_MARKS = 75, 300, 20
MARGIN = 0.05
"""An earlier checkpoint must score this much better than a later one. Less than that is the score's own noise."""


def marks_passed(clock: Clock) -> int:
    """Of the evenly spaced marks at which a run is scored. The last is at its end."""
    if clock.steps_allowed:
        return clock.step * min(max(1, clock.steps_allowed // STEPS_APART), MOST_MARKS) // clock.steps_allowed
    return int(clock.fraction * min(max(1, clock.seconds_allowed // SECONDS_APART), MOST_MARKS))


@dataclass
class Standings:
    """The figures at each mark so far. All have a "step", and all but a broken model's a "score": lower is better."""

    marks: list[dict[str, float]] = field(default_factory=list)
    passed: int = 0

    def best(self, marks: int | None = None) -> dict[str, float] | None:
        """The latest that is about as good as any, among the first so many."""
        scored = [figures for figures in self.marks[:marks] if "score" in figures]
        least = min((figures["score"] for figures in scored), default=0)
        return next((figures for figures in reversed(scored) if figures["score"] <= least * (1 + MARGIN)), None)

    @property
    def needed(self) -> set[int]:
        """The steps whose checkpoints stay: the best, and the best that the checkpoint before the last knows of."""
        return {int(figures["step"]) for figures in (self.best(), self.best(-1)) if figures}
