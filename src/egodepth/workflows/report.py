"""From runs to one HTML page."""

from collections.abc import Callable, Sequence
from os.path import getmtime
from pathlib import Path
from typing import Any

from egodepth.data.inputs import EVERYTHING, Selection, open_inputs
from egodepth.errors import UserError
from egodepth.export.targets import check_targets, source_files
from egodepth.files import atomic
from egodepth.motion.cameras import identify
from egodepth.report.page import build_page
from egodepth.report.runs import read_records
from egodepth.report.scenes import given_scenes
from egodepth.report.search import write_search_page
from egodepth.report.study import write_study_page
from egodepth.report.study_results import FILE_NAME as RESULTS
from egodepth.training.history import FILE_NAME as HISTORY
from egodepth.training.run import Run


def report(
    runs: Sequence[Path],
    on: Path | None = None,
    output: Path | None = None,
    selection: Selection = EVERYTHING,
    device: str | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Writes the page, and returns its path with each run's verdict.

    By default one run's page, on its own frames, is RUN/report.html; if training left it there, it is kept. Any other
    page is report.html in the current folder.
    """
    if on is None and selection != EVERYTHING:
        raise UserError("The options that pick frames or a camera apply to --on. Give --on INPUT, or leave them out.")
    for name, write in ((HISTORY, write_search_page), (RESULTS, write_study_page)):
        if len(runs) == 1 and on is None and (source := Path(runs[0]) / name).is_file():
            return _own_page(source, write, output, overwrite)
    records = read_records([Path(run) for run in runs])
    footages = open_inputs([on], selection, purpose="test") if on else []
    sources = [file for each in records if each.run for file in each.run.contents() if file != each.run.report]
    kept = False
    if output is None and on is None and len(records) == 1 and records[0].run:
        output = records[0].run.report
        kept = not overwrite and output.is_file() and output == max([output, *sources], key=getmtime)
    output = output or Path("report.html")
    inputs = [*sources, *(record.model for record in records), *source_files(footages), on, selection.camera]
    check_targets([output], inputs, overwrite or kept)

    identify(footages, [view.camera for each in records if each.exhibits for view in each.exhibits.views])
    page = build_page(records, given_scenes(footages, on.resolve().name) if on else None, device)
    if not kept:
        with atomic(output) as scratch:
            scratch.write_text(page.html, encoding="utf-8", errors="replace")  # A file's name may be any bytes.
    results = [
        {
            "name": subject.record.name,
            "status": verdict.status,
            "verdict": verdict.headline,
            "hint_abs_rel": subject.own and subject.own.error,
            "abs_rel": subject.shared.error if subject.shared and page.ranking else None,
        }
        for subject, verdict in zip(page.subjects, page.verdicts, strict=True)
    ]
    return {"output": output, "written": not kept, "runs": results, "ranking": [records[n].name for n in page.ranking]}


def _own_page(
    source: Path, write: Callable[[Path, Path], None], output: Path | None, overwrite: bool
) -> dict[str, Any]:
    """Of a search or a study, whose page is made from the file `source` alone."""
    own = Run(folder := source.parent).report
    kept = output is None and not overwrite and own.is_file() and own == max(own, source, key=getmtime)
    sources = [source, *(file for file in Run(folder).contents() if file != own)]
    check_targets([output or own], sources, overwrite or kept)
    if not kept:
        write(folder, output or own)
    return {"output": output or own, "written": not kept, "runs": [], "ranking": []}
