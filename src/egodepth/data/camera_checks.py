"""A camera from the user: checked for the usual slips, and fitted to the footage."""

import math
from pathlib import Path

from egodepth.data.calibration import Calibration, Size
from egodepth.errors import UserError

FOV_RANGE = (10.0, 165.0)
"""Degrees. Outside it, a pinhole is a slip or a poor model of the lens."""
ASPECT_TOLERANCE = 0.04
"""Resizing to a round size changes a picture's shape by this much. More means that it was cropped."""


def check_plausible(camera: Calibration, source: str) -> None:
    if problem := _problem(camera):
        raise UserError(f"The camera in {source} is implausible: {problem}")


def _problem(camera: Calibration) -> str | None:
    (width, height), fx, fy, cx, cy = camera.size, camera.fx, camera.fy, camera.cx, camera.cy
    if min(width, height, fx, fy) <= 0 or max(width, height) > 10**6:
        return "width, height, fx and fy must be positive numbers of pixels."
    if max(fx, fy) < 8 and max(abs(cx), abs(cy)) <= 1:
        return (
            "its values look normalised by the picture's size. In pixels they would be "
            f"fx {fx * width:.1f}, fy {fy * height:.1f}, cx {cx * width:.1f}, cy {cy * height:.1f}."
        )
    fov = math.degrees(2 * math.atan(width / 2 / fx))
    if not FOV_RANGE[0] <= fov <= FOV_RANGE[1]:
        return (
            f"fx {fx:g} gives a field of view of {fov:.0f} degrees. It must be in pixels; "
            "if it is in millimetres, multiply it by the picture's width over the sensor's."
        )
    x, y = cx / width, cy / height
    off_centre = max(abs(x - 0.5), abs(y - 0.5))
    if off_centre > 0.12 and max(abs(cy / width - 0.5), abs(cx / height - 0.5)) < 0.06:
        return f"its centre ({cx:g}, {cy:g}) fits a picture of {height}x{width}. The x and y axes are probably swapped."
    if not (0 < x < 1 and 0 < y < 1) or (off_centre > 0.15 and abs(x / y - 1) < 0.12):
        return (
            f"its centre ({cx:g}, {cy:g}) is far from the middle of {width}x{height}. Count cx and cy in pixels from "
            f"the top left corner, and give the size that was calibrated (about {2 * cx:.0f}x{2 * cy:.0f}?)."
        )
    if not 0.5 < fx / fy < 2:
        return f"fx {fx:g} and fy {fy:g} are far apart. In pixels they are nearly equal; check both."
    if not camera.fisheye and max(map(abs, camera.distortion[2:4])) > 0.1:
        return "p1 or p2 is very large. The order of the distortion is k1, k2, p1, p2, k3; or is it a fisheye?"
    if max(map(abs, camera.distortion)) > 1e4:
        return "its distortion is very large. The factors are for distances in focal lengths, not in pixels."
    return None


def same_shape(first: Size, second: Size) -> bool:
    return abs(first[0] / first[1] * second[1] / second[0] - 1) <= ASPECT_TOLERANCE


def fit_camera(camera: Calibration, size: Size, source: str, footage: Path) -> Calibration:
    """The camera at the footage's size, if that is another size of the same picture."""
    if same_shape(camera.size, size):
        return camera.resized(size)
    cure = (
        "Width and height are probably swapped: describe the picture as it is shown, upright."
        if same_shape((camera.height, camera.width), size)
        else "The footage is probably cropped, or from another mode of the camera: give a camera file for it, or --fov."
    )
    raise UserError(
        f"The camera in {source} is for {camera.width}x{camera.height}, "
        f"which is no size of {footage} ({size[0]}x{size[1]}). {cure}"
    )


def camera_from_fov(size: Size, degrees: float) -> Calibration:
    if not FOV_RANGE[0] <= degrees <= FOV_RANGE[1]:
        radians = f" If that is radians, you meant {math.degrees(degrees):.0f}." if 0 < degrees < math.pi else ""
        raise UserError(
            f"--fov {degrees:g} is implausible. Give the horizontal field of view in degrees, "
            f"from {FOV_RANGE[0]:g} to {FOV_RANGE[1]:g}.{radians}"
        )
    return Calibration.from_fov(size, degrees)
