"""A new index for an MP4 or MOV whose camera lost power before it wrote one. The file itself is left as it is."""

import re
import struct
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from itertools import islice
from pathlib import Path

import av
from av.video.codeccontext import VideoCodecContext

from egodepth.data.limits import MAX_FRAMES
from egodepth.data.mp4_scan import Sample, find_frames
from egodepth.data.video_file import OPTIONS, VideoFile
from egodepth.errors import UserError

USUAL_RATE = Fraction(30)
MOST_PEERS = 8
TAIL = 12
ENTRIES = {"h264": (b"avc1", b"avcC"), "hevc": (b"hvc1", b"hvcC")}


@dataclass(frozen=True)
class Encoding:
    codec: str
    parameters: bytes
    rate: av.AVRational | None = None
    peer: Path | None = None
    """The whole file that this was taken from."""


IN_THE_FRAMES = (
    Encoding("h264", b"\x01\x00\x00\x00\xff\xe0\x00"),
    Encoding("hevc", b"\x01" + bytes(20) + b"\x03\x00"),
)
"""Records with no parameters, for cameras that repeat them before each keyframe."""


def is_mp4(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(8)[4:] in (b"ftyp", b"mdat", b"wide", b"free", b"skip")


def repair(path: Path, peers: Sequence[Path]) -> tuple[VideoFile, Path | None] | None:
    """The file with an index, and the peer whose encoding it shares. `peers` are the command's other videos."""
    keys: dict[str, bytes] = {}
    for encoding in (*_encodings_of(path, peers), *IN_THE_FRAMES):
        if encoding.codec not in keys:
            keys[encoding.codec] = _first_keyframe(path, encoding.codec)
        if codec := _decoder_of(keys[encoding.codec], encoding):
            frames = list(islice(find_frames(path, encoding.codec), MAX_FRAMES + 1))
            return VideoFile(path, _header(frames, encoding, codec)), encoding.peer
    return None


def _encodings_of(path: Path, peers: Sequence[Path]) -> Iterator[Encoding]:
    """The nearest files whose names differ only in their digits come first: they are from the same lens."""
    places = {peer: place for place, peer in enumerate(peers)}

    def distance(peer: Path) -> tuple[bool, int]:
        unlike = re.sub("[0-9]+", "", str(peer)) != re.sub("[0-9]+", "", str(path))
        return unlike, abs(places[peer] - places.get(path, 0))

    others = sorted((peer for peer in peers if peer != path and peer.is_file()), key=distance)
    for peer in others[:MOST_PEERS]:
        with suppress(UserError), VideoFile(peer).open() as (_, stream):
            codec = stream.codec_context
            if codec.name in ENTRIES and codec.extradata and codec.extradata[0] == 1:
                yield Encoding(codec.name, codec.extradata, stream.guessed_rate, peer)


def _first_keyframe(path: Path, codec: str) -> bytes:
    frame = next((frame for frame in islice(find_frames(path, codec), 1000) if frame.is_key), Sample(0, 0, True))
    with path.open("rb") as file:
        file.seek(frame.start)
        return file.read(frame.stop - frame.start)


def _decoder_of(keyframe: bytes, encoding: Encoding) -> VideoCodecContext | None:
    """A decoder that has read this frame with no fault, as one with another camera's parameters does not."""
    codec, picture = _decoded(keyframe, encoding)
    if picture and encoding.codec == "hevc":
        # It reports no such fault. But it stops before the frame's last bytes, or reads on beyond them.
        tail = keyframe.rstrip(b"\0")[-TAIL:]
        altered = keyframe.replace(tail, bytes(byte ^ 0x55 for byte in tail))
        if _decoded(altered, encoding)[1] == picture or _decoded(_lengthened(keyframe), encoding)[1] != picture:
            return None
    return codec if picture else None


def _lengthened(frame: bytes) -> bytes:
    """With bytes of no meaning at the end of its last unit."""
    start = 0
    while (stop := start + 4 + int.from_bytes(frame[start : start + 4])) < len(frame):
        start = stop
    unit = frame[start + 4 :].rstrip(b"\0") + b"\x55" * TAIL
    return frame[:start] + len(unit).to_bytes(4) + unit


def _decoded(frame: bytes, encoding: Encoding) -> tuple[VideoCodecContext, bytes | None]:
    codec = av.CodecContext.create(encoding.codec, "r")
    assert isinstance(codec, VideoCodecContext)
    codec.extradata, codec.thread_count = encoding.parameters, 1
    codec.options = {"err_detect": "explode", "max_pixels": OPTIONS["max_pixels"]}
    with suppress(av.FFmpegError):
        for picture in [*codec.decode(av.Packet(frame)), *codec.decode(None)] if frame else []:
            return codec, None if picture.is_corrupt else picture.to_ndarray(format="rgb24").tobytes()
    return codec, None


def _header(frames: list[Sample], encoding: Encoding, codec: VideoCodecContext) -> bytes:
    """The least that FFmpeg needs of a `moov` box, and the start of an `mdat` that runs to the end of the file."""
    rate, count = encoding.rate or codec.framerate or USUAL_RATE, len(frames)
    kind, record = ENTRIES[encoding.codec]
    entry = _box(kind, struct.pack(">6xH16xHH50x", 1, codec.width, codec.height), _box(record, encoding.parameters))
    keys = [number for number, frame in enumerate(frames, 1) if frame.is_key]

    def shifted(by: int) -> bytes:
        tables = (
            _box(b"stsd", _numbers(1), entry),
            _box(b"stts", _numbers(1, count, rate.denominator)),
            _box(b"stss", _numbers(len(keys), *keys)),
            _box(b"stsc", _numbers(1, 1, 1, 1)),
            _box(b"stsz", _numbers(0, count, *(frame.stop - frame.start for frame in frames))),
            _box(b"co64", _numbers(count), struct.pack(f">{count}Q", *(frame.start + by for frame in frames))),
        )
        clock = _box(b"mdhd", _numbers(0, 0, rate.numerator, 0, 0))
        media = _box(b"mdia", clock, _box(b"hdlr", bytes(8), b"vide", bytes(13)), _box(b"minf", _box(b"stbl", *tables)))
        return _box(b"moov", _box(b"trak", media)) + bytes(4) + b"mdat"

    return shifted(len(shifted(0)))


def _box(kind: bytes, *parts: bytes) -> bytes:
    return (8 + sum(map(len, parts))).to_bytes(4) + kind + b"".join(parts)


def _numbers(*values: int) -> bytes:
    """A box's version and flags, which are zero, and then these."""
    return struct.pack(f">4x{len(values)}I", *values)
