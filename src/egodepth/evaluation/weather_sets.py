"""The test sets in bad weather: each frame under each kind of damage."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import cv2
import numpy as np
import torch
from PIL import Image

from egodepth.augment import OP_SETS, as_clips
from egodepth.augment.ops.thesis_weather import add_fog, add_rain, add_snow, add_speed_blur
from egodepth.errors import unknown
from egodepth.evaluation.weather_corruptions import CORRUPTIONS, Rgb

KINDS: dict[str, tuple[str, ...]] = {
    "single": OP_SETS["weather"],
    "double": tuple("+".join(pair) for pair in combinations(OP_SETS["weather"], 2)),
    "corruptions": tuple(CORRUPTIONS),
}
PROBABILITY = 0.9
LEAST_SSIM = 0.4
CORRUPTION_WIDTH = 640


@dataclass(frozen=True)
class Case:
    kind: str
    rgb: Rgb
    ops: list[dict[str, Any]]
    """What was applied, in order, with its parameters. Empty where the frame was left clean."""
    ssim: float
    kept: bool


def kinds_of(test_set: str) -> tuple[str, ...]:
    if test_set not in KINDS:
        raise unknown("weather set", test_set, KINDS)
    return KINDS[test_set]


def ssim(one: Rgb, other: Rgb) -> float:
    """Over 7x7 windows and the three channels, as scikit-image has it."""

    def mean(values: np.ndarray) -> np.ndarray:
        return cv2.blur(values, (7, 7))

    x, y = one.astype(np.float32) / 255, other.astype(np.float32) / 255
    mean_x, mean_y = mean(x), mean(y)
    product, squares = mean_x * mean_y, mean_x**2 + mean_y**2
    covariance, variances = 49 / 48 * (mean(x * y) - product), 49 / 48 * (mean(x * x + y * y) - squares)
    similarity = (2 * product + 1e-4) * (2 * covariance + 9e-4) / ((squares + 1e-4) * (variances + 9e-4))
    return float((similarity[3:-3, 3:-3] if min(x.shape[:2]) >= 7 else similarity).mean())


def clean_frame(rgb: Rgb, test_set: str) -> Rgb:
    """The frame as a set takes it, before any damage."""
    if test_set != "corruptions":
        return rgb
    size = CORRUPTION_WIDTH, max(round(rgb.shape[0] * CORRUPTION_WIDTH / rgb.shape[1]), 1)
    return np.array(Image.fromarray(rgb).resize(size, Image.Resampling.LANCZOS))


def _weathered(rgb: Rgb, names: list[str], random: np.random.Generator) -> tuple[Rgb, list[dict[str, Any]]]:
    """With the ranges of the thesis's generator, which also leaves sizes in pixels as they are in training."""
    views = as_clips(torch.tensor(np.ascontiguousarray(rgb)).permute(2, 0, 1)).views
    generator = torch.Generator().manual_seed(int(random.integers(2**62)))
    ops: list[dict[str, Any]] = []
    for name in random.permutation(names).tolist():
        op: dict[str, Any] = {"op": name}
        if name == "Rain":
            op["slant"] = int(random.integers(-20, 20))
            views = add_rain(views, [op["slant"]], 1, generator)
        elif name == "Snow":
            op["amount"] = random.uniform(0, 0.5)
            views = add_snow(views, op["amount"])
        elif name == "Fog":
            op["thickness"] = random.uniform(0.1, 0.4)
            views = add_fog(views, op["thickness"], 1, generator)
        else:
            views = add_speed_blur(views, 1)
        ops.append(op)
    return (views[0, 0] * 255).round().byte().permute(1, 2, 0).contiguous().numpy(), ops


def cases(clean: Rgb, test_set: str, seed: int = 0) -> Iterator[Case]:
    """A `clean_frame` under each of the set's kinds.

    Draws are seeded by the frame's pixels, so they don't depend on its name or on which other frames are tested.
    """
    pixels = zlib.crc32(clean.tobytes())
    for kind in kinds_of(test_set):
        random = np.random.default_rng([seed, pixels, zlib.crc32(kind.encode())])
        if kind in CORRUPTIONS:
            rgb = CORRUPTIONS[kind](clean, random)
            yield Case(kind, rgb, [{"op": kind, "severity": 3}], ssim(clean, rgb), kept=True)
        elif random.random() < PROBABILITY:
            rgb, ops = _weathered(clean, kind.split("+"), random)
            similarity = ssim(clean, rgb)
            yield Case(kind, rgb, ops, similarity, kept=similarity >= LEAST_SSIM)
        else:
            yield Case(kind, clean, [], 1.0, kept=True)
