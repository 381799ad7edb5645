"""egodepth augment"""

from pathlib import Path
from typing import Annotated

from typer import Option, Typer

from egodepth.cli import options as o


def register(app: Typer) -> None:
    app.command()(augment)


def augment(
    source: o.Input,
    output: o.OutputFolder,
    op: Annotated[list[str] | None, Option(metavar="NAME", help="An op, such as Rain. Repeat it for several.")] = None,
    magnitude: Annotated[int | None, Option(metavar="M", help="Of --op, from 0 to 9. Default: 5.")] = None,
    schedule: Annotated[
        str | None, Option(metavar="FILE|NAME", help="A schedule file, a search log or a name. Default: robust.")
    ] = None,
    epoch: Annotated[int | None, Option(metavar="E", help="The schedule's epoch, from 0. Default: its last.")] = None,
    count: Annotated[int, Option(min=1, metavar="N", help="The most frames to take, spread over the input.")] = 32,
    model: Annotated[
        Path | None, Option("--model", metavar="MODEL", help="A run whose depth guides fog, rain and night.")
    ] = None,
    seed: o.Seed = 0,
    root: o.Root = None,
    split: o.Split = None,
    start: o.Start = None,
    end: o.End = None,
    every: o.Every = 1,
    camera: o.CameraFile = None,
    fov: o.Fov = None,
    overwrite: o.Overwrite = False,
    as_json: o.Json = False,
) -> None:
    """Write augmented examples, labelled with the ops that fired."""
    from egodepth.data.inputs import Selection
    from egodepth.workflows.augment import choose_policy, write_examples

    policy = choose_policy(op or [], magnitude, schedule, epoch, seed)
    selection = Selection(root=root, split=split, start=start, end=end, every=every, camera=camera, fov=fov)
    result = write_examples(source, output, policy, selection, count, seed, model, overwrite)
    sheet = output / result["sheets"][0]["file"]
    o.show(result, as_json, f"Wrote {result['images']} examples to {output}. Start with {sheet}.")
