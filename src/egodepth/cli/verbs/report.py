from pathlib import Path
from typing import Annotated

import typer

from egodepth.cli import options

Runs = Annotated[list[Path], typer.Argument(metavar="RUN...", help="Run folders, folders of those, or model files.")]
On = Annotated[
    Path | None, typer.Option(metavar="INPUT", help="The pictures to show. Default: frames that the first run kept.")
]
Output = Annotated[
    Path | None,
    typer.Option(
        "-o", "--output", metavar="FILE", help="Default: RUN/report.html for one run without --on, else report.html."
    ),
]


def register(app: typer.Typer) -> None:
    app.command()(report)


def report(
    runs: Runs,
    on: On = None,
    output: Output = None,
    camera: options.CameraFile = None,
    fov: options.Fov = None,
    start: options.Start = None,
    end: options.End = None,
    root: options.Root = None,
    split: options.Split = None,
    device: options.Device = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Write one HTML page on whether training worked. Several runs stand side by side."""
    from egodepth.data.inputs import Selection
    from egodepth.workflows.report import report

    selection = Selection(root=root, split=split, start=start, end=end, camera=camera, fov=fov)
    result = report(runs, on, output, selection, device, overwrite)
    lines = [
        f"{run['name']}: {run['verdict']}." + (f" AbsRel {run['abs_rel']:.3f}." if run["abs_rel"] is not None else "")
        for run in result["runs"]
    ]
    ending = "Wrote {output}." if result["written"] else "{output} is up to date; --overwrite writes it again."
    options.show(result, as_json, "\n".join([*lines, ending.format(**result)]))
