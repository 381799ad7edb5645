"""egodepth demo."""

from pathlib import Path
from typing import Annotated

from typer import Option, Typer

from egodepth.cli import options as o


def register(app: Typer) -> None:
    app.command()(demo)


def demo(
    output: o.OutputFolder = Path("demo"),
    minutes: Annotated[float, Option(min=0.1, help="Time for rendering and training.")] = 1.5,
    device: o.Device = None,
    overwrite: o.Overwrite = False,
    as_json: o.Json = False,
) -> None:
    """Render a street, learn its depth, and score the model on another."""
    from egodepth.workflows.demo import demo

    result = demo(output, minutes, device, overwrite)
    paths = {"video": result.video, "run": result.run, "picture": result.picture, "report": result.report}
    o.show(
        {**result.scores, "constant_abs_rel": result.constant_abs_rel, **paths},
        as_json,
        f"AbsRel on a street that the model never saw: {result.scores['abs_rel']:.3f} "
        f"(a constant depth scores {result.constant_abs_rel:.3f}).\n"
        f"{result.picture} shows pictures, learned depth and true depth. "
        f"The model is in {result.run}, and its report is {result.report}.",
    )
