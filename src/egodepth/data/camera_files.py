"""Camera files as people have them. The format is recognised by content."""

import json
import re
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from pydantic import ValidationError

from egodepth.data import text
from egodepth.data.calibration import Calibration, Size
from egodepth.data.camera_checks import check_plausible, fit_camera, same_shape
from egodepth.data.camera_opencv import MATRIX_KEYS, from_matrices, from_parts, plain_keys, size_or_error
from egodepth.data.footage import Footage
from egodepth.data.kitti import LEFT, CalibrationFile
from egodepth.errors import UserError, unknown
from egodepth.files import SETTINGS_MB, read_settings, read_text

EXAMPLE = (
    'A camera file looks like {"width": 1920, "height": 1080, "fx": 1400, "fy": 1400, "cx": 959.5, "cy": 539.5}, '
    "or is OpenCV's YAML, ROS's camera_info, COLMAP's cameras.txt or KITTI's calibration."
)
COLMAP_MODELS = {
    "SIMPLE_PINHOLE": (1, 0),
    "PINHOLE": (2, 0),
    "SIMPLE_RADIAL": (1, 1),
    "RADIAL": (1, 2),
    "OPENCV": (2, 4),
    "FULL_OPENCV": (2, 8),
    "SIMPLE_RADIAL_FISHEYE": (1, 1),
    "RADIAL_FISHEYE": (1, 2),
    "OPENCV_FISHEYE": (2, 4),
}
"""How many focal lengths and distortion factors each has."""
SAME_FOCAL = 0.05


def read_camera(path: Path, footage: Footage | None = None) -> Calibration:
    """The file's camera for this footage, at its size; with none, its first camera."""
    content = read_text(path, SETTINGS_MB)
    try:
        if re.search(r"^[ \t]*P(_rect_0)?[0-3][ \t]*:", content, re.MULTILINE | re.IGNORECASE):
            cameras = _kitti(path, footage)
        elif re.search(r"^[ \t]*[0-9]+[ \t]+[A-Za-z_]+[ \t]+[0-9]", content, re.MULTILINE):
            cameras = [_colmap(line, f"{path}, line {number}") for number, line in text.lines(path)]
        else:
            cameras = [_from_keys(_parse(content, path), path, None if footage is None else footage.size)]
    except ValidationError as error:
        fault = error.errors()[0]
        raise UserError(f"{path}: {fault['loc'][0]}: {fault['msg']}. {EXAMPLE}") from error
    for camera in cameras:
        check_plausible(camera, str(path))
    if footage is None:
        return cameras[0]
    alike = [camera for camera in cameras if same_shape(camera.size, footage.size)]
    alike = [camera for camera in alike if camera.size == footage.size] or alike or cameras[:1]
    # COLMAP often has a camera for each picture, all nearly the same.
    fitted = sorted((fit_camera(each, footage.size, str(path), footage.path) for each in alike), key=lambda c: c.fx)
    if fitted[-1].fx > (1 + SAME_FOCAL) * fitted[0].fx:
        raise UserError(f"{path} has {len(fitted)} different cameras that fit {footage.path}. Keep only its own line.")
    return fitted[len(fitted) // 2]


def _parse(content: str, path: Path) -> dict[Any, Any]:
    language, parse = ("JSON", json.loads) if content.lstrip().startswith(("{", "[")) else ("YAML", _first_yaml)
    try:
        return read_settings(path, language, parse)
    except UserError as error:
        raise UserError(f"{error} {EXAMPLE}") from error


class _Loader(yaml.SafeLoader):
    def flatten_mapping(self, node: yaml.MappingNode) -> None:
        """Leaves merge keys unknown. A few lines of them can fill the memory."""


def _first_yaml(content: str) -> Any:
    """OpenCV's first line and its tags are not standard YAML. `rostopic echo` prints many documents."""
    try:
        return next(filter(None, yaml.load_all(re.sub(r"%YAML.*|!!opencv-[a-z-]+", "", content), _Loader)), None)
    except (yaml.YAMLError, LookupError, AttributeError, TypeError, OverflowError) as error:  # The rest: bad tags.
        raise ValueError(error) from error


def _from_keys(fields: dict[Any, Any], path: Path, size: Size | None) -> Calibration:
    if plain_keys(fields).keys() & set(MATRIX_KEYS):
        return from_matrices(plain_keys(fields), str(path), size)
    fields = {str(key).strip().lower(): value for key, value in fields.items()}
    for key in fields:
        if key not in Calibration.model_fields:
            raise UserError(f"{path}: {unknown('key', key, Calibration.model_fields)}")
    distortion = fields.pop("distortion", None) or []
    if not isinstance(distortion, list) or len(distortion) not in (0, 4, 5):
        raise UserError(f'{path}: "distortion" must be [k1, k2, p1, p2, k3]. Write 0 for those that you do not have.')
    camera = Calibration(**fields, distortion=(*distortion, 0, 0, 0, 0, 0)[:5])
    if camera.fisheye and camera.distortion[4]:
        raise UserError(f'{path}: a fisheye\'s "distortion" is [k1, k2, k3, k4]. Remove the fifth, or "fisheye".')
    return camera


def _colmap(line: str, where: str) -> Calibration:
    _, model, rest = [*line.split(maxsplit=2), "", ""][:3]
    if model.upper() not in COLMAP_MODELS:
        raise UserError(f"{where}: {unknown('camera model', model, COLMAP_MODELS)}")
    (focals, factors), values = COLMAP_MODELS[model.upper()], text.numbers(rest, where)
    if len(values) != 4 + focals + factors:
        raise UserError(f"{where}: {model} needs a width, a height and {2 + focals + factors} numbers. Restore it.")
    size, focal, centre, distortion = np.split(values, [2, 2 + focals, 4 + focals])
    # COLMAP counts from the first pixel's corner, not from its centre.
    matrix = np.array([[focal[0], 0, centre[0] - 0.5], [0, focal[-1], centre[1] - 0.5]])
    return from_parts(size, matrix, distortion, where, fisheye="FISHEYE" in model.upper())


def _kitti(path: Path, footage: Footage | None) -> list[Calibration]:
    """The rectified and the raw camera that the footage's path names, or else the left colour camera."""
    file, named = CalibrationFile(path), re.findall(r"image_0?([0-3])\b", "" if footage is None else str(footage.path))
    index, where = named[-1] if named else LEFT, str(path)
    if f"P{index}" in file:
        size = np.array(size_or_error(None if footage is None else footage.size, where))
        return [from_parts(size, file.array(f"P{index}", 3, 4), np.zeros(0), where)]
    cameras = [from_parts(file.array(f"S_rect_0{index}", 2), file.array(f"P_rect_0{index}", 3, 4), np.zeros(0), where)]
    if f"K_0{index}" in file:
        size, matrix, distortion = file.array(f"S_0{index}", 2), file.array(f"K_0{index}", 3, 3), f"D_0{index}"
        cameras.append(from_parts(size, matrix, file.array(distortion, 5), where))
    return cameras
