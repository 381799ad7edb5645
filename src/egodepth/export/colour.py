"""Depth as a picture for people: near is bright, far is dark."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import cv2
import numpy as np
from jaxtyping import Float, UInt8
from PIL import Image

from egodepth.files import atomic

Depth = Float[np.ndarray, "h w"]
Picture = UInt8[np.ndarray, "h w 3"]


def brightest_depth(depths: Iterable[Depth]) -> float:
    """The depth that gets the top of the colour scale. A few nearer pixels share it, or they would dim the rest."""
    return float(np.median([np.percentile(depth[::2, ::2], 2, method="nearest") for depth in depths]))


def colourise(depth: Depth, brightest: float) -> Picture:
    """Magma on inverse depth, from infinitely far to `brightest`."""
    return cv2.cvtColor(colourise_bgr(depth, brightest), cv2.COLOR_BGR2RGB)


def colourise_bgr(depth: Depth, brightest: float) -> Picture:
    level = cv2.convertScaleAbs(255 * brightest / np.maximum(depth, brightest))
    return cv2.applyColorMap(level, cv2.COLORMAP_MAGMA)


def preview(
    rgbs: Sequence[Picture], depths: Sequence[Depth], path: Path, truths: Sequence[Depth] | None = None
) -> None:
    """Writes a sheet with a row for each picture: the picture, its depth, and dense true depth if that is given.

    A column has one colour range, so that a change of scale between frames shows. Rows take the first one's width.
    """
    columns = [list(rgbs)]
    for maps in (depths,) if truths is None else (depths, truths):
        brightest = brightest_depth(maps)
        columns.append([colourise(depth, brightest) for depth in maps])
    width = columns[0][0].shape[1]
    rows = []
    for cells in zip(*columns, strict=True):
        size = width, max(1, round(cells[0].shape[0] * width / cells[0].shape[1]))
        rows.append(np.hstack([cv2.resize(cell, size, interpolation=cv2.INTER_AREA) for cell in cells]))
    with atomic(path) as scratch:
        Image.fromarray(np.vstack(rows)).save(scratch)
