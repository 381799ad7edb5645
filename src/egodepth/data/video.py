"""Video files, read by timestamps."""

import hashlib
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from functools import cached_property
from itertools import islice
from pathlib import Path

import av
import numpy as np
from av.stream import Disposition
from av.video.reformatter import VideoReformatter
from jaxtyping import Float, Int, UInt8

from egodepth.data.calibration import Size
from egodepth.data.footage import MAX_PIXELS, Footage, Frame
from egodepth.data.limits import MAX_VIDEO_GB, UnreadableError, check_file, check_pixels
from egodepth.data.mp4_repair import is_mp4, repair
from egodepth.data.selection import Selection
from egodepth.data.video_colour import HLG, PQ, tone_map
from egodepth.data.video_decoding import decode, pictures
from egodepth.data.video_file import VideoFile, packets
from egodepth.data.video_index import VideoIndex, index_video
from egodepth.progress import notice

FIRST_PACKETS = 3000
"""A file with no picture in this many has none."""


class Video(Footage):
    def __init__(self, path: Path, selection: Selection, peers: Sequence[Path] = ()) -> None:
        """`peers` are the command's other videos, which can tell how a file that lost its index is encoded."""
        check_file(path, MAX_VIDEO_GB)
        self.path, self._selection, self._file = path, selection, VideoFile(path)
        try:
            self._describe(self._file)
        except UnreadableError as error:
            if not (repaired := is_mp4(path) and repair(path, peers)):
                if is_mp4(path) and isinstance(error.__cause__, av.FFmpegError):
                    raise UnreadableError(
                        f"{path} has no usable index, as when a camera loses power. Give it together with a whole file "
                        "from the same camera, which tells how its frames are encoded."
                    ) from error
                raise
            self._file, peer = repaired
            self._describe(VideoFile(peer) if peer else self._file)

    def _describe(self, file: VideoFile) -> None:
        """Takes the shape, colours and tags from this file."""
        with file.open() as (container, stream):
            first = next(decode(stream, islice(packets(container, stream), FIRST_PACKETS)), None)
            aspect = stream.sample_aspect_ratio or 1
            self._tags = container.metadata | stream.metadata
            tracks = [
                each.index for each in container.streams.video if Disposition.attached_pic not in each.disposition
            ]
            if tracks[1:]:
                notice(
                    f"{file.path} has {len(tracks)} video tracks. Using only number {tracks.index(stream.index) + 1}."
                )
        if first is None:
            raise UnreadableError(
                f"No frame of {self.path} can be decoded. "
                f"Check that it plays, and that its frames have at most {MAX_PIXELS // 10**6} million pixels."
            )
        matrix = first.side_data.get("DISPLAYMATRIX")
        a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist() if matrix else (1, 0, 0, 0, 1)
        self._sideways = abs(b) > abs(a)
        self._flips = (b < 0, c < 0) if self._sideways else (d < 0, a < 0)
        self._hdr = first.color_trc if first.color_trc in (PQ, HLG) else None
        self.size = self._turned((max(1, round(first.width * aspect)), first.height))
        check_pixels(self.path, self.size)

    @cached_property
    def _index(self) -> VideoIndex:
        return index_video(self._file)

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
        digest.update(self._numbers.tobytes() + self._index.seconds.tobytes() + bytes(self._hdr or 0))
        return digest.hexdigest()

    def read(self, positions: Iterable[int] | None = None, size: Size | None = None) -> Iterator[Frame]:
        chosen = list(range(len(self)) if positions is None else map(int, positions))
        numbers = self._numbers[chosen]
        scaler = VideoReformatter()
        with closing(pictures(self._file, self._index, numbers)) as decoded:
            for position, number, picture in zip(chosen, numbers, decoded, strict=True):
                rgb = self._upright(scaler, picture, size or self.size)
                yield Frame(position, float(self._index.seconds[number]), self.name(position), rgb)

    def _turned(self, size: Size) -> Size:
        return (size[1], size[0]) if self._sideways else size

    def _upright(self, scaler: VideoReformatter, picture: av.VideoFrame, size: Size) -> UInt8[np.ndarray, "h w 3"]:
        width, height = self._turned(size)
        levels = "rgb48le" if self._hdr else "rgb24"
        rgb = scaler.reformat(picture, width, height, levels, interpolation="AREA").to_ndarray()
        rgb = tone_map(rgb, self._hdr) if self._hdr else rgb
        rgb = rgb.swapaxes(0, 1) if self._sideways else rgb
        return np.array(np.flip(rgb, tuple(np.flatnonzero(self._flips))), np.uint8, order="C")
