"""Dense depth by a plane sweep with semi-global matching.

Each plane is judged in the views whose baseline suits its distance: neighbours for near planes and frames metres
away for far ones. So near and far get the same relative accuracy, at the cost of a few warps a plane.
"""

from dataclasses import dataclass
from itertools import pairwise

import cv2
import numpy as np
from jaxtyping import Float, UInt8

from egodepth.motion.corners import Grey
from egodepth.motion.views import Map, Views

Volume = UInt8[np.ndarray, "h planes w"]

PLANES = 48
BASELINES = (0.08, 0.2)
"""As shares of a plane's distance."""
WORST = 60
"""The most that one view can hold against a pixel, which may be hidden in it."""
SMALL_STEP, JUMP = 8, 140
"""What it costs for the next pixel to be on the next plane, and on any other."""


@dataclass(frozen=True)
class Ladder:
    """Planes from infinity to `nearest`, even in log(inverse depth + `offset`)."""

    offset: float
    nearest: float

    @staticmethod
    def around(inverse_depths: Float[np.ndarray, " n"]) -> Ladder:
        """For a scene with these corners."""
        usual, near = np.quantile(inverse_depths, [0.5, 0.98]).tolist()
        return Ladder(0.4 * usual, min(max(7 * usual, 2.2 * near), 30 * usual))

    @property
    def rung(self) -> float:
        return float(np.log1p(self.nearest / self.offset)) / (PLANES - 1)

    def inverse_depth(self, index: np.ndarray) -> np.ndarray:
        return self.offset * np.expm1(index * self.rung)


@dataclass(frozen=True)
class Match:
    inverse_depth: Map
    cost: Grey
    """The mismatch at that depth."""
    margin: Map
    """By how much the mismatch grows a few planes away. Near 0, the pixel says nothing of its depth."""


def sweep(views: Views, target: int, ladder: Ladder) -> Match:
    costs = _costs(views, target, ladder)
    total = _along_columns(costs).astype(np.uint16)
    total += _swap(_along_columns(_swap(costs)))
    # With the plane in the low bits, one minimum finds it: far quicker than argmin along this axis.
    best = ((total << 6) | np.arange(PLANES, dtype=np.uint16)[:, None]).min(1) & 63
    height, width = best.shape
    base = np.arange(height)[:, None] * (PLANES * width) + np.arange(width)

    def at(volume: np.ndarray, shift: int) -> Map:
        return volume.take(base + np.clip(best.astype(np.intp) + shift, 0, PLANES - 1) * width).astype(np.float32)

    low, middle, high = (at(total, shift) + 4 * at(costs, shift) for shift in (-1, 0, 1))
    between = np.clip((low - high) / np.maximum(2 * (low + high - 2 * middle), 1), -0.5, 0.5)
    index = cv2.medianBlur(np.maximum(best + between, 0), 3)
    cost = at(costs, 0)
    farther, nearer = at(costs, -4), at(costs, 4)
    margin = np.where(best < 4, nearer, (farther + nearer) / 2) - cost
    return Match(ladder.inverse_depth(index), cost.astype(np.uint8), margin)


def plane_cost(views: Views, target: int, sources: list[list[int]], homographies: np.ndarray) -> Grey:
    """The mismatch under one plane, given each side's sources and their homographies.

    What is hidden on one side is mostly seen on the other, so the better side counts the most.
    """
    sides = []
    for indices, matrices in zip(sources, homographies, strict=True):
        near = views.mismatch(target, indices[0], matrices[0])
        wide = near if indices[1] == indices[0] else views.mismatch(target, indices[1], matrices[1])
        near, wide = (cv2.threshold(each, WORST, 0, cv2.THRESH_TRUNC)[1] for each in (near, wide))
        sides.append(cv2.blur(cv2.addWeighted(near, 0.5, wide, 0.5, 0), (3, 3)))
    better = cv2.min(sides[0], sides[-1])
    return cv2.min(cv2.addWeighted(sides[0], 0.5, sides[-1], 0.5, 0), better + np.uint8(4))


def _costs(views: Views, target: int, ladder: Ladder) -> Volume:
    inverse_depths = ladder.inverse_depth(np.arange(PLANES))
    planes = inverse_depths[:, None, None] * np.array([0, 0, 1])
    sides = np.stack(views.sides(target, np.array(BASELINES) / (inverse_depths[:, None] + ladder.offset)), 1)
    homographies = views.homographies(target, sides, planes[:, None])
    return np.stack([plane_cost(views, target, *each) for each in zip(sides.tolist(), homographies, strict=True)], 1)


def _along_columns(costs: Volume) -> np.ndarray:
    """The least cost of reaching each pixel and plane from the top, plus that from the bottom."""
    width = costs.shape[2]
    paths = np.concatenate([costs, costs[::-1]], 2)
    small_step, jump = np.uint8(SMALL_STEP), np.full(paths.shape[1:], JUMP, np.uint8)
    for previous, row in pairwise(paths):
        extra = previous - previous.min(0)
        np.minimum(extra, jump, out=extra)
        stepped = extra + small_step
        np.minimum(extra[1:], stepped[:-1], out=extra[1:])
        np.minimum(extra[:-1], stepped[1:], out=extra[:-1])
        row += extra
    return np.add(paths[:, :, :width], paths[::-1, :, width:], dtype=np.uint16)


def _swap(volume: np.ndarray) -> np.ndarray:
    """Exchanges rows and columns."""
    swapped = np.empty(volume.shape[::-1], volume.dtype)
    for plane in range(PLANES):
        swapped[:, plane] = cv2.transpose(volume[:, plane])
    return swapped
