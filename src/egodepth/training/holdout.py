"""Which clips are kept out of training, to score a model on."""

from collections.abc import Sequence
from typing import Annotated

import numpy as np
from jaxtyping import Bool, Int
from pydantic import AfterValidator, Field

from egodepth.augment import OP_SETS
from egodepth.augment.ops import op_name
from egodepth.settings import Settings

FEWEST, PIECE, MOST_PIECES = 3, 8, 4
MOST_LOST = 0.15
"""The share of the clips that holding out may cost, gaps included; or three times the share asked for."""


class ValidationSettings(Settings):
    share: float = Field(0.03, ge=0, le=0.3)
    """Of the clips, held out of training unless --val is given."""
    gap: int = Field(4, ge=0)
    """Clips on each side of a held-out stretch that are neither trained on nor scored."""
    frames: int = Field(12, ge=1, le=1000)
    """The most that are scored against geometry, and the most that are scored again in weather."""
    weather: tuple[Annotated[str, AfterValidator(op_name)], ...] = OP_SETS["weather"] + OP_SETS["real-weather"]
    """Each frame gets one or two of these ops."""


def spread(count: int, most: int) -> list[int]:
    """Up to `most` indices below `count`, each in the middle of an equal share."""
    taken = min(count, most)
    return [(2 * share + 1) * count // (2 * taken) for share in range(taken)]


def hold_out(
    hinted: Bool[np.ndarray, " clips"],
    footage: Int[np.ndarray, " clips"],
    position: Int[np.ndarray, " clips"],
    recordings: Sequence[object],
    settings: ValidationSettings,
) -> tuple[Bool[np.ndarray, " clips"], Int[np.ndarray, " held"]]:
    """The clips to train on, and a few unbroken stretches to score on: none if the footage can't spare them.

    Clips come in time order. Footages of one recording, such as a left and a right camera, lose the same moments.
    """
    candidates = np.flatnonzero(hinted)
    count = min(max(FEWEST, round(settings.share * len(candidates))), 4 * settings.frames)
    pieces = min(max(1, count // PIECE), MOST_PIECES)
    gap = min(settings.gap, count)
    training = np.ones(len(hinted), bool)
    if not settings.share or count + 2 * gap * pieces > max(MOST_LOST, 3 * settings.share) * len(candidates):
        return training, np.empty(0, int)
    held, length = [], count // pieces
    for middle in spread(len(candidates), pieces):
        held.append(piece := candidates[middle - length // 2 :][:length])
        around = np.arange(max(0, piece[0] - gap), min(len(hinted), piece[-1] + gap + 1))
        for number in np.unique(footage[piece]):
            times = position[around[footage[around] == number]]
            shared = np.array([each == recordings[number] for each in recordings])[footage]
            training &= ~shared | (position < times.min()) | (position > times.max())
    return training, np.concatenate(held)
