"""A frame as a coloured point cloud."""

from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np
from jaxtyping import Bool, Float, UInt8

from egodepth.data.calibration import Calibration
from egodepth.data.lens import rays
from egodepth.export.colour import Depth, Picture

STEEPEST = 7.0
"""The tangent of the angle between a ray and a surface's normal beyond which the surface is taken for a depth edge."""
STEEPEST_GROUND = 40.0
RIPPLE = 0.004
"""Radians. A network's depth ripples at this scale, which would pass for edges."""
REACH = 8.0
"""Points are kept up to this many times the depth of the picture's nearest quarter."""
VERTEX = np.dtype([("position", "<f4", 3), ("colour", "u1", 3)])


def write_ply(path: Path, rgb: Picture, depth: Depth, camera: Calibration, units: str) -> None:
    """Binary PLY in the camera's axes."""
    cloud = vertices(*surface(rgb, depth, camera, REACH * near_depth(depth)))
    path.write_bytes(ply_header(len(cloud), units, "the camera") + cloud.tobytes())


def near_depth(depth: Depth) -> float:
    """The depth of the picture's nearest quarter."""
    return float(np.percentile(depth[::4, ::4], 25, method="nearest"))


def surface(
    rgb: Picture, depth: Depth, camera: Calibration, reach: float
) -> tuple[Float[np.ndarray, "n 3"], UInt8[np.ndarray, "n 3"]]:
    """Points and their colours, without the sky and the streaks that join near things to far ones."""
    points = _directions(camera) * depth[..., None]
    keep = (depth < reach) & _solid(points, camera) & ~_sky(rgb, camera)
    return points[keep], rgb[keep]


def vertices(points: Float[np.ndarray, "n 3"], colours: np.ndarray) -> np.ndarray:
    rows = np.empty(len(points), VERTEX)
    rows["position"], rows["colour"] = points, colours
    return rows


def ply_header(count: int, units: str, origin: str, *comments: str) -> bytes:
    comments = f"units: {units}", f"axes: x right, y down, z forwards from {origin}", *comments
    lines = [
        "ply",
        "format binary_little_endian 1.0",
        *(f"comment {comment}" for comment in comments),
        f"element vertex {count}",
        *(f"property float {axis}" for axis in "xyz"),
        *(f"property uchar {channel}" for channel in ("red", "green", "blue")),
        "end_header\n",
    ]
    return "\n".join(lines).encode()


@lru_cache(maxsize=2)
def _directions(camera: Calibration) -> Float[np.ndarray, "h w 3"]:
    """Each pixel's direction through the lens's distortion, with z = 1."""
    x, y = rays(camera, *np.meshgrid(*map(np.arange, camera.size)))
    return np.dstack([x, y, np.ones_like(x)]).astype(np.float32)


def _solid(points: Float[np.ndarray, "h w 3"], camera: Calibration) -> Bool[np.ndarray, "h w"]:
    """A streak runs along its ray. So, nearly, does distant ground, which is told apart by its height."""
    log = cv2.GaussianBlur(np.log(points[..., 2]), (0, 0), RIPPLE * camera.fx)
    across, down = (cv2.Sobel(log, cv2.CV_32F, x, 1 - x, ksize=1) / 2 for x in (1, 0))
    steepness = np.hypot(across * camera.fx, down * camera.fy)
    drop = points[..., 1]
    ground = (drop > 0.8 * np.median(drop[-1])) & (np.abs(across) * camera.fx < STEEPEST)
    solid = steepness < np.where(ground, STEEPEST_GROUND, STEEPEST)
    return cv2.erode(solid.view(np.uint8), np.ones((3, 3), np.uint8)).view(bool)


def _sky(rgb: Picture, camera: Calibration) -> Bool[np.ndarray, "h w"]:
    """Smooth blue or white that reaches the top of the picture. It shows no parallax, so its depth is a guess."""
    red, _, blue = cv2.split(rgb)
    square = np.ones((3, 3), np.uint8)
    smooth = cv2.morphologyEx(blue, cv2.MORPH_GRADIENT, square) < 8
    likely = smooth & (blue > 150) & (blue >= cv2.subtract(red, np.full_like(red, 5)))
    likely[max(1, round(camera.cy)) :] = False
    _, regions = cv2.connectedComponents(likely.view(np.uint8))
    sky = likely & np.isin(regions, regions[0])
    return cv2.dilate(sky.view(np.uint8), square, iterations=2).view(bool)
