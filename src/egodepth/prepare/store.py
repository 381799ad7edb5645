"""A stretch in the cache: one entry for its survey, and one for its frames and hints at each training size."""

from dataclasses import dataclass
from functools import partial

import cv2
import numpy as np
from jaxtyping import Float

from egodepth.data.cache import Arrays, Cache, Entry, key_of
from egodepth.data.calibration import Size
from egodepth.data.lens import Lens
from egodepth.motion.inspection import digest
from egodepth.prepare.plan import Stretch
from egodepth.prepare.settings import PrepareSettings
from egodepth.prepare.survey import COLUMNS, Pictures, Survey, adjacent_frames, survey

FORMAT = 9
"""Raise it with any change to what `prepare` or `motion` computes, so that older entries are not used."""


@dataclass(frozen=True)
class Stored:
    stretch: Stretch
    survey: Survey
    entry: Entry
    """Holds `frames` (n, 3, h, w) and, but for the papers' way, `hint` (n, h, w): a row for each of the survey's."""


@dataclass(frozen=True)
class Store:
    cache: Cache
    settings: PrepareSettings
    size: Size

    def has(self, stretch: Stretch) -> bool:
        return self.cache.has(self._key(stretch, self.size))

    def fetch(self, stretch: Stretch) -> Stored:
        pictures: Pictures = {}
        surveyed = None
        if self.settings.faithful:
            rows = adjacent_frames(stretch)
        else:
            build = partial(survey, stretch, self.settings.parallax, self._read_size(stretch), pictures)
            surveyed = self.cache.fetch(self._key(stretch), build)
            with surveyed.open() as file:
                rows = Survey(*(file.get_tensor(name) for name in COLUMNS))
        resize = partial(self._resized, stretch, rows.position.tolist(), surveyed, pictures)
        entry = self.cache.fetch(self._key(stretch, self.size), resize)
        with entry.open() as file:
            # A survey that was evicted and made again may have picked other keyframes.
            stale = not np.array_equal(file.get_tensor("position"), rows.position)
        if stale:
            entry = self.cache.fetch(self._key(stretch, self.size, rows.position.tolist()), resize)
        return Stored(stretch, rows, entry)

    def _key(self, stretch: Stretch, *more: object) -> str:
        source = stretch.source
        camera = source.calibration.model_dump(), digest(source.usable)
        settings = self.settings.model_dump(exclude={"cache_gb", "mask"})
        span = stretch.start, stretch.stop, source.stride, stretch.listed
        return key_of(FORMAT, source.fingerprint, camera, settings, span, more)

    def _read_size(self, stretch: Stretch) -> Size:
        width, height = self.size if self.settings.faithful else stretch.source.working_size
        return max(width, self.size[0]), max(height, self.size[1])

    def _resized(self, stretch: Stretch, positions: list[int], surveyed: Entry | None, pictures: Pictures) -> Arrays:
        lens = Lens(stretch.source.calibration, self.size)
        if missing := [position for position in positions if position not in pictures]:
            frames = stretch.source.footage.read(missing, self._read_size(stretch))
            pictures.update((frame.position, frame.rgb) for frame in frames)
        shape = self.size[::-1]
        arrays: dict[str, np.ndarray] = {
            "position": np.array(positions, np.int64),
            "frames": np.empty((len(positions), 3, *shape), np.uint8),
        }
        for row, position in enumerate(positions):
            arrays["frames"][row] = lens.undistort(pictures.pop(position)).transpose(2, 0, 1)
        if surveyed is not None:
            arrays["hint"] = np.empty((len(positions), *shape), np.float16)
            usable = stretch.source.usable_at(self.size)
            with surveyed.open() as file:
                for row, hint in enumerate(file.get_tensor("hint")):
                    arrays["hint"][row] = resize_hint(hint.astype(np.float32), self.size)
            if usable is not None:
                arrays["hint"] *= usable
        return arrays


def resize_hint(hint: Float[np.ndarray, "rows columns"], size: Size) -> Float[np.ndarray, "h w"]:
    """Interpolates along surfaces, but never across a hole or from an object to what is behind it."""
    nearest = cv2.resize(hint, size, interpolation=cv2.INTER_NEAREST_EXACT)
    smooth = cv2.resize(np.where(hint > 0, hint, np.float32(-1e9)), size, interpolation=cv2.INTER_LINEAR)
    return np.where(np.abs(smooth - nearest) < 0.03 * nearest, smooth, nearest)
