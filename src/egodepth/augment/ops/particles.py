"""Falling drops and flakes, drawn as the short lines that they trace during an exposure."""

from dataclasses import dataclass

import cv2
import numpy as np
import torch
from jaxtyping import Float
from torch import Generator, Tensor

from egodepth.augment.ops.base import Views, uniform
from egodepth.devices import beside

CANVAS_WIDTH = 832
SUBPIXEL_BITS = 3


@dataclass(frozen=True)
class Layer:
    """The particles at one distance from the lens. Lengths are in pixels of the canvas."""

    count: float
    """In a square as wide as the picture."""
    length: float
    thickness: int
    blur: float
    opacity: float


def _draw(layer: Layer, height: int, wind: float, outflow: float, generator: Generator) -> np.ndarray:
    size = torch.tensor([CANVAS_WIDTH, height])
    count = round(layer.count * height / CANVAS_WIDTH)
    middles = uniform(generator, 0, 1, count, 2) * size
    # Driving forwards adds a flow away from the middle of the picture to the wind and the fall.
    heading = torch.tensor([wind, 1]) + outflow * (2 * middles - size) / CANVAS_WIDTH
    heading += uniform(generator, -0.06, 0.06, count, 2)
    half = heading * layer.length * uniform(generator, 0.2, 0.7, count, 1)
    lines = (torch.stack([middles - half, middles + half], 1) * 2**SUBPIXEL_BITS).int().numpy()
    canvas = np.zeros((height, CANVAS_WIDTH), np.uint8)
    for share, group in zip((0.4, 0.7, 1), np.array_split(lines, 3), strict=True):
        shade = (255 * share * layer.opacity,)
        cv2.polylines(canvas, list(group), False, shade, layer.thickness, cv2.LINE_AA, SUBPIXEL_BITS)
    return cv2.GaussianBlur(canvas, (0, 0), layer.blur)


def particles(views: Views, layers: list[Layer], outflow: float, generator: Generator) -> Float[Tensor, "b m 1 h w"]:
    """How much of each pixel they cover. A clip has one wind, and each frame its own particles."""
    clips, frames, _, height, width = views.shape
    rows = max(round(height * CANVAS_WIDTH / width), 1)
    covers = []
    for wind in uniform(generator, -0.45, 0.45, clips).repeat_interleave(frames).tolist():
        cover: np.ndarray = np.zeros((rows, CANVAS_WIDTH), np.uint8)
        for layer in layers:
            cover = cv2.add(cover, _draw(layer, rows, wind, outflow, generator))
        covers.append(cv2.resize(cover, (width, height), interpolation=cv2.INTER_LINEAR))
    return beside(torch.from_numpy(np.stack(covers)), views).div_(255).view(clips, frames, 1, height, width)
