"""A model's depth for every frame of some footage, as files."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from egodepth.data.calibration import Calibration
from egodepth.data.camera_files import camera_from_fov, fit_camera
from egodepth.data.footage import Footage, Frame
from egodepth.data.selection import Selection
from egodepth.export.colour import Depth, Picture, brightest_depth
from egodepth.export.formats import LEGEND, DepthWriter, legend
from egodepth.export.overlap import WAITING, in_background, read_ahead
from egodepth.export.targets import check_targets, source_files
from egodepth.files import atomic
from egodepth.model import Model
from egodepth.model.pictures import size_of
from egodepth.progress import bar

COLOUR_SAMPLES = 7
"""Frames, spread over all the footage, that fix the colour range before the first is written."""

Chosen = list[tuple[Footage, Sequence[int]]]


@dataclass(frozen=True)
class Written:
    folder: Path
    frames: int
    formats: tuple[str, ...]
    units: str


def wanted_positions(footage: Footage) -> Sequence[int]:
    return range(len(footage)) if footage.listed is None else footage.listed


def write_predictions(
    model: Model, footages: Sequence[Footage], selection: Selection, writer: DepthWriter, overwrite: bool
) -> Written:
    chosen: Chosen = [(footage, wanted_positions(footage)) for footage in footages]
    total = sum(len(positions) for _, positions in chosen)
    targets = [path for each, places in chosen for place in places for path in writer.paths(each.name(place)).values()]
    key, meaning = writer.folder / LEGEND, legend(model.units)
    if not (key.is_file() and key.read_bytes() == meaning):
        targets.append(key)
    check_targets(targets, [*source_files(footages), selection.camera], overwrite)

    if "color" in writer.formats:
        samples = _predicted(model, _spread(chosen, total), selection)
        writer = replace(writer, brightest=brightest_depth(depth for _, _, depth in samples))
    with atomic(key) as scratch:
        scratch.write_bytes(meaning)

    def write(result: tuple[Frame, Calibration, Depth]) -> None:
        frame, camera, depth = result
        writer.write(frame.name, frame.rgb, depth, camera)

    with bar("Predicting", total) as progress:
        for _ in in_background(write, _predicted(model, chosen, selection), threads=WAITING):
            progress.advance()
    return Written(writer.folder, total, writer.formats, model.units)


def _predicted(model: Model, chosen: Chosen, selection: Selection) -> Iterator[tuple[Frame, Calibration, Depth]]:
    shots = read_ahead(
        (frame, model.camera_for(frame.rgb, _known_camera(footage, frame, selection)))
        for footage, positions in chosen
        for frame in footage.read(positions)
    )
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


def _spread(chosen: Chosen, total: int) -> Chosen:
    picks, samples = np.unique(np.linspace(0, total - 1, COLOUR_SAMPLES).astype(int)), Chosen()
    for footage, positions in chosen:
        if mine := [positions[pick] for pick in picks if 0 <= pick < len(positions)]:
            samples.append((footage, mine))
        picks -= len(positions)
    return samples
