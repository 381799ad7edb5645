"""How much of the budget is spent, and how fast."""

from dataclasses import dataclass

WARM_STEPS = 2
"""The first steps of a kind compile and allocate."""


@dataclass
class Clock:
    """Counts learning against a number of steps, or else of seconds."""

    steps_allowed: int | None = None
    seconds_allowed: float = 0
    step: int = 0
    seconds: float = 0

    @property
    def fraction(self) -> float:
        if self.steps_allowed:
            return self.step / self.steps_allowed
        return min(1, self.seconds / self.seconds_allowed)

    @property
    def done(self) -> bool:
        return self.fraction >= 1

    def tick(self, seconds: float) -> None:
        self.step += 1
        self.seconds += seconds


@dataclass
class Speedometer:
    """Steps a second in the steady state. It starts afresh when the kind of step changes, as after a stable start."""

    kind: object = None
    steps: int = 0
    seconds: float = 0

    def add(self, seconds: float, kind: object) -> float:
        if kind != self.kind:
            self.kind, self.steps, self.seconds = kind, 0, 0
        self.steps += 1
        if self.steps <= WARM_STEPS:
            return 1 / seconds
        self.seconds += seconds
        return (self.steps - WARM_STEPS) / self.seconds
