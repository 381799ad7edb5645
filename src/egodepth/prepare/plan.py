"""Cuts footage into stretches, the unit of work and of caching, and orders them."""

from dataclasses import dataclass, field
from itertools import groupby

import numpy as np

from egodepth.data.calibration import Calibration, Size
from egodepth.data.footage import Footage
from egodepth.data.lens import Lens
from egodepth.data.masks import Mask
from egodepth.motion.glimpses import fit_area

LENGTH = 36
"""Frames looked at in a stretch."""
MARGIN = 2
"""Keyframes on each side of a stretch that serve only as neighbours: enough for clips of five."""
RATE = 15
"""Frames a second that are enough to follow corners. Faster footage is thinned to about this."""
WORKING_AREA = 640 * 192


@dataclass(frozen=True)
class Source:
    """Footage, with what all its stretches need to know of it."""

    number: int
    footage: Footage
    fingerprint: str
    calibration: Calibration
    stride: int
    usable: Mask | None = field(compare=False)
    """In the footage's own picture, at any size."""

    @staticmethod
    def of(number: int, footage: Footage, usable: Mask | None, faithful: bool) -> Source:
        stride = 1
        if not faithful and footage.listed is None and len(footage) > LENGTH:
            first, last = footage.read([0, 6], (32, 32))
            interval = (last.seconds - first.seconds) / 6
            stride = max(1, round(1 / (RATE * interval))) if interval > 1e-3 else 1
        assert footage.calibration is not None
        return Source(number, footage, footage.fingerprint(), footage.calibration, stride, usable)

    def usable_at(self, size: Size) -> Mask | None:
        """In the pinhole picture."""
        return None if self.usable is None else Lens(self.calibration, size).undistort_mask(self.usable)

    @property
    def working_size(self) -> Size:
        """Where corners are followed, whatever the training size."""
        return fit_area(self.footage.size, WORKING_AREA)


@dataclass(frozen=True)
class Stretch:
    """Its targets lie at positions from `start` up to `stop`; with a split list, they are those `listed`."""

    source: Source
    start: int
    stop: int
    listed: tuple[int, ...] | None = None

    @property
    def name(self) -> str:
        return f"{self.source.number}:{self.start}"


def stretches_of(source: Source) -> list[Stretch]:
    count, length = len(source.footage), LENGTH * source.stride
    if source.footage.listed is None:
        return [Stretch(source, start, min(start + length, count)) for start in range(0, count, length)]
    result = []
    for _, cell in groupby(sorted(set(source.footage.listed)), lambda position: position // length):
        positions = np.array(list(cell))
        for group in np.split(positions, np.flatnonzero(np.diff(positions) > 4 * MARGIN) + 1):
            result.append(Stretch(source, int(group[0]), int(group[-1]) + 1, tuple(group.tolist())))
    return result


def spread(count: int) -> list[int]:
    """An order of range(count) whose every beginning covers the range evenly: the middle, the quarters, and so on."""
    bits = count.bit_length()
    fractions = [int(f"{number:0{bits}b}"[::-1], 2) for number in range(1, 1 << bits)]
    return list(dict.fromkeys(fraction * count >> bits for fraction in fractions))
