"""The run folder: what is in it, and who may write it."""

import errno
import json
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from egodepth.errors import UserError
from egodepth.files import atomic, check_version
from egodepth.training.checkpoint import checkpoint_paths
from egodepth.training.recipe import Recipe
from egodepth.training.resolve import read_config

RECIPE_FORMAT = 1
NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@dataclass(frozen=True)
class Run:
    folder: Path

    @property
    def recipe(self) -> Path:
        return self.folder / "recipe.json"

    @property
    def schedule(self) -> Path:
        return self.folder / "schedule.json"

    @property
    def log(self) -> Path:
        return self.folder / "log.jsonl"

    @property
    def model(self) -> Path:
        return self.folder / "model.safetensors"

    @property
    def exhibits(self) -> Path:
        return self.folder / "exhibits.safetensors"

    @property
    def report(self) -> Path:
        return self.folder / "report.html"

    @property
    def checkpoints(self) -> Path:
        return self.folder / "checkpoints"

    def preview(self, step: int) -> Path:
        return self.folder / "previews" / f"step-{step:09d}.jpg"

    def contents(self) -> list[Path]:
        """The files here that a run writes. Any others are the user's.

        None needs one that is listed before it, so a folder that is killed while being cleared is an earlier state.
        """
        previews = (self.folder / "previews").glob("step-" + "[0-9]" * 9 + ".jpg")
        files = [self.report, *previews, self.model, *checkpoint_paths(self.checkpoints)]
        return [path for path in (*files, self.exhibits, self.log, self.schedule, self.recipe) if path.exists()]

    def check_free(self) -> None:
        if self.contents():
            raise UserError(
                f"{self.folder} already holds a run ({self.contents()[-1].name}). "
                "Choose another folder, continue it with --resume, or replace it with --overwrite."
            )

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Keeps other commands from writing this run."""
        if self.folder.exists() and not self.folder.is_dir():
            raise UserError(f"{self.folder} is a file. Name a folder for the run.")
        made = not self.folder.exists()
        self.folder.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.folder / ".lock").acquire(timeout=0)
        except Timeout as error:
            raise UserError(
                f"Another command is writing {self.folder}. Wait for it, or choose another folder."
            ) from error
        try:
            with lock:
                for folder in (self.folder, self.checkpoints, self.folder / "previews"):
                    for leftover in folder.glob(".partial-[0-9]*-*"):
                        (shutil.rmtree if leftover.is_dir() else Path.unlink)(leftover)
                yield
        except OSError as error:
            if error.errno not in NO_ROOM:
                raise
            raise UserError(
                f"Can't write {self.folder}: {error.strerror}. Free some disk space, then use --resume."
            ) from error
        finally:
            if made and {path.name for path in self.folder.iterdir()} <= {".lock"}:
                shutil.rmtree(self.folder)

    def start(self, recipe: Recipe) -> None:
        """Clears any earlier run, and records the new one's recipe."""
        for path in self.contents():
            path.unlink()
        with atomic(self.recipe) as scratch:
            scratch.write_text(
                json.dumps({"format_version": RECIPE_FORMAT, **recipe.model_dump(mode="json")}, indent=2)
            )

    def record(self, entry: Mapping[str, Any]) -> None:
        with self.log.open("a") as log:
            print(json.dumps(entry, allow_nan=False), file=log)

    def rewind_log(self, size: int) -> None:
        """Drops what was logged after the checkpoint that a run resumes from."""
        with self.log.open("ab") as log:
            log.truncate(min(size, log.tell()))


def read_recipe(path: Path) -> dict[str, Any]:
    """The settings in a config file, which may be a run's own recipe.json."""
    settings = read_config(path)
    check_version(path, settings.pop("format_version", RECIPE_FORMAT), RECIPE_FORMAT)
    return settings
