"""The pinhole views through which a network sees a real lens's picture."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from jaxtyping import Float

from egodepth.data.calibration import Calibration, Size
from egodepth.data.lens import Lens

UNSEEN = 0.1
"""The share of a picture that may lie outside the training view before a second, wider view is worth its time."""


@lru_cache(maxsize=8)
def lenses_for(camera: Calibration, size: Size) -> tuple[Lens, ...]:
    """The view that networks learn on and, for a strongly bent picture, one that holds its corners too."""
    inner = Lens(camera, size)
    if camera.bends and (inner.covers(size) == 0).mean() > UNSEEN:
        return inner, Lens(camera, size, whole=True)
    return (inner,)


def restore(lenses: Sequence[Lens], maps: Sequence[Float[np.ndarray, "h w"]], size: Size) -> np.ndarray:
    """One map in the real picture's pixels, from one for each view."""
    inner, *whole = (lens.restore(each, size) for lens, each in zip(lenses, maps, strict=True))
    return whole[0] + _covers(lenses[0], size) * (inner - whole[0]) if whole else inner


_covers = lru_cache(maxsize=2)(Lens.covers)
