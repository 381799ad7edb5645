"""Which rows of two trajectories are the same frame."""

import numpy as np
from jaxtyping import Float, Int

from egodepth.data.poses import Trajectory
from egodepth.errors import UserError
from egodepth.progress import notice

Rows = Int[np.ndarray, " m"]
SAME_MOMENT = 0.02
"""Seconds."""


def shared_rows(predicted: Trajectory, true: Trajectory) -> tuple[Rows, Rows]:
    """By time if both have times and no frame numbers; otherwise by frame, where a plain file's rows count from 0."""
    numbered = predicted.indices is not None and true.indices is not None
    if predicted.seconds is not None and true.seconds is not None and not numbered:
        ours, theirs = _by_time(predicted.seconds, true.seconds)
        spans = [f"{seconds[0]:.2f} to {seconds[-1]:.2f} s" for seconds in (predicted.seconds, true.seconds)]
    else:
        frames = _frames(predicted, true), _frames(true, predicted)
        _, ours, theirs = np.intersect1d(*frames, return_indices=True)
        spans = [f"frames {numbers[0]} to {numbers[-1]}" for numbers in frames]
    if len(ours) < 2:
        raise UserError(
            f"The trajectories share {'only one frame' if len(ours) else 'no frames'}: the prediction covers "
            f"{spans[0]}, the truth {spans[1]}. Check that they are of one recording, and count from the same start."
        )
    if len(ours) < len(predicted) or (len(ours) < len(true) and predicted.indices is None):
        notice(f"Comparing the {len(ours)} shared frames, of {len(predicted)} predicted and {len(true)} true.")
    return ours, theirs


def _frames(path: Trajectory, other: Trajectory) -> Int[np.ndarray, " n"]:
    if path.indices is not None:
        return path.indices
    if path.seconds is None:
        return np.arange(len(path))
    if len(path) == len(other):
        return _frames(other, path)
    if not (path.seconds % 1).any():  # Many tools write the frame's number in the place of its time.
        return path.seconds.astype(np.int64)
    raise UserError(
        f"One trajectory has {len(path)} times and the other {len(other)} frames with no times, so they can't be "
        "paired. Give both in one format, or start each row with its frame's number."
    )


def _by_time(ours: Float[np.ndarray, " n"], theirs: Float[np.ndarray, " k"]) -> tuple[Rows, Rows]:
    """The pairs of moments that are each other's nearest, and close."""

    def nearest(among: np.ndarray, moments: np.ndarray) -> np.ndarray:
        return ((among[1:] + among[:-1]) / 2).searchsorted(moments)

    partners = nearest(theirs, ours)
    mutual = nearest(ours, theirs)[partners] == np.arange(len(ours))
    rows = np.flatnonzero(mutual & (np.abs(theirs[partners] - ours) <= SAME_MOMENT))
    return rows, partners[rows]
