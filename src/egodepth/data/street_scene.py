"""What stands along the rendered street. Everything is made of flat faces; y points down and the ground is y = 0."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from jaxtyping import Float
from scipy.spatial.transform import Rotation

from egodepth.data.street_texture import FACADE, ROAD_WIDTH, Material

SIGHT = 170.0
"""Nothing is drawn beyond this many metres."""
MIDDLE = -1.6
"""The middle of the road, to the right of the camera's lane."""
BENDS = 100.0
"""The road bends right, left and back again in this many metres."""

FACE = np.dtype(
    [
        ("corner", "f8", 3),
        ("edges", "f8", (2, 3)),
        ("material", "f4"),
        ("tint", "f4", 3),
        ("tiles", "f4", 2),  # How many tiles lie along each edge.
        ("shift", "f4"),  # Where in the tile the first edge starts.
        ("taper", "f4"),  # How far each side has moved in at the end of the second edge.
        ("round", "?"),  # Only the inscribed ellipse is solid.
    ]
)
Faces = np.ndarray
Triple = tuple[float, float, float]

WALLS = [(1, 0.93, 0.78), (0.86, 0.55, 0.44), (1, 0.82, 0.58), (0.8, 0.88, 0.95), (1, 1, 0.97), (0.78, 0.86, 0.74)]
CARS = [(0.8, 0.14, 0.12), (0.15, 0.32, 0.68), (1, 1, 1), (0.62, 0.65, 0.7), (0.95, 0.72, 0.16), (0.14, 0.45, 0.4)]
DARK, GLASS = (0.12, 0.12, 0.13), (0.2, 0.28, 0.36)


@dataclass(frozen=True)
class Road:
    """The camera's lane, tabulated by the distance along it."""

    distance: Float[np.ndarray, " n"]
    heading: Float[np.ndarray, " n"]
    x: Float[np.ndarray, " n"]
    z: Float[np.ndarray, " n"]

    @staticmethod
    def winding(length: float, degrees: float) -> Road:
        spacing = 0.1
        distance = np.arange(-SIGHT, length + SIGHT, spacing)
        heading = np.radians(degrees) * np.sin(2 * np.pi * distance / BENDS)
        x, z = ((np.cumsum(part) - part / 2) * spacing for part in (np.sin(heading), np.cos(heading)))
        return Road(distance, heading, x - np.interp(0, distance, x), z - np.interp(0, distance, z))

    def frame(self, distance: float, right: float = 0) -> Float[np.ndarray, "4 4"]:
        """world_from_place for a place on the ground, facing along the road."""
        heading, x, z = (np.interp(distance, self.distance, table) for table in (self.heading, self.x, self.z))
        pose = np.eye(4)
        pose[:3, :3] = Rotation.from_rotvec([0, heading, 0]).as_matrix()
        pose[:3, 3] = (x, 0, z) + right * pose[:3, 0]
        return pose


def placed(faces: Faces, pose: Float[np.ndarray, "4 4"]) -> Faces:
    moved = faces.copy()
    moved["corner"] = faces["corner"] @ pose[:3, :3].T + pose[:3, 3]
    moved["edges"] = faces["edges"] @ pose[:3, :3].T
    return moved


def scenery(road: Road, seed: int) -> Faces:
    """Rows of buildings, parked cars, trees and lamps. A longer road with the same seed starts the same."""
    rows = [(row, side) for row in (_buildings, _parked_cars, _kerbside) for side in (-1, 1)]
    parts = []
    for number, (row, side) in enumerate(rows):
        distance = road.distance[0]
        for faces, offset, length in row(np.random.default_rng([seed, number]), side):
            parts.append(placed(faces, road.frame(distance + length / 2, MIDDLE + side * offset)))
            distance += length
            if distance > road.distance[-1]:
                break
    return np.concatenate(parts)


