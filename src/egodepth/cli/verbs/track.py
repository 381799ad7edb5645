from pathlib import Path
from typing import Annotated, Literal

import typer

from egodepth.cli import options

Output = Annotated[Path, typer.Option("-o", "--output", metavar="FILE", help="The poses. The plot is FILE.png.")]
Format = Annotated[Literal["kitti", "tum"], typer.Option(case_sensitive=False, help="The format of the poses.")]


def register(app: typer.Typer) -> None:
    app.command()(track)


def track(
    model: options.ModelPath,
    source: options.Input,
    output: Output,
    format: Format = "kitti",
    camera: options.CameraFile = None,
    fov: options.Fov = None,
    start: options.Start = None,
    end: options.End = None,
    every: options.Every = 1,
    root: options.Root = None,
    split: options.Split = None,
    device: options.Device = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Write the camera's pose at every frame of a video, and a plot of its path."""
    from egodepth.data.inputs import Selection
    from egodepth.workflows.track import track

    selection = Selection(root=root, split=split, start=start, end=end, every=every, camera=camera, fov=fov)
    result = track(model, source, output, format, selection, device, overwrite)
    text = "Wrote {output} and {plot}. Frames: {frames}. Length: {length:.4g}. Units: {units}.".format(**result)
    options.show(result, as_json, text)
