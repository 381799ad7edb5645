"""egodepth study."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, Typer

from egodepth.cli import options as o
from egodepth.cli.learning import Address, with_learning_options

STUDIES = "thesis, schedules, op-sets, search-spaces, losses, augmentations, report-all, loss-targets, or a study file."
REUSE = "A search or another study, whose finished work is not done again. Repeatable."


def register(app: Typer) -> None:
    app.command()(with_learning_options(study))


def study(
    name: Annotated[str, Argument(metavar="NAME|FILE", help=STUDIES)],
    inputs: o.Inputs,
    output: o.OutputFolder,
    test: Annotated[Path | None, Option(metavar="INPUT", help="Footage to score depth on. Default: --val.")] = None,
    pose_test: Annotated[Path | None, Option(metavar="INPUT", help="A KITTI drive to score motion on.")] = None,
    seeds: Annotated[int | None, Option(metavar="N", help="Runs of each row. Default: 3.")] = None,
    row: Annotated[list[str] | None, Option(metavar="NAME", help="Run only this row for now. Repeatable.")] = None,
    reuse: Annotated[list[Path] | None, Option(metavar="DIR", help=REUSE)] = None,
    new_searches: Annotated[bool, Option("--new-searches", help="Learn schedules that are published.")] = False,
    address: Address = None,
    as_json: o.Json = False,
    **options: Any,
) -> None:
    """Compare variants of a recipe over several seeds, with error bars.

    --minutes is for all the runs together; --steps and --epochs are for each. A search has its own budget, such as
    --set search.minutes=5.
    """
    from egodepth.report.study_text import markdown, summary_rows
    from egodepth.workflows.study import study

    options |= {"test": test, "pose_test": pose_test, "seeds": seeds, "new_searches": new_searches, "address": address}
    results = study(name, inputs, output, rows=row or (), reuse=reuse or (), **options)
    whole = {"output": output, **results.model_dump(exclude={"ledger"}), "table": summary_rows(results)}
    o.show(whole, as_json, f"{markdown(results)}\nThe tables and the report are in {output}.")
