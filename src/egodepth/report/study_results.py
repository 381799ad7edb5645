"""A study's stored results. Its tables and its page are made from this file alone."""

import json
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, ValidationError, model_validator

from egodepth.errors import UserError
from egodepth.evaluation.metrics import METRICS
from egodepth.files import atomic, check_version, read_settings
from egodepth.settings import Settings
from egodepth.training.judge import Reference

FILE_NAME = "study.json"
FORMAT = 1
POSE_METRICS = ("snippet_ate_mean", "snippet_ate_std", "ate_rmse")

Test = Literal["clean", "single", "double", "corruptions", "pose"]
Figures = dict[str, Annotated[float, Field(ge=0, le=1e12)]]


def metrics_of(test: Test) -> tuple[str, ...]:
    """The first is the one that rows are compared by. Lower is better in it."""
    return POSE_METRICS if test == "pose" else METRICS


class Stored(Settings):
    def save(self, path: Path) -> None:
        with atomic(path) as scratch:
            scratch.write_text(json.dumps({"format_version": FORMAT, **self.model_dump(mode="json")}))

    @classmethod
    def read(cls, path: Path) -> Self:
        tree = read_settings(path, "JSON", json.loads)
        check_version(path, tree.pop("format_version", None), FORMAT)
        try:
            return cls.model_validate(tree)
        except ValidationError as error:
            raise UserError(f"{path} is damaged. Copy it again, or start again with --overwrite.") from error


class Heading(Settings):
    name: str
    draws: PositiveInt = 1
    """Runs for each seed, whose mean is the row's figure."""
    paper: dict[Test, Figures] = Field(default_factory=dict)


class Trial(Settings):
    """One finished run."""

    row: str
    seed: NonNegativeInt
    draw: NonNegativeInt = 0
    folder: str
    collapse: str | None = None
    scores: dict[Test, Figures] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _has_every_metric(self) -> Self:
        if any(set(metrics_of(test)) - figures.keys() for test, figures in self.scores.items()):
            raise ValueError("a metric is missing")
        return self


class Pace(Settings):
    """Seconds that one run takes, on its share of the machines."""

    step: PositiveFloat
    scoring: PositiveFloat


class Ledger(Settings):
    """What a resumed study takes over."""

    wishes: dict[str, Any] = Field(default_factory=dict)
    new_searches: bool = False
    budget: dict[str, float] = Field(default_factory=dict)
    """Of one run, before it became steps. Presets fit themselves to it."""
    pledges: dict[str, str] = Field(default_factory=dict)
    """A digest of each thing that must stay as it was, by its description."""
    paces: dict[str, Pace] = Field(default_factory=dict)


class Results(Stored):
    name: str
    description: str = ""
    source: str = ""
    """Where the paper's figures are from."""
    rows: list[Heading] = Field(min_length=1)
    tests: list[Test] = Field(min_length=1)
    seeds: list[NonNegativeInt] = Field(min_length=1)
    steps: PositiveInt
    clips: PositiveInt
    reference: Reference
    frames: PositiveInt
    constant: float
    """The AbsRel of one depth for every pixel."""
    notes: list[str] = Field(default_factory=list)
    trials: list[Trial] = Field(default_factory=list)
    ledger: Ledger = Ledger()

    @property
    def planned(self) -> int:
        return len(self.seeds) * sum(row.draws for row in self.rows)
