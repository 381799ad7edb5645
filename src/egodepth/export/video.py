"""Pictures beside their depth, as an H.264 MP4."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path

import cv2
import numpy as np
from jaxtyping import Float

from egodepth.data.calibration import Size
from egodepth.data.images import FOLDER_RATE
from egodepth.export.colour import Depth, Picture, colourise
from egodepth.files import atomic

TICKS = 90_000
"""In a second. The usual frame rates all divide it, NTSC's included."""
LONGEST_SIDE = 1920
"""Of each half, which keeps the whole within what players decode in hardware."""
ENCODER = {"preset": "superfast", "crf": "20", "bf": "0", "threads": "2"}
COLOURS = {"colorspace": "smpte170m", "color_range": "tv", "color_primaries": "bt709", "color_trc": "bt709"}
"""OpenCV's conversion is BT.601's; untagged, players would take large frames for BT.709."""


@contextmanager
def depth_video(
    path: Path, size: Size, seconds: Float[np.ndarray, " n"], brightest: float, units: str
) -> Iterator[Callable[[Picture, Depth], None]]:
    """Gives a function to call with each frame in turn. `seconds` are their times."""
    import av  # PyAV loads only when it is needed.

    zoom = min(1, LONGEST_SIDE / max(size))
    width, height = (max(1, round(side * zoom)) for side in size)
    order = np.arange(len(seconds))
    stamps = np.maximum.accumulate(np.rint((seconds - seconds[0]) * TICKS).astype(int) - order) + order
    usual = float(np.median(np.diff(stamps))) if len(stamps) > 1 else TICKS / FOLDER_RATE
    durations = dict(zip(stamps.tolist(), np.diff(stamps, append=stamps[-1] + round(usual)).tolist(), strict=True))
    waiting = iter(durations)
    canvas = np.zeros((height + height % 2, 2 * width, 3), np.uint8)  # H.264 halves colour, and needs even sides.

    with atomic(path) as scratch, av.open(f"file:{scratch.absolute()}", "w", "mp4", {"movflags": "faststart"}) as file:
        file.metadata["comment"] = f"units: {units}; brightest_depth: {brightest:.6g}"
        rate = Fraction(TICKS / usual).limit_denominator(1001)
        stream = file.add_stream("libx264", rate, ENCODER | COLOURS)
        codec = stream.codec_context
        codec.height, codec.width, codec.pix_fmt = len(canvas), 2 * width, "yuv420p"
        stream.time_base = codec.time_base = Fraction(1, TICKS)

        def encode(frame: av.VideoFrame | None) -> None:
            for packet in stream.encode(frame):
                packet.duration = durations[packet.pts or 0]
                file.mux(packet)

        def add(rgb: Picture, depth: Depth) -> None:
            canvas[:height, :width] = _fitted(rgb, (width, height))
            canvas[:height, width:] = _fitted(colourise(depth, brightest), (width, height))
            canvas[height:] = canvas[height - 1]
            planes = np.asarray(cv2.cvtColor(canvas, cv2.COLOR_RGB2YUV_I420), np.uint8)
            frame = av.VideoFrame.from_ndarray(planes, "yuv420p")
            frame.pts, frame.time_base = next(waiting), Fraction(1, TICKS)
            encode(frame)

        yield add
        encode(None)


def _fitted(picture: Picture, size: Size) -> Picture:
    """Scaled to fit, between black bars if it has another shape."""
    rows, columns = picture.shape[:2]
    if (columns, rows) == size:
        return picture
    zoom = min(size[0] / columns, size[1] / rows)
    width, height = max(1, round(columns * zoom)), max(1, round(rows * zoom))
    fitted = np.zeros((size[1], size[0], 3), np.uint8)
    left, top = (size[0] - width) // 2, (size[1] - height) // 2
    fitted[top : top + height, left : left + width] = cv2.resize(picture, (width, height), interpolation=cv2.INTER_AREA)
    return fitted
