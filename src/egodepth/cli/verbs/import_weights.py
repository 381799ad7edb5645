from pathlib import Path
from typing import Annotated

import typer

from egodepth.cli import options

Folder = Annotated[Path, typer.Argument(metavar="MONODEPTH2_FOLDER", help="The folder that holds encoder.pth.")]


def register(app: typer.Typer) -> None:
    app.command("import")(import_weights)


def import_weights(
    folder: Folder, output: options.OutputFolder, overwrite: options.Overwrite = False, as_json: options.Json = False
) -> None:
    """Turn a folder of Monodepth2's weights into a run that predicts and tracks."""
    from egodepth.workflows.import_weights import import_weights

    result = import_weights(folder, output, overwrite)
    options.show(result, as_json, "Wrote {model}: {encoder} at {size[0]}x{size[1]}. Units: {units}.".format(**result))
