"""How much of the budget is spent."""

from dataclasses import dataclass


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

    def tick(self, seconds: float) -> None:
        self.step += 1
        self.seconds += seconds
