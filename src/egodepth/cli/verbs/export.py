from pathlib import Path
from typing import Annotated

import typer

from egodepth.cli import options

Output = Annotated[Path, typer.Option("-o", "--output", metavar="FILE.onnx", help="The file to write.")]


def register(app: typer.Typer) -> None:
    app.command()(export)


def export(
    model: options.ModelPath,
    output: Output,
    camera: options.CameraFile = None,
    fov: options.Fov = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Write the depth network as ONNX: uint8 RGB of any size in, depth at that size out."""
    from egodepth.workflows.export import export

    result = export(model, output, camera, fov, overwrite)
    text = "Wrote {output}. Units: {units}. Largest relative difference from PyTorch: {difference:.1e}."
    options.show(result, as_json, text.format(**result))
