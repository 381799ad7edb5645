"""What a report knows of a run: its files, any of which may be missing."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from egodepth.augment import Schedule, load_schedule
from egodepth.errors import UserError
from egodepth.model.file import FILE_NAME
from egodepth.training.exhibits import Exhibits, read_exhibits
from egodepth.training.history import FILE_NAME as HISTORY
from egodepth.training.log_entries import Entry, read_log
from egodepth.training.recipe import Recipe
from egodepth.training.resolve import validate
from egodepth.training.run import Run, read_recipe


@dataclass(frozen=True)
class Record:
    name: str
    run: Run | None
    """None for a model file that is on its own."""
    model: Path | None
    recipe: Recipe | None = None
    schedule: Schedule | None = None
    exhibits: Exhibits | None = None
    log: Sequence[Entry] = ()

    @property
    def progress(self) -> list[Entry]:
        """The entries of the training steps, without those of validation."""
        return [entry for entry in self.log if "fraction" in entry]

    def last(self, name: str) -> float | None:
        return next((entry[name] for entry in reversed(self.log) if name in entry), None)


def read_records(paths: Sequence[Path]) -> list[Record]:
    """A record for each run folder or model file. A folder that is no run stands for the runs in it."""
    places = {place.resolve(): place.absolute() for path in paths for place in _runs_at(path)}
    if not places:
        raise UserError("There is no run to report on. Give a folder that `egodepth train` wrote.")
    return [_read(name, place) for name, place in zip(_short_names(list(places)), places.values(), strict=True)]


def _is_run(folder: Path) -> bool:
    return Run(folder).model.is_file() or Run(folder).recipe.is_file()


def _runs_at(path: Path) -> list[Path]:
    if path.is_file():
        return [path.parent if path.name == FILE_NAME else path]
    if not path.is_dir():
        raise UserError(f"There is no run at {path}. Give a folder that `egodepth train` wrote.")
    if found := [path] if _is_run(path) else sorted(filter(_is_run, path.iterdir())):
        return found
    raise UserError(f"{path} holds no run. Give a folder that `egodepth train` wrote; pictures go after --on.")


def _short_names(places: Sequence[Path]) -> list[str]:
    """Each one's last part, with as many of its parents as tell it from the others."""
    names = [place.name for place in places]
    for parts in range(2, max(len(place.parts) for place in places) + 1):
        counts = Counter(names)
        longer = [Path(*place.parts[-parts:]).as_posix() for place in places]
        names = [long if counts[name] > 1 else name for name, long in zip(names, longer, strict=True)]
    return names


def _read(name: str, place: Path) -> Record:
    if place.is_file():
        return Record(name, None, place)
    run = Run(place)
    if (place / HISTORY).is_file() and run.model.is_file():
        return Record(name, run, run.model, schedule=load_schedule(run.schedule))
    return Record(
        name,
        run,
        run.model if run.model.exists() else None,
        _recipe(run.recipe) if run.recipe.exists() else None,
        load_schedule(run.schedule) if run.schedule.exists() else None,
        read_exhibits(run.exhibits) if run.exhibits.exists() else None,
        read_log(run.log) if run.log.exists() else (),
    )


def _recipe(path: Path) -> Recipe:
    settings = read_recipe(path)
    try:
        return validate(settings)
    except UserError as error:
        raise UserError(f"{path} is not a run's recipe. {error}") from error
