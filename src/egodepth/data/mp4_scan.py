"""Finding H.264 and HEVC frames among the other bytes of an MP4 that has no index.

A frame is a row of units (NALs), each led by its length in four bytes. Sound and GPS data lie between frames.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np

WINDOW = 2**26
"""Bytes searched at a time. A window with no frame ends the search, and a frame is shorter than a quarter of one."""
SHORT = 96
"""A frame of fewer bytes has too few to tell it from sound by their statistics."""
CALM = 12
LENGTH = rb"\x00[\x00-\xff]{3}"
FORBIDDEN = re.compile(rb"\x00\x00[\x00-\x02]")
"""No unit contains these bytes."""


@dataclass(frozen=True)
class Syntax:
    """Patterns for the first bytes of each kind of unit."""

    prefix: re.Pattern[bytes]
    """Delimiters, parameters and notes, which come before a frame's slices."""
    first: re.Pattern[bytes]
    further: re.Pattern[bytes]
    key: re.Pattern[bytes]
    start: re.Pattern[bytes]

    @staticmethod
    def of(prefix: bytes, header: bytes, first: bytes, key: bytes) -> Syntax:
        kinds = prefix, header + first, header + rb"[\x00-\x7f]", key, b"(?:%b|%b)" % (prefix, header + first)
        return Syntax(*(re.compile(LENGTH + kind) for kind in kinds))


SYNTAXES = {
    "h264": Syntax.of(
        rb"[\x06\x09\x27\x28\x47\x48\x67\x68]",
        rb"[\x01\x21\x41\x61\x25\x45\x65]",
        rb"[\x88\x99-\x9f\xa4-\xbf\xd0-\xff]",
        rb"[\x25\x45\x65]",
    ),
    "hevc": Syntax.of(
        rb"[\x40\x42\x44\x46\x4e]\x01",
        rb"[\x00\x02\x04\x06\x08\x0a\x0c\x0e\x10\x12\x26\x28\x2a][\x01-\x04]",
        rb"[\x80-\xff]",
        rb"[\x26\x28\x2a]",
    ),
}


@dataclass(frozen=True)
class Sample:
    start: int
    stop: int
    is_key: bool


def find_frames(path: Path, codec: str) -> Iterator[Sample]:
    offset, syntax = 0, SYNTAXES[codec]
    openings: Counter[bytes] = Counter()
    with path.open("rb") as file:
        while True:
            file.seek(offset)
            data, stop = file.read(WINDOW), 0
            last = len(data) if len(data) < WINDOW else WINDOW * 3 // 4
            data = data.rstrip(b"\0")
            for frame in _frames(data, syntax, 0, last, partial(_is_sound, data, syntax, openings)):
                yield Sample(offset + frame.start, offset + frame.stop, frame.is_key)
                openings[_opening(data, frame)] += 1
                stop = frame.stop
            if not stop:
                return
            offset += stop


def _frames(data: bytes, syntax: Syntax, start: int, last: int, is_sound: Callable[[Sample], bool]) -> Iterator[Sample]:
    """Those that begin before `last`."""
    while match := syntax.start.search(data, start, last + 7):
        frame = _frame_at(data, syntax, match.start())
        if frame and not is_sound(frame):
            yield frame
            start = frame.stop
        else:
            start = match.start() + 1


def _is_sound(data: bytes, syntax: Syntax, openings: Counter[bytes], frame: Sample) -> bool:
    """Whether this is sound that looks like a frame by chance. `openings` counts those of the frames so far."""
    if _frame_at(data, syntax, frame.stop):
        return False
    if frame.stop - frame.start < SHORT:
        return openings.total() > 8 and not frame.is_key and _opening(data, frame) not in openings
    # Compressed bytes are all unrelated. In 16-bit sound, only every other one is.
    levels = np.frombuffer(data[frame.start + 4 : min(frame.stop, frame.start + 132)], np.int8)
    steps = np.abs((levels[4:] - levels[:-4]).astype(int))
    calm, wild = sorted((np.median(steps[::2]), np.median(steps[1::2])))
    inside = _frames(data[frame.start + 5 : frame.stop], syntax, 0, frame.stop - frame.start, lambda _: False)
    return bool(calm < CALM and wild > 2 * CALM) or len(list(islice(inside, 2))) == 2


def _opening(data: bytes, frame: Sample) -> bytes:
    return bytes([data[frame.start + 4], data[frame.start + 5] >> 5])


def _frame_at(data: bytes, syntax: Syntax, start: int) -> Sample | None:
    first = start
    while end := _unit_end(data, syntax.prefix, first):
        first = end
    if not (stop := _unit_end(data, syntax.first, first)):
        return None
    while data[stop + 4 : stop + 5] == data[first + 4 : first + 5] and syntax.further.match(data, stop):
        if not (end := _unit_end(data, syntax.further, stop)):
            return None
        stop = end
    return Sample(start, stop, bool(syntax.key.match(data, first)))


def _unit_end(data: bytes, kind: re.Pattern[bytes], start: int) -> int | None:
    end = start + 4 + int.from_bytes(data[start : start + 4])
    if not (kind.match(data, start) and start + 6 <= end <= len(data)):
        return None
    forbidden = FORBIDDEN.search(data, start + 4, end)
    padded = forbidden and forbidden.start() > start + 8 and end - forbidden.start() < 64
    return end if not forbidden or (padded and not any(data[forbidden.start() : end])) else None
