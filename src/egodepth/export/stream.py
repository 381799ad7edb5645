"""Frames of some footage, with a model's depth for each."""

from collections import deque
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from egodepth.data.calibration import Calibration
from egodepth.data.camera_checks import camera_from_fov, fit_camera
from egodepth.data.footage import Footage, Frame
from egodepth.data.selection import Selection
from egodepth.export.colour import Depth, Picture
from egodepth.export.overlap import read_ahead, room_for
from egodepth.model import Model
from egodepth.model.pictures import size_of

SAMPLES = 7

Chosen = list[tuple[Footage, Sequence[int]]]
Predicted = tuple[Frame, Calibration, Depth]


def predicted(model: Model, chosen: Chosen, selection: Selection) -> Iterator[Predicted]:
    seen = (
        (frame, model.camera_for(frame.rgb, _known_camera(footage, frame, selection)))
        for footage, positions in chosen
        for frame in footage.read(positions)
    )
    shots = read_ahead(seen, min(room_for(footage.size) for footage, _ in chosen))
    waiting: deque[tuple[Frame, Calibration]] = deque()

    def pictures() -> Iterator[tuple[Picture, Calibration]]:
        for frame, camera in shots:
            waiting.append((frame, camera))
            yield frame.rgb, camera

    for depth in model.depths(pictures()):
        yield *waiting.popleft(), depth


def _known_camera(footage: Footage, frame: Frame, selection: Selection) -> Calibration | None:
    """The footage's camera is for its first picture's size, and a folder may hold others."""
    size = size_of(frame.rgb)
    if selection.fov is not None:
        return camera_from_fov(size, selection.fov)
    if footage.calibration is None:
        return None
    return fit_camera(footage.calibration, size, str(selection.camera or footage.path), Path(frame.name))


def spread(chosen: Chosen) -> Chosen:
    """A few frames from all over the footage."""
    total = sum(len(positions) for _, positions in chosen)
    picks, samples = np.unique(np.linspace(0, total - 1, SAMPLES).astype(int)), Chosen()
    for footage, positions in chosen:
        if mine := [positions[pick] for pick in picks if 0 <= pick < len(positions)]:
            samples.append((footage, mine))
        picks -= len(positions)
    return samples
