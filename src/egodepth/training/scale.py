"""A model's unit, measured against the hints."""

from collections.abc import Sequence

import numpy as np
import torch
from jaxtyping import Bool, Float

from egodepth.model import Model
from egodepth.prepare import Prepared
from egodepth.training.holdout import spread
from egodepth.training.pictures import target_picture

SCALE_CLIPS = 16


def spread_over(usable: Bool[np.ndarray, " clips"]) -> list[int]:
    """A handful of the usable clips, evenly spaced."""
    indices = np.flatnonzero(usable)
    return indices[spread(len(indices), SCALE_CLIPS)].tolist()


def hint_lengths(model: Model, prepared: Prepared, indices: Sequence[int]) -> Float[np.ndarray, " n"]:
    """For each of these hinted clips, the length of the model's unit in the hints'; NaN if a mask hides them all."""
    lengths = []
    for index, depth in zip(indices, model.depths(target_picture(prepared, each) for each in indices), strict=True):
        hints = prepared.clips([index], torch.device("cpu"), frames=1).hint
        assert hints is not None
        hint = hints[0].numpy()
        if not hint.any():
            lengths.append(np.nan)
            continue
        # The farthest hints are the sky's, which are a convention and no measurement.
        measured = hint >= min(2 * hint[hint > 0].min(), hint.max())
        lengths.append(1 / np.median(hint[measured] * depth[measured]))
    return np.array(lengths)
