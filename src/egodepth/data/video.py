"""Video files, read by timestamps."""

import hashlib
import re
from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack, closing
from functools import cached_property
from itertools import chain, dropwhile
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from av.video.reformatter import VideoReformatter
from av.video.stream import VideoStream
from jaxtyping import Float, Int, UInt8

from egodepth.data.calibration import Size
from egodepth.data.footage import Footage, Frame
from egodepth.data.selection import Selection
from egodepth.data.video_index import VideoIndex, index_video, open_video, packets
from egodepth.errors import UserError
from egodepth.progress import notice

Stamped = Iterator[tuple[int, av.VideoFrame]]

SEEK_GAP = 8
"""A seek must spare the decoding of more frames than this, since it empties the decoder's pipeline."""


class Video(Footage):
    def __init__(self, path: Path, selection: Selection) -> None:
        self.path, self._selection = path, selection
        with open_video(path) as (container, stream):
            first = next(_decode(stream, packets(container, stream)), None)
            aspect = stream.sample_aspect_ratio or 1
            self._tags = container.metadata | stream.metadata
        if first is None:
            raise UserError(f"No frame of {path} can be decoded. Check that it plays, or move it away.")
        matrix = first.side_data.get("DISPLAYMATRIX")
        a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist() if matrix else (1, 0, 0, 0, 1)
        self._sideways = abs(b) > abs(a)
        self._flips = (b < 0, c < 0) if self._sideways else (d < 0, a < 0)
        self.size = self._turned((max(1, round(first.width * aspect)), first.height))

    @cached_property
    def _index(self) -> VideoIndex:
        return index_video(self.path)

    @cached_property
    def _numbers(self) -> Int[np.ndarray, " n"]:
        return self._selection.pick(self._index.seconds)

    def __len__(self) -> int:
        return len(self._numbers)

    def number(self, position: int) -> int:
        return int(self._numbers[position])

    def times(self) -> Float[np.ndarray, " n"]:
        return self._index.seconds[self._numbers]

    def within_reach(self, frames: int) -> Int[np.ndarray, " n"]:
        stamps, keys = self._index.stamps, self._index.keys
        starts = np.union1d([0], [] if keys is None else stamps.searchsorted(keys))
        costs = self._numbers - starts[starts.searchsorted(self._numbers, "right") - 1]
        return np.flatnonzero(costs <= costs.min(initial=len(stamps)) + frames)

    def equivalent_focal(self) -> float | None:
        stated = (value for key, value in self._tags.items() if "focal_length.35mm_equivalent" in key)
        number = re.match(r"[0-9]+(\.[0-9]+)?", next(stated, ""))
        return float(number[0]) if number else None

    def fingerprint(self) -> str:
        digest = hashlib.sha256(f"{self._index.digest} {self.size} {self._sideways} {self._flips}".encode())
        digest.update(self._numbers.tobytes() + self._index.seconds.tobytes())
        return digest.hexdigest()

    def read(self, positions: Iterable[int] | None = None, size: Size | None = None) -> Iterator[Frame]:
        chosen = list(range(len(self)) if positions is None else map(int, positions))
        numbers = self._numbers[chosen].tolist()
        scaler = VideoReformatter()
        with closing(self._pictures(numbers)) as pictures:
            for position, number, picture in zip(chosen, numbers, pictures, strict=True):
                rgb = self._upright(scaler, picture, size or self.size)
                yield Frame(position, float(self._index.seconds[number]), self.name(position), rgb)

    def _turned(self, size: Size) -> Size:
        return (size[1], size[0]) if self._sideways else size

    def _upright(self, scaler: VideoReformatter, picture: av.VideoFrame, size: Size) -> UInt8[np.ndarray, "h w 3"]:
        width, height = self._turned(size)
        rgb = scaler.reformat(picture, width, height, "rgb24", interpolation="AREA").to_ndarray()
        rgb = rgb.swapaxes(0, 1) if self._sideways else rgb
        return np.array(np.flip(rgb, tuple(np.flatnonzero(self._flips))), np.uint8, order="C")

    def _pictures(self, numbers: list[int]) -> Generator[av.VideoFrame, None, None]:
        """One picture for each number. The nearest sound one stands in for a picture that is damaged."""
        stamps, keys = self._index.stamps, self._index.keys
        targets = stamps[numbers].tolist()
        wanted, damaged = set(targets), False
        decoded: Stamped | None = None
        stamp, picture = -np.inf, None
        with ExitStack() as files:
            container, stream = files.enter_context(open_video(self.path))
            for target in targets:
                key = 0 if keys is None else int(keys.searchsorted(target, "right")) - 1
                spared = 0 if keys is None else stamps.searchsorted(keys[key]) - stamps.searchsorted(stamp)
                if keys is not None and spared > SEEK_GAP:
                    rest = _from_key(container, stream, keys, key)
                    if rest is None:
                        files.close()
                        container, stream = files.enter_context(open_video(self.path))
                        rest = _skip_to(packets(container, stream), keys[key])
                    decoded = _stamped(stream, rest, wanted)
                elif decoded is None:
                    rest = packets(container, stream)
                    decoded = enumerate(_decode(stream, rest)) if keys is None else _stamped(stream, rest, wanted)
                while stamp < target and (following := next(decoded, None)):
                    stamp, picture = following
                if picture is None:
                    raise UserError(f"{self.path} is damaged and can't be decoded. Leave that part out with --end.")
                if stamp != target and not damaged:
                    damaged = True
                    notice(f"Frame {stamps.searchsorted(target)} of {self.path} is damaged; its neighbour stands in.")
                yield picture


def _stamped(stream: VideoStream, rest: Iterable[av.Packet], wanted: set[int]) -> Stamped:
    stream.codec_context.flush_buffers()
    return ((picture.pts, picture) for picture in _decode(stream, rest, wanted) if picture.pts is not None)


def _skip_to(rest: Iterator[av.Packet], stamp: int) -> Iterator[av.Packet]:
    """The packets from the first keyframe at or after this timestamp."""
    return dropwhile(lambda packet: not (packet.is_keyframe and packet.pts is not None and packet.pts >= stamp), rest)


def _from_key(
    container: InputContainer, stream: VideoStream, keys: Int[np.ndarray, " k"], key: int
) -> Iterator[av.Packet] | None:
    """The packets from this keyframe on, or None if the container can't seek to it.

    Some containers seek by decoding time and land late, so the keyframe before is the second aim.
    """
    for aim in (key, key - 1):
        try:
            container.seek(int(keys[aim]), stream=stream)
        except av.FFmpegError:
            return None
        rest = _skip_to(packets(container, stream), keys[key])
        first = next(rest, None)
        if first is not None and first.pts == keys[key]:
            return chain([first], rest)
    return None


def _decode(stream: VideoStream, rest: Iterable[av.Packet], wanted: set[int] | None = None) -> Iterator[av.VideoFrame]:
    """Pictures in display order. H.264 marks those that no other depends on, so unwanted ones cost nothing."""
    codec = stream.codec_context
    for packet in chain(rest, [None]):
        if wanted is not None and packet is not None and codec.name == "h264":
            codec.skip_frame = "DEFAULT" if packet.pts in wanted else "NONREF"
        try:
            yield from codec.decode(packet)
        except av.FFmpegError:
            continue
