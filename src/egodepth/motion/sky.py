"""The sky, which has no texture to match and would otherwise take the depth of the skyline."""

import cv2
import numpy as np
from jaxtyping import UInt8

from egodepth.motion.ground import Mask
from egodepth.motion.views import Map

FLAT = 14
"""The most that brightness varies between neighbouring pixels of sky."""


def find_sky(rgb: UInt8[np.ndarray, "h w 3"], elevation: Map, nearness: Map) -> tuple[Mask, Mask]:
    """Pixels that are sky, and those that may be.

    `elevation` is the angle above the horizon, and `nearness` the matched inverse depth over the scene's usual one.
    """
    red, green, blue = (channel.astype(np.int16) for channel in cv2.split(rgb))
    square = np.ones((3, 3), np.uint8)
    is_blue = (blue > 120) & (blue > red + 25) & (blue >= green - 5)
    is_azure = (blue > 160) & (blue > red + 60)
    is_white = (green > 0.8 * max(160, int(green[: len(green) // 2].max()))) & (blue > red - 12)
    coloured = (is_blue | is_white) & (elevation > 0)
    flat = coloured & (cv2.morphologyEx(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), cv2.MORPH_GRADIENT, square) < FLAT)
    count, labels = cv2.connectedComponents(flat.astype(np.uint8), connectivity=4)
    region: np.ndarray = labels

    def share(mask: Mask) -> np.ndarray:
        return np.bincount(region[mask], minlength=count) / np.maximum(area, 1)

    # A white wall is near all along its outline, while the sky has something distant below it.
    area = np.bincount(region[flat], minlength=count)
    open_air = (share(flat & (nearness < 0.6)) > 0.15) | (share(flat & is_azure) > 0.5)
    at_top = np.bincount(region[:2].ravel(), minlength=count) > 0
    sky = flat & (open_air & at_top & (area > 0.001 * flat.size))[region]
    # A wall that merges with an overexposed sky goes on down to something near.
    wall = sky & ~is_azure & (elevation < 0.05) & (nearness > 1)
    sky &= ~np.logical_or.accumulate(wall[::-1])[::-1]

    def grown(mask: Mask, steps: int) -> Mask:
        return cv2.dilate(mask.astype(np.uint8), square, iterations=steps) > 0

    return grown(sky, 1) & coloured, grown(flat & open_air[region] | sky, 3) & coloured
