"""The rendered street's materials: procedural tiles, filtered so that distant surfaces don't shimmer."""

from enum import IntEnum
from functools import cache

import cv2
import numpy as np
from jaxtyping import Float, UInt8

TILE = 512
LEVELS = 8
ROAD_WIDTH = 11.0
ROAD_PERIOD = 18.0
FACADE = 16.0
"""A facade's tile is this many metres each way: five storeys."""

# Each tile is stored at every pair of halvings, across and along, because a road is seen at a grazing angle.
# A border of one texel lets bilinear sampling wrap.
_SIDES = TILE >> np.arange(LEVELS)
_STARTS = np.cumsum(np.r_[0, _SIDES + 2])


class Material(IntEnum):
    ROAD = 0
    PAVEMENT = 1
    PAINT = 2
    LEAVES = 3
    BRICK = 4
    PLASTER = 5
    OFFICE = 6


def sample_tiles(
    material: Float[np.ndarray, "h w"], u: Float[np.ndarray, "h w"], v: Float[np.ndarray, "h w"]
) -> UInt8[np.ndarray, "h w 3"]:
    """The colour at each (u, v), counted in tiles, blurred as far as neighbouring samples lie apart."""
    return cv2.remap(_atlas(), _texel(u), _texel(v) + material * float(_STARTS[-1]), cv2.INTER_LINEAR)


def _texel(tiles: Float[np.ndarray, "h w"]) -> Float[np.ndarray, "h w"]:
    across, down = (cv2.Sobel(tiles, cv2.CV_32F, x, 1 - x, ksize=1) for x in (1, 0))
    footprint = (np.abs(across) + np.abs(down)) * (TILE * 0.7)
    level = np.log2(footprint.clip(1, 2 ** (LEVELS - 1))).astype(np.uint8)
    side, start = (cv2.LUT(level, np.resize(table, 256).astype(np.float32)) for table in (_SIDES, _STARTS + 0.5))
    return start + (tiles - np.floor(tiles)) * side


@cache
def _atlas() -> UInt8[np.ndarray, "h w 3"]:
    random = np.random.default_rng(0)
    tiles = [
        _road(random),
        _pavement(random),
        _paint((235, 235, 235), _noise(random, 0.04)),
        _paint((150, 170, 130), _noise(random, 0.24)),
        _facade(random, columns=6, glass=(0.42, 0.5), courses=80),
        _facade(random, columns=5, glass=(0.5, 0.55), courses=5),
        _facade(random, columns=8, glass=(0.8, 0.6), courses=10),
    ]
    rows = []
    for tile in tiles:
        for height in _SIDES:
            level = cv2.resize(tile.clip(0, 255).astype(np.uint8), (TILE, height), interpolation=cv2.INTER_AREA)
            levels = (cv2.resize(level, (width, height), interpolation=cv2.INTER_AREA) for width in _SIDES)
            rows.append(np.hstack([cv2.copyMakeBorder(each, 1, 1, 1, 1, cv2.BORDER_WRAP) for each in levels]))
    return np.vstack(rows)


def _noise(random: np.random.Generator, strength: float) -> Float[np.ndarray, "h w"]:
    """Seamless noise around 1 with equal contrast at every scale, so that any distance has something to track."""
    frequency = np.hypot(np.fft.fftfreq(TILE)[:, None], np.fft.rfftfreq(TILE))
    spectrum = np.fft.rfft2(random.standard_normal((TILE, TILE), np.float32)) / (frequency + 0.015) ** 1.1
    noise = np.fft.irfft2(spectrum)
    return (1 + strength * (noise - noise.mean()) / noise.std()).astype(np.float32)


def _paint(colour: tuple[int, int, int], shade: Float[np.ndarray, "h w"]) -> Float[np.ndarray, "h w 3"]:
    return shade[..., None] * np.array(colour, np.float32)


def _road(random: np.random.Generator) -> Float[np.ndarray, "h w 3"]:
    along, across = np.ogrid[:TILE, :TILE]
    side = np.abs((across + 0.5) / TILE - 0.5) * ROAD_WIDTH
    dashes = (side < 0.08) & (along * 3 % TILE < TILE / 2)
    bays = (side > 3.2) & (along * 3 % TILE < 12)
    tile = _paint((104, 105, 112), np.ones((TILE, TILE), np.float32))
    tile[dashes | bays | (np.abs(side - 3.2) < 0.06)] = 215, 213, 200
    tile[:, side[0] > ROAD_WIDTH / 2 - 0.2] = 190, 188, 182
    return tile * _noise(random, 0.14)[..., None]


def _pavement(random: np.random.Generator) -> Float[np.ndarray, "h w 3"]:
    slabs = np.kron(random.uniform(0.86, 1.1, (16, 16)), np.pad(np.ones((30, 30)), 1, constant_values=0.72))
    return _paint((178, 166, 150), slabs * _noise(random, 0.08))


def _facade(
    random: np.random.Generator, columns: int, glass: tuple[float, float], courses: int
) -> Float[np.ndarray, "h w 3"]:
    """A pale wall, to be tinted, with shops on the ground floor (row 0) and no two windows alike."""
    joints = np.where(np.arange(TILE) * courses % TILE < 1.5 * courses, 0.8, 1)[:, None]
    tile = _paint((228, 228, 228), joints * np.ones(TILE)).astype(np.float32)
    bay, storey = TILE / columns, TILE / 5
    for floor, column in np.ndindex(5, columns):
        half_width, half_height = np.array(glass if floor else (0.76, 0.66)) * (bay, storey) / 2
        x, y = (column + 0.5) * bay, (floor + 0.5) * storey
        left, right, low, high = (round(e) for e in (x - half_width, x + half_width, y - half_height, y + half_height))
        tile[low - 4 : high + 3, left - 3 : right + 3] = 250
        gleam = np.linspace(0.7, 1.25, high - low)[:, None, None] * random.uniform(0.55, 1.5)
        tile[low:high, left:right] = gleam * (62, 88, 122)
        tile[high - random.integers(0, half_height) : high, left:right] = random.uniform(130, 210) + np.r_[15, 5, -10]
        tile[low:high, round(x) - 1 : round(x) + 1] = 235
        if not floor:
            tile[high + 4 : high + 15, left:right] = random.uniform(40, 230, 3)
    return tile * _noise(random, 0.075)[..., None]
