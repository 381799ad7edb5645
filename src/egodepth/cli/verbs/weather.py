"""egodepth weather"""

from typing import Annotated

from typer import Option, Typer

from egodepth.cli import options as o


def register(app: Typer) -> None:
    app.command()(weather)


def weather(
    source: o.Input,
    output: o.OutputFolder,
    kind: Annotated[
        str, Option(metavar="SET", help="single or double: the thesis's weather ops. corruptions: unseen damage.")
    ] = "single",
    seed: o.Seed = 0,
    root: o.Root = None,
    split: o.Split = None,
    start: o.Start = None,
    end: o.End = None,
    every: o.Every = 1,
    overwrite: o.Overwrite = False,
    as_json: o.Json = False,
) -> None:
    """Write a test set in bad weather. With seed 0, it is the one that `eval depth --weather` scores."""
    from egodepth.data.inputs import Selection
    from egodepth.workflows.weather import write_weather

    selection = Selection(root=root, split=split, start=start, end=end, every=every)
    result = write_weather(source, output, kind, selection, seed, overwrite)
    counts = ", ".join(f"{name} {count}" for name, count in result["kinds"].items())
    dropped = f" Dropped {result['dropped']} that were too unlike their originals." if result["dropped"] else ""
    o.show(result, as_json, f"Wrote {result['images']} images to {output}: {counts}.{dropped}")
