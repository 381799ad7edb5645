"""A model as an ONNX file."""

from pathlib import Path
from typing import Any

from egodepth.data.camera_checks import camera_from_fov
from egodepth.data.camera_files import read_camera
from egodepth.errors import UserError
from egodepth.export.onnx_file import require_extra, write_onnx
from egodepth.export.targets import check_targets
from egodepth.model import load
from egodepth.model.file import model_file
from egodepth.progress import notice


def export(
    model_path: Path, output: Path, camera: Path | None = None, fov: float | None = None, overwrite: bool = False
) -> dict[str, Any]:
    """The file is for one camera: the one given, or else the first that the model was trained on."""
    require_extra()
    if camera and fov is not None:
        raise UserError("--camera and --fov each describe the camera. Give one of them.")
    model = load(model_path, "cpu")
    check_targets([output], [model_file(model_path), camera], overwrite)
    trained = model.card.cameras or (model.card.camera_for(model.card.size),)
    chosen = read_camera(camera) if camera else trained[0] if fov is None else camera_from_fov(trained[0].size, fov)
    if trained[1:] and not camera and fov is None:
        notice(f"Exporting for the first of the {len(trained)} training cameras. Give --camera for another.")
    difference = write_onnx(model, chosen, output)
    return {"output": output, "units": model.units, "camera": chosen.model_dump(), "difference": difference}
