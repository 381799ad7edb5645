"""What is fixed in a camera's frame: black bars, time stamps, and a bonnet or dashboard."""

from collections.abc import Sequence

import cv2
import numpy as np
from jaxtyping import Float

from egodepth.data.masks import Mask
from egodepth.motion.corners import to_grey
from egodepth.motion.glimpses import Glimpse

FEWEST_GLIMPSES = 6
MOVING = 1e-3
"""The median flow of a glimpse in which the camera moves. For a parked one, everything is fixed."""
BLACK = 16
EDGE, STROKE = 4, 16
"""Grey levels a pixel: of the faintest edge that counts, and of a letter's."""
BONNET_TOP, BONNET_WIDTH = 0.55, 0.4
"""A bonnet's edge lies below this share of the height, and spans this share of the width."""
MARGINS = 0.25
"""Stamps lie in this share of the height, at the top or bottom. In between, the far end of a road stays put too."""


def find_usable(glimpses: Sequence[Glimpse]) -> Mask | None:
    """The pixels that show the scene, or None if all do."""
    if not glimpses:
        return None
    fixed = _bars(np.max([each.rgb.max(2) for each in glimpses], 0))
    moving = [each.rgb for each in glimpses if np.median(each.flow()) > MOVING]
    if len(moving) >= FEWEST_GLIMPSES:
        # A bonnet can be as bright as the road, and differ only in colour.
        planes = [[to_grey(rgb) for rgb in moving], [cv2.addWeighted(c[..., 0], 1, c[..., 2], -1, 128) for c in moving]]
        light, colour = map(_lasting_edges, planes)
        across, down = np.where(light.any(0), light, colour) * ~_grown(fixed, 5, 5)
        across[-3:] = down[-3:] = 0  # Cameras and codecs often spoil the last row.
        fixed |= _stamps(across, down) | _bonnet(across, down, ~fixed)
    return ~_grown(fixed, 3, 3) if 0 < fixed.mean() < 0.8 else None


def _bars(brightest: np.ndarray) -> Mask:
    """Regions that are always black and reach the picture's edge: bars, and the corners of a round picture."""
    black = cv2.morphologyEx((brightest <= BLACK).astype(np.uint8), cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))
    regions = cv2.connectedComponents(black)[1]
    return np.isin(regions, regions[[0, 0, -1, -1], [0, -1, 0, -1]]) & (regions > 0)


def _lasting_edges(greys: list[np.ndarray]) -> Float[np.ndarray, "2 h w"]:
    """The median gradient, across and down, where most frames come close to it."""
    slopes = np.array([cv2.spatialGradient(grey) for grey in greys], np.float32) / 8
    usual = np.median(slopes, 0)
    strength, scatter = np.hypot(*usual), np.median(np.hypot(*(slopes - usual).swapaxes(0, 1)), 0)
    return usual * (strength > np.maximum(EDGE, 1.25 * scatter))


def _stamps(across: np.ndarray, down: np.ndarray) -> Mask:
    """Boxes around clusters of sharp edges that face every way, as a lane's lines and a skyline don't."""
    height, width = across.shape
    sharp = np.hypot(across, down) > STROKE
    doubled = 2 * np.arctan2(down, across)
    density, *bias = (cv2.blur(sharp * each, (15, 9)) for each in (1.0, np.cos(doubled), np.sin(doubled)))
    writing = density - np.hypot(*bias) > 0.2
    # A cluster that reaches into the middle is part of the scene, such as a car that is being followed.
    clusters = _regions(_grown(writing, 15, 9))[0]
    middle = np.s_[round(MARGINS * height) : round((1 - MARGINS) * height)]
    strokes = (clusters > 0) & ~np.isin(clusters, clusters[middle][writing[middle]]) & sharp
    # A clock's last digits change too fast to last, so each box reaches a little further along its line.
    boxes = np.zeros((height, width), bool)
    for x, y, columns, rows, _ in _regions(_grown(strokes, width // 16 | 1, 3))[1]:
        boxes[y : y + rows, x : x + columns] = True
    return boxes


def _bonnet(across: np.ndarray, down: np.ndarray, picture: Mask) -> Mask:
    """All below a long edge that runs across the picture. A lane's lines last too, but run towards the horizon."""
    height, width = across.shape
    y, x = np.mgrid[:height, :width] - np.array([height / 2, width / 2])[:, None, None]
    outward = (across * x + down * y) / (np.hypot(x, y) * np.hypot(across, down) + 1e-6)
    edge = (np.abs(outward) > 0.3) & (np.abs(down) > np.abs(across)) & (y > (BONNET_TOP - 0.5) * height)
    edge = cv2.morphologyEx(edge.astype(np.uint8), cv2.MORPH_OPEN, np.ones((1, 5), np.uint8)) > 0
    labels, _ = _regions(_grown(edge, width // 16 | 1, 3))
    top = np.full(width, float(height))
    for label in range(1, labels.max() + 1):
        piece = edge & (labels == label)
        columns = np.flatnonzero(piece.any(0))
        if len(columns) > BONNET_WIDTH * picture.any(0).sum() and columns[0] < width / 2 < columns[-1]:
            top = np.minimum(top, np.interp(np.arange(width), columns, piece[:, columns].argmax(0)))
    return np.arange(height)[:, None] >= top


def _grown(mask: Mask, columns: int, rows: int) -> Mask:
    return cv2.dilate(mask.astype(np.uint8), np.ones((rows, columns), np.uint8)) > 0


def _regions(mask: Mask) -> tuple[np.ndarray, np.ndarray]:
    """Each pixel's label, and each region's box and area."""
    _, labels, boxes, _ = cv2.connectedComponentsWithStats(mask.astype(np.uint8))
    return labels, boxes[1:]
