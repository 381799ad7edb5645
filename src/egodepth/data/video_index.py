"""A video's frames, counted from its packets without decoding them."""

import hashlib
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from av.video.stream import VideoStream
from jaxtyping import Float, Int

from egodepth.data.footage import MAX_PIXELS
from egodepth.errors import UserError
from egodepth.progress import notice

OPTIONS = {
    # None of these formats is a playlist, so a file can't send FFmpeg to another file or to an address.
    "format_whitelist": "mov,matroska,avi,mpegts,mpeg,mpegvideo,flv,asf,ogg,mxf,h264,hevc,ivf,yuv4mpegpipe,gif",
    "protocol_whitelist": "file",
    "max_pixels": str(MAX_PIXELS),
}


@contextmanager
def open_video(path: Path) -> Iterator[tuple[InputContainer, VideoStream]]:
    try:
        container = av.open(f"file:{path.absolute()}", options=dict(OPTIONS))
    except av.FFmpegError as error:
        raise UserError(
            f"Can't open {path} as a video: {error.strerror}. Give an MP4, MOV, MKV, AVI or TS file, an image or a "
            "folder. An MP4 that was cut off before its index was written needs a repair tool such as untrunc."
        ) from error
    with container:
        stream = container.streams.best("video")
        if not isinstance(stream, VideoStream) or stream.codec_context is None:
            raise UserError(f"{path} holds no video that can be decoded. Check that it is the right file.")
        stream.codec_context.options = {"max_pixels": OPTIONS["max_pixels"]}
        stream.codec_context.thread_type = "AUTO"
        yield container, stream


def packets(container: InputContainer, stream: VideoStream) -> Iterator[av.Packet]:
    """The stream's packets from where the container stands, up to any damage that ends it."""
    try:
        yield from (packet for packet in container.demux(stream) if packet.size)
    except (av.InvalidDataError, av.EOFError):
        return


@dataclass(frozen=True)
class VideoIndex:
    stamps: Int[np.ndarray, " n"]
    """Each frame's timestamp, rising; or its number, where `keys` is None."""
    seconds: Float[np.ndarray, " n"]
    keys: Int[np.ndarray, " k"] | None
    """The keyframes' timestamps. None if timestamps don't tell the frames' order: then frames must be counted."""
    digest: str


def index_video(path: Path) -> VideoIndex:
    with open_video(path) as (container, stream):
        digest = hashlib.sha256(stream.codec_context.extradata or b"")
        shown, keys, cut = [], [], False
        for packet in packets(container, stream):
            if packet.is_keyframe:
                keys.append(packet.pts)
            if keys:
                digest.update(zlib.crc32(memoryview(packet)).to_bytes(4))
                cut = packet.is_corrupt
                if not packet.is_discard:
                    shown.append(packet.pts)
        if cut:
            del shown[-1:]
        if not shown:
            raise UserError(f"{path} holds no whole frame. Check that it plays, or move it away.")
        tick = float(stream.time_base or 1)
        period = 1 / float(stream.guessed_rate or stream.average_rate or 25)
        # AVI stores no display times, so FFmpeg's are guesses once frames are stored out of order.
        guessed = container.format.name == "avi" and stream.codec_context.has_b_frames
        timed = not guessed and None not in shown + keys and len(set(shown)) == len(shown)
        if timed and (np.diff(np.array(keys)) > 0).all():
            stamps = np.sort(np.array(shown))
            stamps = stamps[stamps >= keys[0]]
            index = VideoIndex(stamps, (stamps - stamps[:1]) * tick, np.array(keys), digest.hexdigest())
        else:
            stamps = np.arange(len(shown))
            index = VideoIndex(stamps, stamps * period, None, digest.hexdigest())
        lasts = float(index.seconds.max(initial=0)) + period
        if cut or _ends_early(container, stream, len(shown), lasts):
            notice(f"{path} is cut off. Using the {len(stamps)} frames that it has ({lasts:.1f} s).")
        return index


def _ends_early(container: InputContainer, stream: VideoStream, frames: int, seconds: float) -> bool:
    """Whether the header promises more than there is. Sound may outlast the picture by a little."""
    if stream.frames and stream.duration and stream.time_base:
        return frames < stream.frames and seconds < 0.99 * float(stream.duration * stream.time_base)
    return seconds + 1 < (container.duration or 0) / av.time_base
