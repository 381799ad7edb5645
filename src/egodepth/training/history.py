"""A search's settings, and every round of every member. Its file is all that a search needs to resume or be shown."""

import json
from collections.abc import Iterable
from itertools import groupby
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BaseModel, Field, NonNegativeFloat, NonNegativeInt, PositiveInt, ValidationError, model_validator

from egodepth.augment import Schedule, Segment
from egodepth.augment.policy import THESIS_COUNTS, Counts
from egodepth.augment.space import Method, Shape, Space
from egodepth.errors import UserError
from egodepth.files import atomic, check_version, read_text
from egodepth.settings import Settings
from egodepth.training.judge import Reference

FILE_NAME = "history.json"
FORMAT = 2
START = "start"
ROUND_SHARE = 4
"""A round's length over the first's, which is short because every member has the same policy in it."""

Name = Annotated[str, Field(pattern=rf"^({START}|[0-9]+-[0-9]+-[0-9a-f]+)$")]


class SearchSettings(Settings):
    population: int = Field(8, ge=2, le=256)
    rounds: int | None = Field(None, ge=2, le=200)
    """By default, as many as the budget suits."""
    quantile: float = Field(0.5, gt=0, le=0.5)
    """The share of the members that is replaced after a round, and the share that they copy from."""
    synchronous: bool = True
    clips: PositiveInt = 5000
    """The most that members train on."""
    method: Method = "local"
    ops: str = "thesis"
    space: Shape = "full"
    counts: Counts = THESIS_COUNTS


class Lap(Settings):
    """One round of one member."""

    name: Name
    member: NonNegativeInt
    round: PositiveInt
    parent: Name
    """The lap whose weights it began with: the member's own last, or a donor's."""
    weights: Name
    """The lap whose weights it ended with: itself, unless it failed."""
    policy: tuple[int, ...]
    scores: dict[str, float] = Field(default_factory=dict)
    failure: str | None = None
    training_seconds: NonNegativeFloat = 0
    scoring_seconds: NonNegativeFloat = 0

    @property
    def score(self) -> float | None:
        return self.scores.get("score")


class History(BaseModel, extra="forbid"):
    settings: SearchSettings
    space: Space
    reference: Reference
    footage: dict[str, Any]
    rounds: int = Field(ge=2, le=200)
    steps: list[PositiveInt]
    """Of each round. On a budget of time, a round's are settled just before it."""
    seconds: NonNegativeFloat = 0
    """Spent so far, preparation included."""
    laps: list[Lap] = []

    @model_validator(mode="after")
    def _laps_fit(self) -> Self:
        known = {START}
        for lap in self.laps:
            if lap.name in known or lap.parent not in known or lap.round > len(self.steps):
                raise ValueError(f"the lap {lap.name} is out of place")
            if len(lap.policy) != len(self.space.highest) or (lap.score is None) != bool(lap.failure):
                raise ValueError(f"the lap {lap.name} is not whole")
            known.add(lap.name)
        return self

    def span(self, round: int) -> tuple[float, float]:
        """The fractions of training between which a round lies."""
        whole = 1 + ROUND_SHARE * (self.rounds - 1)
        return max(0, 1 + ROUND_SHARE * (round - 2)) / whole, (1 + ROUND_SHARE * (round - 1)) / whole

    def named(self, name: str) -> Lap:
        return next(lap for lap in self.laps if lap.name == name)

    def latest(self, round: int | None = None) -> dict[int, Lap]:
        """Each member's last lap, or its last in one round."""
        return {lap.member: lap for lap in self.laps if round in (None, lap.round)}

    @property
    def whole_rounds(self) -> int:
        """How many rounds every member has behind it."""
        latest = self.latest()
        return min(lap.round for lap in latest.values()) if len(latest) == self.settings.population else 0

    @property
    def winner(self) -> Lap | None:
        """The best of the latest round that has a score."""
        scored = [lap for lap in self.laps if lap.score is not None]
        return min(scored, key=lambda lap: (-lap.round, lap.score, lap.member), default=None)

    def ancestry(self, lap: Lap) -> list[Lap]:
        """The laps that made this one's weights, from the first to itself."""
        by_name, line = {each.name: each for each in self.laps}, [lap]
        while line[-1].parent != START:
            line.append(by_name[line[-1].parent])
        return [each for each in reversed(line) if not each.failure]

    def schedule(self, lap: Lap) -> Schedule:
        def epochs(laps: Iterable[Lap]) -> int:
            return sum(1 if each.round == 1 else ROUND_SHARE for each in laps)

        runs = groupby(self.ancestry(lap), lambda each: each.policy)
        return Schedule(
            description=f"Learned by a search with {self.settings.population} members and {self.rounds} rounds.",
            segments=tuple(Segment(epochs=epochs(laps), policy=self.space.policy(vector)) for vector, laps in runs),
        )

    def save(self, folder: Path) -> None:
        with atomic(folder / FILE_NAME) as scratch:
            scratch.write_text(json.dumps({"format_version": FORMAT, **self.model_dump(mode="json")}))


def read_history(folder: Path) -> History:
    path = folder / FILE_NAME
    try:
        tree = dict(json.loads(read_text(path)))
        check_version(path, version := tree.pop("format_version", None), FORMAT)
        if float(version) == 1:
            tree["settings"] = {**tree.get("settings", {}), "method": "thesis"}
        return History.model_validate(tree)
    except (ValidationError, ValueError, TypeError, RecursionError) as error:
        raise UserError(f"{path} is damaged. Copy it again, or start again with --overwrite.") from error