def car(tint: Triple) -> Faces:
    faces = [
        _face((-1, -0.004, -2.2), (2, 0, 0), (0, 0, 4.4), (0.2, 0.2, 0.22)),
        *_box(1.76, 4.2, 0.24, 0.92, tint),
        *_box(1.8, 4.3, 0.22, 0.4, (0.25, 0.25, 0.27)),
        _face((-0.8, -1.46, -1.1), (1.6, 0, 0), (0, 0, 1.7), tint),
    ]
    for side in (-1, 1):
        foot, slope, end = -0.25 + side * 1.45, (0, -0.54, -side * 0.6), side * 2.11
        lamp = (1, 0.95, 0.75) if side > 0 else (0.9, 0.1, 0.08)
        faces += [
            _face((-0.8, -0.92, foot), (1.6, 0, 0), slope, tint),
            _face((-0.7, -0.975, foot - side * 0.05), (1.4, 0, 0), (0, -0.432, -side * 0.48), GLASS),
            _face((side * 0.8, -0.92, -1.7), (0, 0, 2.9), (0, -0.54, 0), tint, taper=0.6 / 2.9),
            _face((side * 0.81, -0.96, -1.5), (0, 0, 2.5), (0, -0.42, 0), GLASS, taper=0.19),
            _face((-0.26, -0.48, end), (0.52, 0, 0), (0, -0.13, 0), (1, 1, 0.9)),
        ]
        for other in (-1, 1):
            axle = other * 1.3
            faces += [
                _face((other * 0.64 - 0.18, -0.66, end), (0.36, 0, 0), (0, -0.16, 0), lamp),
                _face((side * 0.91, 0, axle - 0.33), (0, 0, 0.66), (0, -0.66, 0), DARK, round=True),
                _face((side * 0.92, -0.15, axle - 0.18), (0, 0, 0.36), (0, -0.36, 0), (0.8, 0.8, 0.8), round=True),
                _face((side * 0.78 - 0.12, 0, axle), (0.24, 0, 0), (0, -0.3, 0), DARK),
            ]
    return np.array(faces, FACE)


Row = Iterator[tuple[Faces, float, float]]
"""Endless things, each with its distance from the middle of the road and the length of road that it takes."""


def _buildings(random: np.random.Generator, side: int) -> Row:
    while True:
        length, height = random.uniform(8, 16), FACADE / 5 * random.integers(2, 6)
        tint, material = WALLS[random.integers(len(WALLS))], random.integers(Material.BRICK, Material.OFFICE + 1)
        walls = _box(10, length, 0, height, tint, material=material, tile=FACADE, shift=random.random())
        cornice = _box(10.5, length + 0.5, height, height + 0.45, (0.62, 0.56, 0.52))
        gap = random.choice([0, 0, 1, 4])
        yield np.array(walls + cornice, FACE), ROAD_WIDTH / 2 + 5 + random.uniform(2.8, 6.5), length + gap


def _parked_cars(random: np.random.Generator, side: int) -> Row:
    while True:
        body = car(CARS[random.integers(len(CARS))])
        yield body, random.uniform(4.2, 4.45), float(random.choice([5.5, 7, 12, 20]))


def _kerbside(random: np.random.Generator, side: int) -> Row:
    while True:
        if random.random() < 0.5:
            steel = (0.3, 0.33, 0.36)
            lamp = _face((0, -5.5, 0), (-side * 1.5, -0.2, 0), (0, -0.18, 0), steel)
            faces = [*_box(0.16, 0.16, 0, 5.6, steel), lamp]
        else:
            faces = _box(0.3, 0.3, 0, 3.4, (0.42, 0.31, 0.22))
            for turn in np.linspace(0, np.pi, 7, endpoint=False):
                width = random.uniform(1.8, 2.8)
                across = width * np.array([np.cos(turn), 0, np.sin(turn)])
                corner = random.uniform(-0.7, 0.7, 3) - across / 2 - (0, 3.1, 0)
                green = np.array([0.66, 0.76, 0.5]) * random.uniform(0.8, 1.15)
                faces.append(_face(corner, across, (0, -width, 0), green, Material.LEAVES, tile=8, round=True))
        yield np.array(faces, FACE), ROAD_WIDTH / 2 + random.uniform(0.5, 1), random.uniform(8, 16)


def _box(width: float, length: float, low: float, high: float, tint: Triple, **look: Any) -> list[tuple]:
    """Four walls and a lid, which also serves as the underside of a box overhead."""
    x, z, up = width / 2, length / 2, (0, low - high, 0)
    return [
        *(_face((side * x, -low, -z), (0, 0, length), up, tint, **look) for side in (-1, 1)),
        *(_face((-x, -low, side * z), (width, 0, 0), up, tint, **look) for side in (-1, 1)),
        _face((-x, -(low if low > 2 else high), -z), (width, 0, 0), (0, 0, length), tint, **look),
    ]


def _face(
    corner: Any,
    first: Any,
    second: Any,
    tint: Any,
    material: int = Material.PAINT,
    tile: float = 6,
    shift: float = 0,
    taper: float = 0,
    round: bool = False,
) -> tuple:
    edges = np.array([first, second], float)
    return corner, edges, material, tint, np.linalg.norm(edges, axis=1) / tile, shift, taper, round
