from typing import Annotated

import typer

from egodepth.cli import options

Formats = Annotated[
    list[str] | None,
    typer.Option("--format", metavar="NAME", help="npy (default), png16, color, video, ply or fused. May be repeated."),
]


def register(app: typer.Typer) -> None:
    app.command()(predict)


def predict(
    model: options.ModelPath,
    inputs: options.Inputs,
    output: options.OutputFolder,
    formats: Formats = None,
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
    """Write the depth of every frame or image, at its own size."""
    from egodepth.data.inputs import Selection
    from egodepth.workflows.predict import predict

    selection = Selection(root=root, split=split, start=start, end=end, every=every, camera=camera, fov=fov)
    written = predict(model, inputs, output, formats or ["npy"], selection, device, overwrite)
    text = f"Wrote {', '.join(written.formats)} to {output}. Frames: {written.frames}. Units: {written.units}."
    options.show(vars(written), as_json, text)
