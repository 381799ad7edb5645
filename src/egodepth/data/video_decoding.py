"""Decoding chosen frames of a video, and as few others as can be."""

from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack
from itertools import chain, dropwhile, islice

import av
import numpy as np
from av.container import InputContainer
from av.video.stream import VideoStream
from jaxtyping import Int

from egodepth.data.video_file import VideoFile, packets
from egodepth.data.video_index import VideoIndex
from egodepth.errors import UserError
from egodepth.progress import notice

SEEK_GAP = 8
"""A seek must spare the decoding of more frames than this, since it empties the decoder's pipeline."""


def pictures(file: VideoFile, index: VideoIndex, numbers: Int[np.ndarray, " n"]) -> Generator[av.VideoFrame]:
    """One picture for each rising number. The nearest sound one stands in for a picture that is damaged."""
    picture, damaged = None, False
    with ExitStack() as files:
        container, stream = files.enter_context(file.open())
        for key, run in _runs(index, numbers):
            targets = index.stamps[run].tolist()
            decoded: Iterator[tuple[int, av.VideoFrame]]
            if index.keys is None:
                decoded = enumerate(decode(stream, islice(packets(container, stream), index.whole_packets)))
            else:
                rest = _from_key(container, stream, index.keys, key) if key else packets(container, stream)
                if rest is None:
                    files.close()
                    container, stream = files.enter_context(file.open())
                    rest = _skip_to(packets(container, stream), index.keys[key])
                stream.codec_context.flush_buffers()
                needed = _needed(stream, rest, set(targets))
                decoded = ((each.pts, each) for each in decode(stream, needed) if each.pts is not None)
            stamp = -np.inf
            for number, target in zip(run, targets, strict=True):
                while stamp < target and (following := next(decoded, None)):
                    stamp, picture = following
                if picture is None:
                    raise UserError(f"{file.path} is damaged at frame {number}. Leave it out with --start or --end.")
                if stamp != target and not damaged:
                    damaged = True
                    notice(f"Frame {number} of {file.path} is damaged; its neighbour stands in.")
                yield picture


def decode(stream: VideoStream, rest: Iterable[av.Packet]) -> Iterator[av.VideoFrame]:
    """Pictures in display order."""
    for packet in chain(rest, [None]):
        try:
            yield from stream.codec_context.decode(packet)
        except av.FFmpegError:
            continue


def _runs(index: VideoIndex, numbers: Int[np.ndarray, " n"]) -> list[tuple[int, Int[np.ndarray, " m"]]]:
    """The numbers, split wherever a seek pays, each part with the keyframe that it is decoded from."""
    starts = np.zeros(1, int) if index.keys is None else index.stamps.searchsorted(index.keys)
    keys = starts.searchsorted(numbers, "right") - 1
    seeks = np.flatnonzero(starts[keys[1:]] - numbers[:-1] > SEEK_GAP) + 1
    return [(int(keys[at]), run) for at, run in zip([0, *seeks], np.split(numbers, seeks), strict=True) if len(run)]


def _needed(stream: VideoStream, rest: Iterable[av.Packet], wanted: set[int]) -> Iterator[av.Packet]:
    """Up to the last one that is wanted. H.264 marks those that no other depends on, so unwanted ones cost nothing."""
    codec = stream.codec_context
    for packet in rest:
        if codec.name == "h264":
            codec.skip_frame = "DEFAULT" if packet.pts in wanted else "NONREF"
        yield packet
        wanted.discard(packet.pts)
        if not wanted:
            return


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
