"""The road: its plane, what can't be standing on it, and the scale that it gives."""

import cv2
import numpy as np
from jaxtyping import Bool, Float

from egodepth.motion.sweep import BASELINES, WORST, Match, plane_cost
from egodepth.motion.views import Map, Plane, Views

Mask = Bool[np.ndarray, "h w"]

CAMERA_HEIGHT = 0.1
"""The unit of every hint and pose."""
STEEPEST = np.radians(35)
"""How far the ground's normal may be from the camera's down axis."""
FLATNESS = 0.03
"""The relative error in depth of a point that is on the ground."""
TALLEST = 1.8
"""A vehicle's height, over the camera's."""
TRIALS = 64


def fit_ground(views: Views, target: int, inverse_depth: Map) -> Plane | None:
    """The plane under the camera that it travels along, from a map with 0 for holes."""
    x, y = np.broadcast_arrays(*views.rays)
    heading, lane = views.heading(target), _lane(views, target)
    found = np.flatnonzero(lane & (inverse_depth > 0))
    if len(found) < 0.005 * lane.size:
        return None
    random = np.random.default_rng(0)
    picked = np.unravel_index(random.choice(found, 400), lane.shape)
    points = np.stack([x[picked], y[picked], np.ones(400)], 1) / inverse_depth[picked][:, None]

    # Two points and the heading make a plane.
    first, second = points[:TRIALS], points[TRIALS : 2 * TRIALS]
    normals = np.cross(second - first, heading)
    heights = (normals * first).sum(1, keepdims=True)
    planes = normals * heights / (heights**2 + 1e-18)
    support = (np.abs(planes @ points.T - 1) < FLATNESS).sum(1) * _is_level(planes)
    if support.max() < 0.35 * len(points):
        return None
    plane = planes[support.argmax()]
    along = np.outer(heading, heading) * 0.5 * np.median(np.square(points).sum(1))
    for _ in range(4):
        weight = (1 + np.square((points @ plane - 1) / FLATNESS)) ** -2
        plane = np.linalg.lstsq((points.T * weight) @ points + weight.sum() * along, weight @ points)[0]
    return plane if _is_level(plane) else None


def steady(planes: list[Plane | None], reach: int = 6) -> Float[np.ndarray, "frames 3"] | None:
    """A ground for every frame, or None if too few have one. The camera rocks, but its height stays the same."""
    have = np.flatnonzero([plane is not None for plane in planes])
    if len(have) < max(2, len(planes) / 4):
        return None
    fitted = np.stack([plane for plane in planes if plane is not None])
    nearness = np.linalg.norm(fitted, axis=1)
    result = []
    for index in range(len(planes)):
        nearest = np.argsort(np.abs(have - index), kind="stable")[: 2 * reach + 1]
        usual = np.median(nearness[nearest])
        own = nearest[np.abs(np.log(nearness[nearest] / usual)).clip(0.1).argmin()]
        result.append(fitted[own] / nearness[own] * usual)
    return np.stack(result)


def unsupported(views: Views, plane: Plane, inverse_depth: Map, edges: Mask) -> Mask:
    """Pixels whose depth is at odds with where they stand on the road: moving vehicles and people.

    One that goes the camera's way has too little parallax, so that its wheels seem to be under the road. One that
    comes towards it has too much, and seems to float.
    """
    road = views.on_plane(plane)
    under = inverse_depth < 0.7 * road - 0.01 * float(np.linalg.norm(plane))
    seeds = cv2.erode((under & edges).astype(np.uint8), np.ones((2, 2), np.uint8))
    seeds = cv2.dilate(seeds, np.ones((3, 5), np.uint8))
    on_road = (np.abs(inverse_depth - road) < 0.1 * road).astype(np.uint8)
    on_road = cv2.erode(on_road, np.ones((3, 1), np.uint8)) > 0
    # Going up each column: the road's inverse depth where a sunken thing stands, until real road shows above it.
    sunk = road * seeds
    for row in range(len(sunk) - 2, -1, -1):
        np.maximum(sunk[row], sunk[row + 1] * ~on_road[row], out=sunk[row])
    foot = np.minimum.accumulate(np.where(on_road, road, np.float32(np.inf))[::-1])[::-1]
    too_far = (inverse_depth < 0.5 * sunk) & (road > (1 - TALLEST) * sunk)
    too_near = (inverse_depth > 1.5 * foot) & (road > (1 - TALLEST) * foot)
    return under | (seeds > 0) | too_far | too_near


def bare_road(views: Views, target: int, plane: Plane, match: Match, edges: Mask) -> Mask:
    """Road with too little texture to match: the lane, up to the first thing that the plane does not explain."""
    road = views.on_plane(plane)
    sources = np.stack(views.sides(target, np.array(BASELINES) / max(float(road.max()), 1e-9)))
    cost = plane_cost(views, target, sources.tolist(), views.homographies(target, sources, plane))
    fits = ~edges | (cv2.blur(cost, (5, 5)) < np.minimum(cv2.blur(match.cost, (5, 5)) + np.uint8(6), WORST // 2))
    stands = (cv2.blur(match.margin, (5, 5)) > 8) & (np.abs(match.inverse_depth - road) > 0.2 * road) & edges
    clear_below = ~np.logical_or.accumulate(stands[::-1])[::-1]
    return fits & ((clear_below & _lane(views, target)) | (np.abs(match.inverse_depth - road) < 0.08 * road))


def _lane(views: Views, target: int) -> Mask:
    """The ground along the camera's way, about twice as wide as the camera is high. Verges and pavements are higher."""
    (x, y), heading = views.rays, views.heading(target)
    ahead = abs(heading[2]) > 0.7
    across, down = (x - heading[0] / heading[2], y - heading[1] / heading[2]) if ahead else (0 * x, y)
    return (down > np.clip(0.3 * down.max(), 0.02, 0.08)) & (np.abs(across) < 1.2 * down)


def _is_level(planes: Float[np.ndarray, "*n 3"]) -> Bool[np.ndarray, "*n"]:
    return planes[..., 1] > np.cos(STEEPEST) * np.linalg.norm(planes, axis=-1)
