"""A ray caster for flat faces above a road."""

import cv2
import numpy as np
from jaxtyping import Float, Int, UInt8

from egodepth.data.street_scene import MIDDLE, SIGHT, Faces, Road, placed
from egodepth.data.street_texture import ROAD_PERIOD, ROAD_WIDTH, Material, sample_tiles

NEAR = 0.2
SUN = np.array([0.62, -0.6, -0.5])
HORIZON, ZENITH = np.array([218, 228, 238]), np.array([96, 152, 226])

Map = Float[np.ndarray, "h w"]


def render(
    faces: Faces, road: Road, matrix: Float[np.ndarray, "3 3"], size: tuple[int, int], pose: Float[np.ndarray, "4 4"]
) -> tuple[UInt8[np.ndarray, "h w 3"], Map]:
    """Colour and depth from the camera at `pose` (world_from_camera).

    Rays pass through pixels' centres, edges and corners. Colour is their weighted mean; depth is the centre's alone.
    """
    fine = np.array([[2, 0, 1], [0, 2, 1], [0, 0, 1]]) @ matrix
    x, y = (np.arange(2 * count + 1, dtype=np.float32) for count in size)
    ray_x, ray_y, ray_z = _affine(pose[:3, :3] @ np.linalg.inv(fine), x, y)
    inverse = np.maximum(ray_y / np.float32(-pose[1, 3]), 1 / SIGHT)
    material, u, v = _ground(road, float(pose[0, 3]) + ray_x / inverse, float(pose[2, 3]) + ray_z / inverse)
    hit = _cast(placed(faces, np.linalg.inv(pose)), fine, inverse, u, v)

    normals = np.cross(faces["edges"][:, 0], faces["edges"][:, 1])
    normals *= np.sign(((pose[:3, 3] - faces["corner"]) * normals).sum(1, keepdims=True))
    light = 0.84 + 0.22 * normals @ SUN / np.linalg.norm(normals, axis=1).clip(1e-9)
    tints = np.vstack([faces["tint"] * light[:, None], np.ones(3)])
    material = np.where(hit < 0, material, faces["material"].take(hit))
    tint = (tints * 200).astype(np.uint8).take(hit, axis=0)
    colour = cv2.multiply(sample_tiles(material, u, v), tint, scale=1 / 200)

    haze = np.minimum(1 / (SIGHT * inverse), 1) ** 2
    rise = (-ray_y / np.sqrt(ray_x * ray_x + ray_y * ray_y + ray_z * ray_z) * 640).clip(0, 255).astype(np.uint8)
    sky = cv2.applyColorMap(rise, np.linspace(HORIZON, ZENITH, 256).astype(np.uint8)[:, None])
    colour = cv2.GaussianBlur(cv2.blendLinear(colour, sky, 1 - haze, haze), (3, 3), 0)
    centres = inverse[1::2, 1::2]
    return np.ascontiguousarray(colour[1::2, 1::2]), np.where(centres > 1 / SIGHT, 1 / centres, np.inf)


def _affine(rows: Float[np.ndarray, "3 3"], x: np.ndarray, y: np.ndarray) -> Float[np.ndarray, "3 h w"]:
    """rows @ (x, y, 1) over a grid."""
    a, b, c = rows.astype(np.float32).T[:, :, None, None]
    return (a * x + c) + b * y[:, None]


def _ground(road: Road, x: Map, z: Map) -> tuple[Map, Map, Map]:
    """The material at each place on the ground, and where in its tile."""
    lane, slant = (np.interp(z, road.z, table).astype(np.float32) for table in (road.x, np.cos(road.heading)))
    u = ((x - lane) * slant - MIDDLE) / ROAD_WIDTH
    paved = np.abs(u) > 0.5
    return paved * np.float32(Material.PAVEMENT), u + 0.5, z / ROAD_PERIOD


def _cast(faces: Faces, matrix: Float[np.ndarray, "3 3"], inverse: Map, u: Map, v: Map) -> Int[np.ndarray, "h w"]:
    """The face that each ray meets first, or -1. Overwrites inverse depth and tile coordinates there."""
    height, width = inverse.shape
    x, y = np.arange(width, dtype=np.float32), np.arange(height, dtype=np.float32)
    hit = np.full(inverse.shape, -1)
    # A face's point (a, b) is seen at the pixel `seen @ (a, b, 1)`, so the inverse gives (a, b, 1) / depth.
    seen = matrix @ np.concatenate([faces["edges"], faces["corner"][:, None]], 1).mT
    windows = _windows(seen, width, height)
    visible = np.flatnonzero((windows[:, 2:] > windows[:, :2]).all(1) & (np.abs(np.linalg.det(seen)) > 1e-6))
    nearest = seen[:, 2, 2] + np.minimum(seen[:, 2, :2], 0).sum(1)
    visible = visible[np.argsort(nearest[visible])]
    for number, rows in zip(visible, np.linalg.inv(seen[visible]), strict=True):
        left, top, right, bottom = windows[number].tolist()
        window = np.s_[top:bottom, left:right]
        if inverse[window].min() * nearest[number] > 1:
            continue  # Hidden behind nearer faces.
        face = faces[number]
        a, b, nearness = _affine(rows, x[left:right], y[top:bottom])
        with np.errstate(divide="ignore", invalid="ignore"):
            a, b = a / nearness, b / nearness
            if face["round"]:
                solid = (a - 0.5) ** 2 + (b - 0.5) ** 2 <= 0.25
            else:
                solid = (np.abs(a - 0.5) <= 0.5 - face["taper"] * b) & (np.abs(b - 0.5) <= 0.5)
            solid &= nearness > inverse[window]
        along, up = face["tiles"]
        for target, value in ((hit, number), (inverse, nearness), (u, a * along + face["shift"]), (v, b * up)):
            np.copyto(target[window], value, where=solid)
    return hit


def _windows(seen: Float[np.ndarray, "n 3 3"], width: int, height: int) -> Int[np.ndarray, "n 4"]:
    """Left, top, right and bottom of the part of each face that lies in front of the camera."""
    corners = (seen @ np.array([[0, 1, 1, 0], [0, 0, 1, 1], [1, 1, 1, 1]])).mT
    sides = np.roll(corners, 1, axis=1) - corners
    share = ((NEAR - corners[..., 2:]) / np.where(sides[..., 2:] == 0, 1, sides[..., 2:])).clip(0, 1)
    points = np.concatenate([corners, corners + share * sides], 1)
    ahead = (points[..., 2:] > NEAR / 2) & (corners[..., 2].min(1) < SIGHT)[:, None, None]
    pixels = points[..., :2] / points[..., 2:].clip(NEAR / 2)
    low, high = pixels.min(1, where=ahead, initial=np.inf), pixels.max(1, where=ahead, initial=-np.inf)
    return np.hstack([np.ceil(low), np.floor(high) + 1]).clip(0, [width, height] * 2).astype(int)
