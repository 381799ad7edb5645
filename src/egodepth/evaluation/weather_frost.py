"""Ice on a window, grown from random numbers in place of the usual test's photographs."""

import cv2
import numpy as np
from jaxtyping import Float
from numpy.random import Generator

# Mean colour, the deviation of the crystals in grey levels, and their length in pixels. They span the photographs':
# clear blue ice, white needles (which come twice as often), grey ferns, and long dark ones.
LOOKS = (
    ((78, 149, 166), 13, 50),
    ((201, 205, 214), 17, 45),
    ((201, 205, 214), 17, 70),
    ((138, 153, 165), 23, 30),
    ((112, 123, 135), 32, 55),
    ((71, 95, 105), 29, 80),
)
BARBS = 14


def _standard(values: np.ndarray) -> np.ndarray:
    return (values - values.mean()) / (values.std() + 1e-6)


def _blotches(height: int, width: int, size: float, random: Generator) -> np.ndarray:
    coarse = random.standard_normal((int(height / size) + 2, int(width / size) + 2), np.float32)
    return cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC)


def _ferns(height: int, width: int, length: float, random: Generator) -> np.ndarray:
    """Stems with barbs at 60 degrees, as ice grows. Points are complex numbers, so a product is a turn."""
    count = int(12 * height * width / length**2) + 1
    roots = random.uniform(0, width, (count, 1)) + 1j * random.uniform(0, height, (count, 1))
    stems = length * random.uniform(0.3, 1.3, (count, 1)) * np.exp(2j * np.pi * random.random((count, 1)))
    along = random.random((count, 2 * BARBS))
    turns = np.exp(1j * np.pi / 3 * np.tile([-1, 1], BARBS))
    starts = np.hstack([roots, roots + along * stems])
    ends = starts + np.hstack([stems, stems * turns * (1 - along) * random.uniform(0.15, 0.45, along.shape)])
    points = np.stack([starts, ends], -1)
    lines = (8 * np.stack([points.real, points.imag], -1)).astype(np.int32)
    canvas = np.full((height, width), 90, np.uint8)
    for fern, shade in zip(lines, random.uniform(0, 255, count), strict=True):
        cv2.polylines(canvas, list(fern), False, (shade,), 1, cv2.LINE_AA, shift=3)
    fine, coarse = (cv2.GaussianBlur(canvas.astype(np.float32), (0, 0), sigma) for sigma in (0.7, 4))
    return fine - 0.6 * coarse


def ice(height: int, width: int, random: Generator) -> Float[np.ndarray, "h w 3"]:
    """In grey levels, 0 to 255."""
    colour, deviation, length = LOOKS[random.integers(len(LOOKS))]
    crystals = _standard(_ferns(height, width, length, random)) * (1 + 0.3 * _blotches(height, width, 90, random))
    texture = _standard(crystals + 0.25 * _blotches(height, width, 2, random))
    thickness = 12 * _blotches(height, width, 120, random) + 5 * _blotches(height, width, 25, random)
    return ((deviation * texture + thickness)[..., None] + np.array(colour, np.float32)).clip(0, 255)
