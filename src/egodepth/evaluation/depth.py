"""The Eigen protocol: which frames and pixels are scored, and against what."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path, PurePath

import numpy as np
from jaxtyping import Bool, Float, UInt8

from egodepth.data import text
from egodepth.data.calibration import Calibration
from egodepth.data.footage import Footage
from egodepth.data.kitti import KittiFrames
from egodepth.data.scans import Scanner, improved_files, read_depth_png, scan_file
from egodepth.errors import UserError
from egodepth.evaluation.metrics import FARTHEST, METRICS, NEAREST, Scores, compare, summarise
from egodepth.progress import notice

__all__ = ["METRICS", "Predict", "Sample", "Scores", "evaluate", "post_processed", "samples", "score", "summarise"]

Predict = Callable[[UInt8[np.ndarray, "h w 3"], Calibration | None], Float[np.ndarray, "rows columns"]]

CROP_ROWS, CROP_COLUMNS = (0.40810811, 0.99189189), (0.03594771, 0.96405229)
"""Garg's crop, as fractions of the picture."""


@dataclass(frozen=True)
class Sample:
    name: PurePath
    rgb: UInt8[np.ndarray, "rows columns 3"]
    truth: Float[np.ndarray, "h w"]
    """Metres."""
    calibration: Calibration | None = None
    mask: Bool[np.ndarray, "h w"] | None = None
    """The pixels to score. By default, those whose truth is nearer than 80 m."""


@dataclass(frozen=True)
class Samples(Iterator[Sample]):
    """One pass over samples whose number is known."""

    _rest: Iterator[Sample]
    total: int

    def __next__(self) -> Sample:
        return next(self._rest)


def in_range(truth: Float[np.ndarray, "h w"]) -> Bool[np.ndarray, "h w"]:
    return (truth > NEAREST) & (truth < FARTHEST)


def eigen_mask(truth: Float[np.ndarray, "h w"]) -> Bool[np.ndarray, "h w"]:
    (top, bottom), (left, right) = (np.array([CROP_ROWS, CROP_COLUMNS]) * np.c_[list(truth.shape)]).astype(int)
    crop = np.zeros(truth.shape, bool)
    crop[top:bottom, left:right] = True
    return crop & in_range(truth)


def score(sample: Sample, depth: Float[np.ndarray, "rows columns"], median_scaling: bool = True) -> Scores:
    mask = in_range(sample.truth) if sample.mask is None else sample.mask
    if not mask.any():
        raise UserError(f"{sample.name} has no true depth where it is scored. Restore its scan or its depth map.")
    try:
        return compare(sample.truth, depth, mask, median_scaling)
    except UserError as error:
        raise UserError(f"Can't score {sample.name}: {error}") from error


def evaluate(predict: Predict, frames: Iterable[Sample], median_scaling: bool = True) -> dict[str, float]:
    return summarise([score(sample, predict(sample.rgb, sample.calibration), median_scaling) for sample in frames])


def post_processed(predict: Predict) -> Predict:
    """Averages inverse depth with that of the mirrored picture. Near each side, only one of the two is used."""

    def both_ways(rgb: np.ndarray, camera: Calibration | None) -> np.ndarray:
        plain = 1 / predict(rgb, camera)
        mirrored = 1 / predict(np.ascontiguousarray(rgb[:, ::-1]), camera and _mirrored(camera))[:, ::-1]
        left = 1 - (20 * (np.linspace(0, 1, plain.shape[1], dtype=np.float32) - 0.05)).clip(0, 1)
        weight = (1 + left - left[::-1]) / 2
        return 1 / (weight * mirrored + (1 - weight) * plain)

    return both_ways


def _mirrored(camera: Calibration) -> Calibration:
    k1, k2, p1, p2, k3 = camera.distortion
    return camera.model_copy(update={"cx": camera.width - 1 - camera.cx, "distortion": (k1, k2, p1, -p2, k3)})


def has_scans(footages: Sequence[Footage]) -> bool:
    return any(path.is_file() for each in footages for at in each.wanted for path in _candidates(each, at, None))


def samples(footages: Sequence[Footage], improved_truth: Path | None = None, most: int | None = None) -> Samples:
    """The frames that have true depth, read one at a time. Missing truth is reported now, before any work is done.

    Of more than `most` frames, every second, third or so on is taken.
    """
    found = [(footage, _truth_files(footage, improved_truth)) for footage in footages]
    if not any(files for _, files in found):
        where = f"in {improved_truth}" if improved_truth else "(KITTI's velodyne_points)"
        raise UserError(
            f"No frame of the input has true depth {where}. "
            "Give KITTI frames with their scans, or a folder of 16-bit depth maps with --improved-truth."
        )
    if most:
        stride, counter = math.ceil(sum(len(files) for _, files in found) / most), count()
        found = [(each, {at: files[at] for at in files if next(counter) % stride == 0}) for each, files in found]
    return Samples(_read(found, improved=improved_truth is not None), sum(len(files) for _, files in found))


def _truth_files(footage: Footage, improved: Path | None) -> dict[int, Path]:
    positions = footage.wanted
    candidates = {position: _candidates(footage, position, improved) for position in positions}
    files = {position: file for position, paths in candidates.items() for file in paths if file.is_file()}
    if missing := [footage.number(position) for position in positions if position not in files]:
        lack = f"{footage.path} has no true depth for frames {text.spans(missing)}"
        # A list's score is only comparable if it is whole. The improved maps never cover a drive's ends.
        if footage.listed is not None and improved is None and isinstance(footage, KittiFrames):
            wanted = scan_file(footage.camera, missing[0])
            raise UserError(f"{lack}. Fetch their scans, such as {wanted}, or take them off the list.")
        if files or isinstance(footage, KittiFrames):
            notice(f"{lack}; they are left out.")
    return files


def _candidates(footage: Footage, position: int, improved: Path | None) -> list[Path]:
    camera, number = footage.camera if isinstance(footage, KittiFrames) else None, footage.number(position)
    if improved is None:
        return [scan_file(camera, number)] if camera else []
    return improved_files(improved, camera, number) if camera else [improved / f"{footage.name(position)}.png"]


def _read(found: list[tuple[Footage, dict[int, Path]]], improved: bool) -> Iterator[Sample]:
    for footage, files in found:
        scanner = None
        if files and not improved and isinstance(footage, KittiFrames):
            scanner = Scanner.of(footage.camera, footage.size)
        for frame in footage.read(files):
            truth = scanner.depth(files[frame.position]) if scanner else read_depth_png(files[frame.position])
            yield Sample(frame.name, frame.rgb, truth, footage.calibration, eigen_mask(truth) if scanner else truth > 0)
