"""The searches that a study's rows depend on: run in its folder, or taken from another."""

import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from egodepth.augment import load_schedule
from egodepth.augment.space import named_ops
from egodepth.data.footage import Footage
from egodepth.errors import UserError
from egodepth.population.folder import SearchFolder
from egodepth.population.search import Plan, plan_search, run_search
from egodepth.population.study.definition import Study
from egodepth.population.study.folder import StudyFolder
from egodepth.progress import notice
from egodepth.report.search import write_search_page
from egodepth.training.history import SearchSettings, read_history
from egodepth.training.resolve import Tree, merge


@dataclass(frozen=True)
class Searches:
    study: Study
    wishes: dict[str, Tree]
    """As `egodepth search` takes them, for each search that a row depends on."""
    footages: Sequence[Footage]
    folder: StudyFolder
    others: list[SearchFolder]
    """Finished ones, to reuse."""

    @staticmethod
    def of(
        study: Study,
        asked: Any,
        common: Tree,
        footages: Sequence[Footage],
        folder: StudyFolder,
        reused: list[StudyFolder],
    ) -> Searches:
        """`asked` are the command's `search.*`: a search's own settings, and its members' recipe settings."""
        names = _with_parents(study, (row.search for row in study.rows))
        if not isinstance(asked, Mapping) or (asked and not names):
            raise UserError("search.* sets a study's searches, as in search.minutes=5. Here it would set nothing.")
        prepare = common.get("prepare", {})
        shared = {"seed": common.get("seed", 0)} | ({"prepare": {"mask": prepare["mask"]}} if "mask" in prepare else {})
        wishes = {}
        for name in names:
            tree = merge(shared, study.searches[name], asked)
            own = {key: tree.pop(key) for key in sorted(tree.keys() & SearchSettings.model_fields.keys())}
            wishes[name] = dict(sorted(tree.items())) | {"search": own}
        if clash := [key for key in asked if len({str(study.searches[name].get(key)) for name in names}) > 1]:
            raise UserError(f"This study's searches differ in their {clash[0]}. Leave out search.{clash[0]}.")
        others = [each for other in reused for each in _finished_in(other)]
        searches = Searches(study, wishes, footages, folder, others)
        spaces = [searches.plan(name, draft=True).space for name in names]
        for path in (other.folder for other in reused if not other.results.is_file()):
            if read_history(path).space not in spaces and not any(map(study.parent, names)):
                raise UserError(
                    f"No search of this study has the ops, space and method of {path}. Leave out --reuse {path}."
                )
        return searches

    def schedule(self, name: str) -> Path:
        return self.folder.search(name).schedule

    def pending(self, names: Iterable[str | None]) -> list[str]:
        """In the order to run them."""
        wanted = [name for name in names if name and not self.schedule(name).exists()]
        return [name for name in _with_parents(self.study, wanted) if not self.schedule(name).exists()]

    def plan(self, name: str, draft: bool) -> Plan:
        """A draft knows nothing of the folder, so it takes the usual ops for those that another search will name."""
        wishes = self.wishes[name]
        if parent := self.study.parent(name):
            ops = "thesis" if draft else ",".join(named_ops(f"top:{self.schedule(parent)}"))
            wishes = merge(wishes, {"search": {"ops": ops}})
        try:
            return plan_search(wishes, self.footages, self.folder.search(name), not draft, None)
        except UserError as error:
            raise UserError(f"In the search {name!r}, which --set search.KEY=VALUE alters: {error}") from error

    def twin(self, name: str) -> SearchFolder | None:
        """A finished search over the same space."""
        if not self.others or ((parent := self.study.parent(name)) and not self.schedule(parent).exists()):
            return None
        space = self.plan(name, draft=not parent).space
        return next((other for other in self.others if read_history(other.folder).space == space), None)

    def settle(self, name: str, val: Sequence[Footage], device: str | None) -> None:
        """Leaves its schedule in the folder. Unless it has a twin, Ray must be connected."""
        folder = self.folder.search(name)
        with folder.claimed():
            if other := self.twin(name):
                notice(f"The search {name!r} is taken from {other.folder}.")
                read_history(other.folder).save(folder.folder)
                load_schedule(other.schedule).save(folder.schedule)
                return
            notice(f"Running the search {name!r}.")
            planned = self.plan(name, draft=False)
            run_search(planned, self.footages, val, folder, nullcontext, device, time.monotonic())
            if planned.recipe.report:
                write_search_page(folder.folder, folder.report)

    def notes(self) -> list[str]:
        histories = {
            name: read_history(self.folder.search(name).folder) for name in self.wishes if not self.pending([name])
        }
        return [
            f"All seeds share the search {name!r}: {history.settings.population} members, {history.rounds} rounds, "
            f"{sum(history.steps)} steps a member."
            for name, history in histories.items()
        ]


def _with_parents(study: Study, names: Iterable[str | None]) -> list[str]:
    wanted = set(names)
    for name in reversed(study.searches):
        if name in wanted:
            wanted.add(study.parent(name))
    return [name for name in study.searches if name in wanted]


def _finished_in(other: StudyFolder) -> list[SearchFolder]:
    if other.results.is_file():
        return [each for each in other.searches() if each.schedule.is_file()]
    search = SearchFolder(other.folder)
    if not (search.history.is_file() and search.schedule.is_file()):
        raise UserError(f"{other.folder} holds no study and no finished search. Give --reuse the folder of one.")
    return [search]
