"""Damage that no training op imitates, at severity 3 of the common corruptions (Hendrycks and Dietterich).

It is an honest test only while training never sees it, so none of it may move into `augment`.
"""

from collections.abc import Callable
from io import BytesIO

import cv2
import numpy as np
from jaxtyping import Float, UInt8
from numpy.random import Generator
from PIL import Image

from egodepth.evaluation.weather_frost import ice

Rgb = UInt8[np.ndarray, "h w 3"]


def _to_bytes(levels: Float[np.ndarray, "h w 3"]) -> Rgb:
    return levels.round().clip(0, 255).astype(np.uint8)


def frost(rgb: Rgb, random: Generator) -> Rgb:
    return _to_bytes(0.7 * (rgb + ice(rgb.shape[0], rgb.shape[1], random)))


def defocus_blur(rgb: Rgb, random: Generator) -> Rgb:
    disc = (np.hypot(*np.mgrid[-8:9, -8:9]) <= 6).astype(np.float32)
    return cv2.filter2D(rgb, -1, cv2.GaussianBlur(disc / disc.sum(), (3, 3), 0.5))


def _enlarged(levels: np.ndarray, factor: float) -> np.ndarray:
    """The middle of the picture, stretched from corner pixel to corner pixel."""
    size = np.array(levels.shape[1::-1])
    crop = np.ceil(size / factor)
    steps = (crop - 1) / np.maximum(np.round(crop * factor) - 1, 1)
    source = np.column_stack([np.diag(steps), (size - crop) // 2])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(levels, source, size.tolist(), flags=flags, borderMode=cv2.BORDER_REPLICATE)


def zoom_blur(rgb: Rgb, random: Generator) -> Rgb:
    levels = rgb.astype(np.float32)
    return _to_bytes(np.mean([levels, *(_enlarged(levels, factor) for factor in np.arange(1, 1.21, 0.02))], axis=0))


def shot_noise(rgb: Rgb, random: Generator) -> Rgb:
    level = 255 / 12  # Of one photon.
    return _to_bytes(random.poisson(rgb / level) * level)


def pixelate(rgb: Rgb, random: Generator) -> Rgb:
    image = Image.fromarray(rgb)
    coarse = image.resize((max(int(0.4 * image.width), 1), max(int(0.4 * image.height), 1)), Image.Resampling.BOX)
    return np.array(coarse.resize(image.size, Image.Resampling.NEAREST))


def jpeg_compression(rgb: Rgb, random: Generator) -> Rgb:
    encoded = BytesIO()
    Image.fromarray(rgb).save(encoded, "JPEG", quality=15)
    return np.array(Image.open(encoded))


CORRUPTIONS: dict[str, Callable[[Rgb, Generator], Rgb]] = {
    each.__name__: each for each in (frost, defocus_blur, zoom_blur, shot_noise, pixelate, jpeg_compression)
}
