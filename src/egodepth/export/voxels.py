"""Points averaged in cubes, of which only those in sight are held."""

import numpy as np
from jaxtyping import Float

BITS = 21
"""For each axis of a cube's key. Keys wrap around, far beyond what is held at once."""
PATIENCE = 12
"""A cube that this many views in a row add nothing to is finished."""


class Voxels:
    """A point is a row of position and colour. Memory depends on the cubes in sight, not on the length of the drive."""

    def __init__(self, side: float) -> None:
        self.side = side
        self._keys, self._idle, self._sums = np.empty(0, np.int64), np.empty(0, np.int64), np.empty((0, 7))

    def __len__(self) -> int:
        return len(self._keys)

    def add(self, points: Float[np.ndarray, "n 6"], weights: Float[np.ndarray, " n"]) -> Float[np.ndarray, "m 6"]:
        """Takes one view's points, and returns the means of the cubes that are finished."""
        cells = np.floor(points[:, :3] / self.side).astype(np.int64) & (1 << BITS) - 1
        keys = cells[:, 0] << 2 * BITS | cells[:, 1] << BITS | cells[:, 2]
        held = len(self)
        self._keys, slots = np.unique(np.concatenate([self._keys, keys]), return_inverse=True)
        weighted = (*(points.T * weights), weights)
        sums = np.stack([np.bincount(slots[held:], column, len(self)) for column in weighted], 1).astype(float)
        sums[slots[:held]] += self._sums
        idle = np.zeros(len(self), np.int64)
        idle[slots[:held]] = self._idle + 1
        idle[slots[held:]] = 0
        self._sums, self._idle = sums, idle
        return self._take(idle >= PATIENCE)

    def finish(self) -> Float[np.ndarray, "m 6"]:
        return self._take(np.ones(len(self), bool))

    def _take(self, done: np.ndarray) -> Float[np.ndarray, "m 6"]:
        sums = self._sums[done]
        self._keys, self._idle, self._sums = self._keys[~done], self._idle[~done], self._sums[~done]
        return sums[:, :6] / sums[:, 6:]
