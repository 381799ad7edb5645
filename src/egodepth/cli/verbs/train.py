"""egodepth train."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from typer import Option, Typer

from egodepth.cli import options as o
from egodepth.cli.learning import describe_score, with_learning_options


def register(app: Typer) -> None:
    app.command()(with_learning_options(train))


def train(
    inputs: o.Inputs,
    output: Annotated[Path, Option("-o", "--output", metavar="RUN", help="The run folder to write.")],
    as_json: o.Json = False,
    **options: Any,
) -> None:
    """Learn depth from footage."""
    from egodepth.training.team import launched
    from egodepth.workflows.train import train

    outcome = train(inputs, output, **options)
    if not launched().leads:
        return
    text = f"Wrote {outcome.run}: {outcome.steps} steps, {outcome.samples} samples. Units: {outcome.units}."
    if outcome.validation:
        text += "\n" + describe_score(outcome.validation, outcome.reference)
    o.show({**asdict(outcome), "cameras": [camera.model_dump() for camera in outcome.cameras]}, as_json, text)
