"""What every reader gives: one run of frames from one camera."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePath

import numpy as np
from jaxtyping import Float, Int, UInt8

from egodepth.data.calibration import Calibration, Size

MAX_PIXELS = 120_000_000
"""Larger pictures are refused before they are decoded."""


@dataclass(frozen=True)
class Frame:
    position: int
    """Its place in the footage, from 0."""
    seconds: float
    name: PurePath
    """Where its outputs go under an output folder, with no suffix."""
    rgb: UInt8[np.ndarray, "h w 3"]


class Footage(ABC):
    """A video, a folder of frames or a KITTI drive."""

    path: Path
    size: Size
    """Of the upright picture; in a folder of unrelated images, of the first."""
    calibration: Calibration | None = None
    """The dataset's camera or the one that the user gave, at `size`."""
    camera_note: str | None = None
    """Where `calibration` came from, in a sentence, if it had to be worked out."""
    listed: tuple[int, ...] | None = None
    """The positions that a split list names. The other frames serve only as their neighbours."""
    prefix: PurePath = PurePath()
    """The folder part of its frames' names."""

    @property
    def wanted(self) -> Sequence[int]:
        """The positions that the user asked for: those that are listed, or else all."""
        return range(len(self)) if self.listed is None else self.listed

    def number(self, position: int) -> int:
        """The frame's number in the whole recording, before a part of it was selected."""
        return position

    def name(self, position: int) -> PurePath:
        return self.prefix / f"{self.number(position):06d}"

    def times(self) -> Float[np.ndarray, " n"]:
        """Each position's `Frame.seconds`. The readers of files know them without decoding."""
        return np.array([frame.seconds for frame in self.read(range(len(self)), (32, 32))])

    def within_reach(self, frames: int) -> Int[np.ndarray, " n"]:
        """The positions that can be read out of order at the cost of decoding at most this many frames."""
        return np.arange(len(self))

    def equivalent_focal(self) -> float | None:
        """The focal length on 35 mm film, in millimetres, if the file states it."""
        return None

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def read(self, positions: Iterable[int] | None = None, size: Size | None = None) -> Iterator[Frame]:
        """The frames at these rising positions (by default all), resized if `size` is given.

        Calls are independent, so several threads may read at once.
        """

    @abstractmethod
    def fingerprint(self) -> str:
        """A digest that changes whenever the frames do, by which they are cached."""

    def identity(self) -> str:
        """A digest that a copy shares, by which a run knows its footage."""
        return self.fingerprint()
