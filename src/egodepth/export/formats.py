"""The files that a depth map can be written as."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path, PurePath

import cv2
import numpy as np
from PIL.PngImagePlugin import putchunk

from egodepth.data.calibration import Calibration
from egodepth.errors import unknown
from egodepth.export.cloud import write_ply
from egodepth.export.colour import Depth, Picture, colourise_bgr
from egodepth.files import atomic

SUFFIXES = {"npy": ".npy", "png16": ".png", "color": ".color.png", "ply": ".ply"}
"""The formats with a file for each frame."""
WHOLE_SUFFIXES = {"video": ".mp4", "fused": ".ply"}
"""Those with one for each recording."""
PNG_SCALES = {"metres": 256, "relative": 4096}
"""Levels in one unit. They reach 256 metres, as KITTI's do, and a relative depth of 16."""
PNG_HEADER_BYTES = 33
LEGEND = "depth.json"


def known_formats(names: Iterable[str]) -> tuple[str, ...]:
    formats = tuple(dict.fromkeys(part.strip().lower() for name in names for part in name.split(",")))
    for name in formats:
        if name not in SUFFIXES | WHOLE_SUFFIXES:
            raise unknown("format", name, SUFFIXES | WHOLE_SUFFIXES)
    return formats


def legend(units: str) -> bytes:
    """What the numbers in a folder of outputs mean. It depends on the units alone, so commands can share a folder."""
    meaning = {
        "units": units,
        "npy": "float32 depth along the camera's axis",
        "png16": "depth times png16_scale; 65535 means that far or farther",
        "png16_scale": PNG_SCALES[units],
    }
    return (json.dumps(meaning, indent=2) + "\n").encode()


@dataclass(frozen=True)
class DepthWriter:
    folder: Path
    formats: tuple[str, ...]
    units: str
    brightest: float = 1
    """The depth at the top of the colour scale."""

    def paths(self, name: PurePath) -> dict[str, Path]:
        return {kind: self.folder / f"{name}{SUFFIXES[kind]}" for kind in self.formats}

    def write(self, name: PurePath, rgb: Picture, depth: Depth, camera: Calibration) -> None:
        for kind, path in self.paths(name).items():
            with atomic(path) as scratch:
                match kind:
                    case "npy":
                        np.save(scratch, depth)
                    case "png16":
                        scale = PNG_SCALES[self.units]
                        levels = np.rint(depth * scale).clip(1, 65535).astype(np.uint16)  # Readers take 0 for a gap.
                        _write_png(scratch, levels, units=self.units, scale=str(scale))
                    case "color":
                        colours = colourise_bgr(depth, self.brightest)
                        _write_png(scratch, colours, units=self.units, brightest_depth=f"{self.brightest:.6g}")
                    case "ply":
                        write_ply(scratch, rgb, depth, camera, self.units)


def _write_png(path: Path, pixels: np.ndarray, **text: str) -> None:
    """OpenCV compresses twice as fast as Pillow, but writes no text."""
    encoded = cv2.imencode(".png", pixels)[1].data
    with path.open("wb") as file:
        file.write(encoded[:PNG_HEADER_BYTES])
        for key, value in text.items():
            putchunk(file, b"tEXt", f"{key}\0{value}".encode())
        file.write(encoded[PNG_HEADER_BYTES:])
