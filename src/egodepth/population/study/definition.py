"""The study file: rows, the searches that they depend on, and the scores to take."""

import re
from collections import Counter
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, NonNegativeFloat, model_validator

from egodepth.augment import Policy, Schedule, load_schedule, schedule_names
from egodepth.errors import UserError, unknown
from egodepth.files import check_version
from egodepth.report.study_results import Heading, Test, metrics_of
from egodepth.settings import Settings
from egodepth.training.recipe import BUDGETS
from egodepth.training.resolve import Tree, read_config, validated

FORMAT = 1
BUILT_IN = {path.stem: path for path in sorted((Path(__file__).parent / "built_in").glob("*.toml"))}
MOST_DRAWS = 100


def _tidy(name: str) -> str:
    if not (name := " ".join(name.split())).isprintable() or not 0 < len(name) <= 80:
        raise ValueError("a name has 1 to 80 printable characters")
    return name


Name = Annotated[str, AfterValidator(_tidy)]


class Row(Settings):
    name: Name
    recipe: dict[str, Any] = Field(default_factory=dict)
    schedule: str | None = None
    policy: Policy | None = None
    search: Name | None = None
    """With `schedule` too, the search runs only if new ones are asked for."""
    last_policy: bool = False
    """Whether the schedule's last policy holds throughout."""
    draws: int = Field(1, ge=1, le=MOST_DRAWS)
    """How many random policies each seed has."""
    paper: dict[Test, tuple[NonNegativeFloat, ...]] = Field(default_factory=dict)
    """For each test, as many of its metrics as the paper gives, in their order."""

    @model_validator(mode="after")
    def _parts_fit(self) -> Self:
        if shared := [name for name in (*BUDGETS, "seed") if name in self.recipe]:
            raise ValueError(f"all rows have the same {shared[0]}, so move it to the study's [recipe]")
        if "schedule" in self.recipe:
            raise ValueError("write a row's schedule beside its name, not in its recipe")
        if self.policy and (self.schedule or self.search):
            raise ValueError("a row with a policy can have no schedule or search")
        if self.draws > 1 and (self.search or (self.schedule or "").lower() != "random"):
            raise ValueError('draws needs schedule = "random"')
        for test, figures in self.paper.items():
            if len(figures) > len(metrics_of(test)) or max(figures, default=0) > 1e6:
                raise ValueError(f"paper.{test} takes at most {', '.join(metrics_of(test))}, each under a million")
        return self

    @property
    def heading(self) -> Heading:
        paper = {test: dict(zip(metrics_of(test), each, strict=False)) for test, each in self.paper.items()}
        return Heading(name=self.name, draws=self.draws, paper=paper)

    @property
    def wishes(self) -> Tree:
        """All that the row sets for itself."""
        own = self.schedule or self.policy or self.search
        return self.recipe | ({"schedule": self.schedule or "none"} if own else {})

    def schedule_from(self, source: str, seed: int, draw: int) -> Schedule:
        """A random policy is drawn anew for each seed, so that the interval covers the luck of the draw too."""
        schedule = Schedule.constant(self.policy) if self.policy else load_schedule(source, MOST_DRAWS * seed + draw)
        return Schedule.constant(schedule.at(1)) if self.last_policy else schedule


class Study(Settings):
    description: str = ""
    source: str = ""
    scores: tuple[Test, ...] = ("clean",)
    recipe: dict[str, Any] = Field(default_factory=dict)
    start: dict[str, Any] = Field(default_factory=dict)
    """The stable start's settings, for those rows that have one."""
    searches: dict[Name, dict[str, Any]] = Field(default_factory=dict)
    rows: tuple[Row, ...] = Field((), max_length=200)

    @model_validator(mode="after")
    def _names_fit(self) -> Self:
        if len(self.rows) < 2:
            raise UserError("A study compares rows. Give it at least two [[rows]].")
        uses = Counter(row.name.casefold() for row in self.rows)
        if twice := [row.name for row in self.rows if uses[row.name.casefold()] > 1]:
            raise UserError(f"Two rows are named {twice[0]!r}. Give each its own name.")
        for row in self.rows:
            if row.search and row.search not in self.searches:
                if not self.searches:
                    raise UserError(
                        f"The row {row.name!r} names a search, and there is none. Add it as [searches.NAME]."
                    )
                raise unknown("search", row.search, self.searches)
        for place, name in enumerate(self.searches):
            if self.parent(name) in list(self.searches)[place:]:
                raise UserError(f"The search {name!r} takes its ops from one that is not before it. Reorder them.")
        return self

    def parent(self, search: str) -> str | None:
        """The search of this study whose likeliest ops another one uses."""
        found = re.fullmatch(r"top:\s*(.*)", str(self.searches[search].get("ops")), re.IGNORECASE)
        return found[1] if found and found[1] in self.searches else None

    def choosing(self, new_searches: bool) -> Study:
        """With one source for each row that has both a published schedule and a search."""
        spare = {"schedule" if new_searches else "search": None}
        rows = tuple(row.model_copy(update=spare) if row.schedule and row.search else row for row in self.rows)
        return self.model_copy(update={"rows": rows})


def read_study(name_or_path: str) -> tuple[str, Study]:
    """A built-in study or a file, and its name."""
    path = BUILT_IN.get(name_or_path.lower(), Path(name_or_path))
    if not path.is_file() and not path.suffix and len(path.parts) == 1:
        raise unknown("study", name_or_path, BUILT_IN)
    tree = read_config(path)
    check_version(path, tree.pop("format_version", FORMAT), FORMAT)
    try:
        study = validated(Study, tree)
    except UserError as error:
        cause = re.sub(r"\brows\.(\d+)", lambda row: f"rows.{int(row[1]) + 1}", str(error))
        raise UserError(f"{path}: {cause.replace('These recipe settings', 'These settings')}") from error
    rows = tuple(_beside(row, path.parent) for row in study.rows)
    return path.stem, study.model_copy(update={"rows": rows})


def _beside(row: Row, folder: Path) -> Row:
    """A schedule file's path starts at the study file."""
    source = Path(row.schedule or "")
    if not row.schedule or row.schedule.lower() in schedule_names() or not (source.suffix or len(source.parts) > 1):
        return row
    return row.model_copy(update={"schedule": str(folder / source)})
