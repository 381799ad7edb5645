"""From a study file and a command to the runs that it stands for. Whatever can be refused is refused here."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from egodepth.data.cache import key_of
from egodepth.data.footage import Footage
from egodepth.errors import UserError, unknown
from egodepth.evaluation.depth import has_scans
from egodepth.population.study.definition import Row, Study
from egodepth.population.study.digests import check_pledges, essence, identity
from egodepth.population.study.exam import Course
from egodepth.population.study.folder import StudyFolder, StudyRun
from egodepth.population.study.searches import Searches
from egodepth.progress import notice
from egodepth.report.study_results import Ledger, Results, Test
from egodepth.training.launch import plan
from egodepth.training.metres import check_metres
from egodepth.training.recipe import BUDGETS, Recipe
from egodepth.training.resolve import Tree, merge, validated
from egodepth.training.start import StartSettings

SEEDS, MOST_SEEDS = 3, 100
HELD_OUT = {"validation": {"share": 0.1, "gap": 6, "frames": 40}}
"""With no test footage, rows are told apart on these frames, so there are more than a single run holds out."""


@dataclass(frozen=True)
class Inputs:
    footages: Sequence[Footage]
    val: Sequence[Footage] = ()
    test: Sequence[Footage] = ()
    course: Course | None = None

    @property
    def tested(self) -> Sequence[Footage]:
        return self.test or self.val


@dataclass(frozen=True)
class Choices:
    """The study's own options."""

    seeds: int | None = None
    rows: Sequence[str] = ()
    reuse: Sequence[Path] = ()
    new_searches: bool = False


@dataclass(frozen=True)
class Job:
    row: Row
    seed: int
    draw: int
    run: StudyRun
    recipe: Recipe
    """The row's, with neither this job's seed nor its schedule yet."""
    tests: dict[Test, str]
    """Each with the name of its figures in the run's receipt."""
    chosen: bool

    @property
    def done(self) -> bool:
        receipt = self.run.finished()
        return receipt is not None and bool(receipt.collapse or set(self.tests.values()) <= receipt.scores.keys())


@dataclass(frozen=True)
class Plan:
    study: Study
    jobs: list[Job]
    """Seed by seed, so that an unfinished study already has pairs."""
    searches: Searches
    ledger: Ledger
    minutes: float | None
    """For the whole study."""
    reusable: list[StudyRun]


def plan_study(
    study: Study, given: Tree, choices: Choices, inputs: Inputs, folder: StudyFolder, before: Results | None
) -> Plan:
    ledger = before.ledger if before else Ledger()
    wishes = merge(ledger.wishes, json.loads(json.dumps(given, default=str)))
    if choices.new_searches and study.choosing(True) == study.choosing(False):
        raise UserError("No row of this study has both a schedule and a search. Leave out --new-searches.")
    study = study.choosing(new_searches := choices.new_searches or ledger.new_searches)
    _check_options(study, wishes)
    common = merge({} if inputs.tested else HELD_OUT, study.recipe, wishes)
    asked = common.pop("search", {})
    chosen, count = _chosen_rows(study, choices.rows), choices.seeds or (len(before.seeds) if before else SEEDS)
    if choices.seeds is not None and not 0 < choices.seeds <= MOST_SEEDS:
        raise UserError(f"--seeds can't be {choices.seeds}. Give 1 to {MOST_SEEDS}.")

    first = _recipe(study, study.rows[0], common, inputs, folder)
    budget = {name: value for name in BUDGETS if (value := getattr(first, name))}
    if minutes := first.minutes if common.get("minutes") else None:
        budget = {"minutes": minutes / count / sum(row.draws for row in chosen)}
    budget = ledger.budget or budget
    recipes = {row.name: _recipe(study, row, merge(common, budget), inputs, folder) for row in study.rows}
    tests = _tests(study, inputs, recipes)
    reused = [StudyFolder(path) for path in choices.reuse]
    searches = Searches.of(study, asked, common, inputs.footages, folder, reused)

    pledges = {
        "the footage": key_of(identity(inputs.footages), identity(inputs.val)),
        "the test footage": tests["clean"],
        "the budget": key_of([common.get(name) and float(common[name]) for name in BUDGETS]),
        "the first seed": str(first.seed),
        **({"the pose test": tests["pose"]} if "pose" in tests else {}),
        **{f"the search {name!r}": key_of(own) for name, own in searches.wishes.items()},
        **{f"the row {row.name!r}": _pledge(row, recipes[row.name]) for row in study.rows},
    }
    unbegun = {f"the search {name!r}" for name in searches.wishes if not folder.search(name).history.exists()}
    check_pledges({name: digest for name, digest in ledger.pledges.items() if name not in unbegun}, pledges, folder)
    jobs = [
        Job(
            row,
            seed,
            draw,
            folder.run(row.name, seed, draw),
            recipes[row.name],
            {test: name for test, name in tests.items() if test != "pose" or recipes[row.name].networks.pose},
            chosen=row in chosen and seed < first.seed + count,
        )
        for seed in range(first.seed, first.seed + max(count, len(before.seeds) if before else 0))
        for row in study.rows
        for draw in range(row.draws)
    ]
    if before:
        _check_searches_remain(jobs, searches)
    ledger = Ledger(
        wishes=wishes, new_searches=new_searches, budget=budget, pledges=ledger.pledges | pledges, paces=ledger.paces
    )
    return Plan(study, jobs, searches, ledger, minutes, [run for other in reused for run in other.runs()])


