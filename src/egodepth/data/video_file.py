"""Opening a video file, and only that file."""

import io
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import av
from av.container import InputContainer
from av.video.stream import VideoStream

from egodepth.data.footage import MAX_PIXELS
from egodepth.data.limits import UnreadableError, check_pixels

OPTIONS = {
    # None of these formats is a playlist, so a file can't send FFmpeg to another file or to an address.
    "format_whitelist": "mov,matroska,avi,mpegts,mpeg,mpegvideo,flv,asf,ogg,mxf,h264,hevc,ivf,yuv4mpegpipe,gif",
    "protocol_whitelist": "file",
    "max_pixels": str(MAX_PIXELS),
}
BLANK_START = 2**16
LONGEST_HOLE = 4096
"""Times in a row that FFmpeg may search 64 KB of a transport stream in vain."""


@dataclass(frozen=True)
class VideoFile:
    path: Path
    header: bytes = b""
    """A rebuilt index, which is read as if it stood before the file's own bytes."""

    @contextmanager
    def open(self) -> Iterator[tuple[InputContainer, VideoStream]]:
        with ExitStack() as files:
            content = files.enter_context(self.path.open("rb"))
            # FFmpeg would search all of such a file for its first frame.
            if not content.read(BLANK_START).strip(b"\0"):
                raise UnreadableError(f"Can't open {self.path}: it is empty, or was never written to. Move it away.")
            source: Any = _Prefixed(self.header, content) if self.header else f"file:{self.path.absolute()}"
            try:
                container = files.enter_context(av.open(source, "r", options=dict(OPTIONS)))
            except av.FFmpegError as error:
                raise UnreadableError(
                    f"Can't open {self.path} as a video: {error.strerror}. "
                    "Give an MP4, MOV, MKV, AVI or TS file, an image or a folder; playlists are not followed."
                ) from error
            stream = container.streams.best("video")
            if not isinstance(stream, VideoStream) or stream.codec_context is None:
                raise UnreadableError(f"{self.path} holds no video that can be decoded. Check that it plays.")
            check_pixels(self.path, (stream.codec_context.width, stream.codec_context.height))
            stream.codec_context.options = {"max_pixels": OPTIONS["max_pixels"]}
            stream.codec_context.thread_type = "AUTO"
            yield container, stream


def packets(container: InputContainer, *streams: av.stream.Stream) -> Iterator[av.Packet]:
    """These streams' packets from where the container stands, past holes and up to any damage that ends it."""
    misses = 0
    while misses < LONGEST_HOLE:
        try:
            for packet in container.demux(*streams):
                if packet.size:
                    misses = 0
                    yield packet
            return
        except BlockingIOError:
            misses += 1
        except av.InvalidDataError, av.EOFError:
            return


@dataclass
class _Prefixed:
    """The methods of a file that PyAV calls."""

    header: bytes
    file: io.BufferedReader
    position: int = 0

    def read(self, count: int) -> bytes:
        self.file.seek(max(0, self.position - len(self.header)))
        data = self.header[self.position : self.position + count] or self.file.read(count)
        self.position += len(data)
        return data

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self.position = offset + (0, self.position, len(self.header) + self.file.seek(0, io.SEEK_END))[whence]
        return self.position

    def tell(self) -> int:
        return self.position
