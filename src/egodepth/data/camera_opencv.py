"""A camera in OpenCV's terms, a matrix and a list of distortion factors, as its own files and ROS's have it."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from egodepth.data.calibration import Calibration, Size
from egodepth.data.camera_checks import check_plausible
from egodepth.data.lens import WIDEST_RAY, with_profile
from egodepth.errors import UserError, unknown

MATRIX_KEYS = ("cameramatrix", "k", "mtx", "intrinsicmatrix", "m")
DISTORTION_KEYS = ("distortioncoefficients", "distortioncoeffs", "distcoeffs", "distcoeff", "distortion", "dist", "d")
IS_FISHEYE = {"plumb_bob": False, "rational_polynomial": False, "radtan": False, "equidistant": True, "fisheye": True}
FLAGS = {"1": True, "1.0": True, "true": True, "0": False, "0.0": False, "false": False}
USUAL_TANGENTIAL = 0.005


def plain_keys(fields: dict[Any, Any]) -> dict[str, Any]:
    """camera_matrix and cameraMatrix are one key."""
    return {re.sub(r"[\W_]", "", str(key)).lower(): value for key, value in fields.items()}


def from_matrices(fields: dict[str, Any], where: str, size: Size | None) -> Calibration:
    """A file that states no size is taken to be for `size`."""
    matrix, distortion = _numbers(fields, MATRIX_KEYS, where), _numbers(fields, DISTORTION_KEYS, where)
    if matrix.size != 9 or matrix[6:].tolist() != [0, 0, 1]:
        raise UserError(f"{where}: the camera matrix must be [fx, 0, cx, 0, fy, cy, 0, 0, 1]. Is it transposed?")
    strange = [key for key in fields if re.match("dist(?!ortionmodel)", key) and key not in DISTORTION_KEYS]
    if strange and not distortion.size:
        raise UserError(f"{where}: the key {strange[0]!r} is unknown. Name it distortion_coefficients.")
    names = ("imagewidth", "width"), ("imageheight", "height"), ("imagesize", "resolution")
    stated = np.concatenate([_numbers(fields, keys, where) for keys in names])
    if stated.size not in (0, 2, 4):
        raise UserError(f"{where} states half a size. Give both image_width and image_height.")

    flag, model = fields.get("fisheyemodel", fields.get("fisheye")), fields.get("distortionmodel")
    if flag is not None:
        if not isinstance(flag, int | float | str) or str(flag).lower() not in FLAGS:
            raise UserError(f"{where}: the fisheye flag is neither true nor false. Write 1 or 0.")
        flag = FLAGS[str(flag).lower()]
    if isinstance(model, str) and model:
        if model.lower() not in IS_FISHEYE:
            raise UserError(f"{where}: {unknown('distortion_model', model, IS_FISHEYE)}")
        flag = IS_FISHEYE[model.lower()]
    if flag is None and distortion.size == 4 and np.abs(distortion[2:]).max() > USUAL_TANGENTIAL:
        raise UserError(
            f"{where} has four distortion factors, as a fisheye has, but names no model. "
            "Add the line `distortion_model: equidistant` for a fisheye, or else `distortion_model: plumb_bob`."
        )
    stated = stated[:2] if stated.size else np.array(size_or_error(size, where))
    return from_parts(stated, matrix.reshape(3, 3), distortion, where, bool(flag))


def size_or_error(size: Size | None, where: str) -> Size:
    if size is None:
        raise UserError(f"{where} does not state its picture's size. Give a camera file that does, or --fov.")
    return size


def from_parts(
    size: np.ndarray, matrix: np.ndarray, distortion: np.ndarray, where: str, fisheye: bool = False
) -> Calibration:
    """`distortion` is in OpenCV's order. Its rational model is fitted with one of ours."""
    if distortion[4 if fisheye else 8 :].any():
        most = "A fisheye has 4 distortion factors" if fisheye else "Thin prisms and tilted sensors are not supported"
        raise UserError(f"{where}: {most}. Calibrate with fewer factors.")
    k1, k2, p1, p2, k3, *below = np.r_[distortion, np.zeros(8)][:8].tolist()
    (width, height), ((fx, _, cx), (_, fy, cy)) = size.tolist(), matrix[:2, :3].tolist()
    camera = Calibration(
        width=width, height=height, fx=fx, fy=fy, cx=cx, cy=cy, distortion=(k1, k2, p1, p2, k3), fisheye=fisheye
    )
    if not any(below):
        return camera
    check_plausible(camera, where)
    check_plausible(camera.model_copy(update={"distortion": (*below[:2], 0, 0, below[2])}), where)
    straight = np.tan(np.linspace(0, np.arctan(WIDEST_RAY), 400))
    bent = straight * np.polyval([k3, k2, k1, 1], straight**2) / np.polyval([*below[::-1], 1], straight**2)
    corner = np.hypot(max(cx, width - cx) / fx, max(cy, height - cy) / fy)
    seen = np.logical_and.accumulate((bent <= corner) & (np.diff(bent, prepend=-1) > 0))
    return with_profile(camera, straight[seen], bent[seen])


def _numbers(fields: dict[str, Any], keys: Sequence[str], where: str) -> np.ndarray:
    """The first of these keys' values, flat: a number, a list, a list of rows, or a mapping with `data`."""
    key = next((key for key in keys if fields.get(key) is not None), None)
    value = fields[key] if key else []
    value = plain_keys(value).get("data") if isinstance(value, dict) else value
    rows: list[list[Any]] = [
        row if isinstance(row, list) else [row] for row in (value if isinstance(value, list) else [value])[:16]
    ]
    try:
        numbers = np.array([float(cell) for row in rows for cell in row])
    except TypeError, ValueError, OverflowError:
        numbers = np.array([np.nan])
    if not np.isfinite(numbers).all():
        raise UserError(f"{where}: {key} holds something that is not a finite number. Correct it.")
    return numbers
