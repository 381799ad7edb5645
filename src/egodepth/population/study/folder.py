"""A study's folder: its results and tables, a run folder for each row and seed, and its searches."""

import re
import shutil
from contextlib import suppress
from pathlib import Path

from pydantic import Field

from egodepth.data.cache import key_of
from egodepth.errors import UserError
from egodepth.files import atomic
from egodepth.population.folder import SearchFolder
from egodepth.report import study_text
from egodepth.report.study_results import FILE_NAME, Figures, Results, Stored
from egodepth.training.run import Run

OURS = "*-" + "[0-9a-f]" * 8
TABLES = {"results.md": study_text.markdown, "results.csv": study_text.summary_csv, "runs.csv": study_text.runs_csv}


class Receipt(Stored):
    """A run has one once its training is over."""

    key: str
    """A digest of all that decides the run, by which another study knows it."""
    collapse: str | None = None
    scores: dict[str, Figures] = Field(default_factory=dict)
    """By test and digest of the test's footage."""


class StudyRun(Run):
    @property
    def receipt(self) -> Path:
        return self.folder / "result.json"

    def finished(self) -> Receipt | None:
        return Receipt.read(self.receipt) if self.receipt.exists() else None

    def contents(self) -> list[Path]:
        return [*filter(Path.exists, [self.receipt]), *super().contents()]

    def copy_from(self, other: StudyRun) -> None:
        for path in self.contents():
            path.unlink()
        # The receipt comes last, so that half a copy is no finished run.
        for path in reversed(other.contents()):
            with atomic(self.folder / path.relative_to(other.folder)) as scratch:
                shutil.copyfile(path, scratch)


class StudyFolder(Run):
    @property
    def results(self) -> Path:
        return self.folder / FILE_NAME

    def run(self, row: str, seed: int, draw: int) -> StudyRun:
        return StudyRun(self.folder / "runs" / _slug(row) / (f"seed-{seed}" + f"-draw-{draw}" * bool(draw)))

    def search(self, name: str) -> SearchFolder:
        return SearchFolder(self.folder / "searches" / _slug(name))

    def schedule_file(self, digest: str) -> Path:
        return self.folder / "schedules" / f"schedule-{digest[:8]}.json"

    def runs(self) -> list[StudyRun]:
        return [StudyRun(path) for path in sorted(self.folder.glob(f"runs/{OURS}/seed-*"))]

    def searches(self) -> list[SearchFolder]:
        return [SearchFolder(path) for path in sorted(self.folder.glob(f"searches/{OURS}"))]

    def contents(self) -> list[Path]:
        # The results go first, so that a half-cleared folder is never taken for a study to resume.
        own = filter(Path.exists, [self.results, self.report, *(self.folder / name for name in TABLES)])
        inner = (path for each in (*self.runs(), *self.searches()) for path in each.contents())
        return [*own, *inner, *self.folder.glob(f"schedules/{OURS}.json")]

    def check_free(self) -> None:
        if contents := self.contents():
            raise UserError(
                f"{self.folder} already holds {contents[0].relative_to(self.folder)}. Choose another folder, "
                "continue its study with --resume, or replace it with --overwrite."
            )

    def clear(self) -> None:
        for path in self.contents():
            path.unlink()
        for each in (*self.runs(), *self.searches()):
            (each.folder / ".lock").unlink(missing_ok=True)
            for folder in (each.checkpoints, each.folder / "previews", each.folder, each.folder.parent):
                with suppress(OSError):  # It holds the user's files, or another run.
                    folder.rmdir()

    def publish(self, results: Results) -> None:
        results.save(self.results)
        for name, write in TABLES.items():
            with atomic(self.folder / name) as scratch:
                scratch.write_text(write(results), encoding="utf-8", errors="replace")


def _slug(name: str) -> str:
    """Readable, safe on any disk, and different for different names."""
    return f"{re.sub(r'[^a-z0-9]+', '-', name.lower())[:40].strip('-') or 'row'}-{key_of(name)[:8]}"
