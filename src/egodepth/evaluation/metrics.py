"""The seven depth metrics."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from jaxtyping import Bool, Float

from egodepth.errors import UserError

NEAREST, FARTHEST = 1e-3, 80.0
"""Metres. Predictions are clipped to this range, after scaling."""
METRICS = ("abs_rel", "sq_rel", "rmse", "rmse_log", "a1", "a2", "a3")


@dataclass(frozen=True)
class Scores:
    """Of one image."""

    abs_rel: float
    sq_rel: float
    rmse: float
    rmse_log: float
    a1: float
    a2: float
    a3: float
    scale: float
    """The true median over the predicted one, whether or not it was applied."""


def compare(
    truth: Float[np.ndarray, "h w"],
    depth: Float[np.ndarray, "rows columns"],
    mask: Bool[np.ndarray, "h w"],
    median_scaling: bool = True,
) -> Scores:
    """Scores the masked pixels. A prediction of another size is resized as inverse depth, in which planes are flat."""
    if depth.shape != truth.shape:
        inverse = 1 / np.where(depth == 0, 1e-12, depth.astype(np.float64))
        with np.errstate(divide="ignore"):
            depth = 1 / cv2.resize(inverse, truth.shape[::-1], interpolation=cv2.INTER_LINEAR)
    true, predicted = truth[mask].astype(np.float64), depth[mask].astype(np.float64)
    middle = np.median(predicted)
    if not ((predicted >= 0).all() and 0 < middle < np.inf):
        raise UserError("the predicted depth is negative, not a number, or mostly 0. It must be a positive distance.")
    scale = float(np.median(true) / middle)
    predicted = (predicted * scale if median_scaling else predicted).clip(NEAREST, FARTHEST)
    error, ratio = predicted - true, np.maximum(predicted / true, true / predicted)
    return Scores(
        abs_rel=float(np.mean(np.abs(error) / true)),
        sq_rel=float(np.mean(error**2 / true)),
        rmse=float(np.sqrt(np.mean(error**2))),
        rmse_log=float(np.sqrt(np.mean(np.log(ratio) ** 2))),
        a1=float(np.mean(ratio < 1.25)),
        a2=float(np.mean(ratio < 1.25**2)),
        a3=float(np.mean(ratio < 1.25**3)),
        scale=scale,
    )


def summarise(scores: Sequence[Scores]) -> dict[str, float]:
    """Each metric's mean over the images, their count, and how well they agree on one scale."""
    scales = np.array([image.scale for image in scores])
    return {
        **{metric: float(np.mean([getattr(image, metric) for image in scores])) for metric in METRICS},
        "images": len(scores),
        "scale_mean": float(scales.mean()),
        "scale_spread": float(scales.std() / scales.mean()),
    }
