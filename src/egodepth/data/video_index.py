"""A video's frames, counted from its packets without decoding them."""

import hashlib
import io
import zlib
from dataclasses import dataclass

import av
import numpy as np
from av.container import InputContainer
from av.video.stream import VideoStream
from jaxtyping import Float, Int

from egodepth.data.limits import MAX_FRAMES
from egodepth.data.video_file import VideoFile, packets
from egodepth.errors import UserError
from egodepth.progress import notice

BLANK = bytes(16)
"""What a packet starts or ends with where the camera reserved room on the card and never filled it."""


@dataclass(frozen=True)
class VideoIndex:
    stamps: Int[np.ndarray, " n"]
    """Each frame's timestamp, rising; or its number, where `keys` is None."""
    seconds: Float[np.ndarray, " n"]
    keys: Int[np.ndarray, " k"] | None
    """The keyframes' timestamps. None if timestamps don't tell the frames' order: then frames must be counted."""
    whole_packets: int
    """How many come before any that a power loss tore."""
    digest: str


def index_video(file: VideoFile) -> VideoIndex:
    with file.open() as (container, stream):
        digest = hashlib.sha256(stream.codec_context.extradata or b"")
        shown, keys = [], []
        total = whole = padded = kept = 0
        torn = False
        for total, packet in enumerate(packets(container, stream), 1):
            if max(total, stream.frames if container.format.name != "avi" else 0) > MAX_FRAMES:
                raise UserError(f"{file.path} has over {MAX_FRAMES // 10**6} million frames. Cut it into parts.")
            if packet.is_keyframe:
                keys.append(packet.pts)
            if keys:
                data = memoryview(packet)
                digest.update(zlib.crc32(data).to_bytes(4))
                if not packet.is_discard:
                    shown.append(packet.pts)
                if data[: len(BLANK)] != BLANK or stream.codec_context.name == "rawvideo":
                    whole, kept = total, len(shown)
                    # Some cameras pad every frame with zeros, so only the one frame that ends in them is suspect.
                    blank_end = data[-len(BLANK) :] == BLANK
                    torn = packet.is_corrupt or (blank_end and not padded and total > 1)
                    padded += blank_end
        torn = torn or (container.format.name == "mpegts" and _ends_within_a_cell(file))
        shown, whole = shown[: max(0, kept - torn)], whole - torn
        if not shown:
            raise UserError(f"{file.path} holds no whole frame. Check that it plays, or move it away.")
        period = 1 / float(stream.guessed_rate or stream.average_rate or 25)
        # AVI and a rebuilt index store no display times, so FFmpeg's are guesses once frames are stored out of order.
        guessed = (container.format.name == "avi" or file.header) and stream.codec_context.has_b_frames
        timed = not guessed and None not in shown + keys and len(set(shown)) == len(shown)
        if timed and (np.diff(np.array(keys)) > 0).all():
            stamps = np.sort(np.array(shown))
            stamps = stamps[stamps >= keys[0]]
            seconds = (stamps - stamps[:1]) * float(stream.time_base or 1)
            index = VideoIndex(stamps, seconds, np.array(keys), whole, digest.hexdigest())
        else:
            stamps = np.arange(len(shown))
            index = VideoIndex(stamps, stamps * period, None, whole, digest.hexdigest())
        lasts = float(index.seconds.max(initial=0)) + period
        if whole < total or file.header or _ends_early(file, container, stream, len(shown), lasts + 2 * period):
            notice(f"{file.path} looks cut off. Using the {len(stamps)} frames that it has ({lasts:.1f} s).")
        return index


def _ends_within_a_cell(file: VideoFile) -> bool:
    """A transport stream states no length, but it is made of cells of 188 or 204 bytes that start with a G."""
    with file.path.open("rb") as content:
        content.seek(max(0, content.seek(0, io.SEEK_END) - 204))
        tail = content.read()
    return b"G" not in (tail[:1], tail[-188:][:1])


def _ends_early(file: VideoFile, container: InputContainer, stream: VideoStream, frames: int, seconds: float) -> bool:
    """Whether the header promises more than there is, or lacks the length that is filled in last."""
    if stream.frames and stream.duration and stream.time_base:
        return frames < stream.frames and seconds < float(stream.duration * stream.time_base)
    if container.format.name == "avi" or (container.format.name.startswith("matroska") and not container.duration):
        return not stream.frames
    promised = (container.duration or 0) / av.time_base
    return seconds < promised and _last_second(file) + 0.2 < promised


def _last_second(file: VideoFile) -> float:
    """The time at which the last track ends, since sound may outlast the picture."""
    with file.open() as (container, _):
        timed = (packet for packet in packets(container) if packet.pts is not None and packet.time_base)
        return max((float(((p.pts or 0) + (p.duration or 0)) * p.time_base) for p in timed), default=0)