@contextmanager
def _naming(row: Row) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        raise UserError(f"In the row {row.name!r}: {error}") from error


def _recipe(study: Study, row: Row, common: Tree, inputs: Inputs, folder: StudyFolder) -> Recipe:
    validated(StartSettings, study.start, "start")
    with _naming(row):
        wishes, cpu = merge(common, row.wishes), torch.device("cpu")
        recipe = plan(wishes, inputs.footages, folder, cpu, False)
        if recipe.start and study.start:
            recipe = plan(merge({"start": study.start}, wishes), inputs.footages, folder, cpu, False)
        check_metres(recipe.metres, inputs.footages, recipe.prepare.faithful)
    return recipe


def _pledge(row: Row, recipe: Recipe) -> str:
    with _naming(row):
        source = row.search or row.schedule_from(recipe.schedule, 0, 0).model_dump_json(exclude={"description"})
        return key_of(essence(recipe), source, row.last_policy, row.draws)


def _check_searches_remain(jobs: Sequence[Job], searches: Searches) -> None:
    """A search that ran again would give the row's later seeds another schedule."""
    for job in jobs:
        if job.row.search and job.run.recipe.exists() and not (path := searches.schedule(job.row.search)).exists():
            raise UserError(f"{path} is gone, and {job.run.folder} followed it. Restore it, or delete that run too.")


def _leaves(tree: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    for name, value in tree.items():
        yield from _leaves(value, f"{prefix}{name}.") if isinstance(value, Mapping) else [prefix + name]


def _check_options(study: Study, wishes: Tree) -> None:
    """What a row sets is what the study is about, so it wins over the command; but never in silence."""
    for setting in _leaves(wishes):
        own = [row.name for row in study.rows if setting in _leaves(row.wishes)]
        if len(own) == len(study.rows):
            raise UserError(f"Every row of this study sets its own {setting}. Leave it out, or write your own study.")
        if own:
            notice(f"These rows keep their own {setting}: {', '.join(own)}.")


def _chosen_rows(study: Study, names: Sequence[str]) -> list[Row]:
    rows = {row.name.casefold(): row for row in study.rows}
    if strange := [name for name in names if name.casefold() not in rows]:
        raise unknown("row", strange[0], [row.name for row in study.rows])
    return [rows[name] for name in dict.fromkeys(map(str.casefold, names))] or list(study.rows)


def _tests(study: Study, inputs: Inputs, recipes: Mapping[str, Recipe]) -> dict[Test, str]:
    """Clean frames are always scored, since they show a collapse."""
    first = recipes[study.rows[0].name]
    held = first.validation.model_dump(exclude_defaults=True)
    measured = None if has_scans(inputs.tested) else [first.size, first.prepare.parallax, held]
    digest = key_of(identity(inputs.tested), measured)
    wanted: list[Test] = ["clean", *study.scores]
    tests: dict[Test, str] = {test: f"{test} {digest}" for test in wanted if test != "pose"}
    if not inputs.course:
        if "pose" in study.scores:
            notice("With no --pose-test, camera motion is not scored. It can be added later, with --resume.")
        return tests
    if not any(recipe.networks.pose for recipe in recipes.values()):
        raise UserError("No row has a pose network, so --pose-test could not tell them apart. Leave it out.")
    return {**tests, "pose": f"pose {identity([inputs.course.footage])}"}
