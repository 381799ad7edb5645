"""Pictures with their depth: which frames are shown, and how they get into the page."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from egodepth.evaluation.depth import Sample
from egodepth.export.colour import brightest_depth, colourise
from egodepth.model.pictures import Picture, size_of
from egodepth.report.scenes import Scene, Scenes, shrunk
from egodepth.report.trials import SHOWN_SIDE, Reading, Trial, difference, mean_of
from egodepth.training.holdout import spread

ROW = 3
UNKNOWN = (74, 80, 92)


@dataclass(frozen=True)
class Inline:
    uri: str
    width: int
    height: int


@dataclass(frozen=True)
class Layer:
    run: int
    image: Inline
    error: float | None


@dataclass(frozen=True)
class Plate:
    """A picture, each run's depth under it, and perhaps the known depth under those."""

    title: str
    picture: Inline
    depths: list[Layer]
    known: Inline | None = None
    difference: float | None = None


def inline(rgb: Picture) -> Inline:
    small = shrunk(rgb, SHOWN_SIDE)
    jpeg = cv2.imencode(".jpg", cv2.cvtColor(small, cv2.COLOR_RGB2BGR), [cv2.IMWRITE_JPEG_QUALITY, 85])[1]
    return Inline("data:image/jpeg;base64," + base64.b64encode(jpeg.tobytes()).decode(), *size_of(small))


def galleries(scenes: Scenes, trials: dict[int, Trial]) -> dict[str, list[Plate]]:
    """Takes trials by their run's number. A run has one colour range, so that a change of scale in it shows."""
    ranges = {run: _brightest(trial) for run, trial in trials.items()}
    clean = list(zip(*(trial.clean for trial in trials.values()), strict=True))
    spoiled = zip(*(trial.spoiled for trial in trials.values()), strict=True)

    def plate(
        title: str, scene: Scene, readings: Sequence[Reading], known: bool = False, gap: float | None = None
    ) -> Plate:
        pairs = list(zip(ranges.items(), readings, strict=True))
        layers = [Layer(run, inline(colourise(each.depth, top)), each.error) for (run, top), each in pairs]
        truth = _known(scene.known, readings[0].depth, pairs[0][0][1]) if known and scene.known else None
        return Plate(title, inline(scene.rgb), layers, truth, gap)

    def plates(indices: Sequence[int], known: bool = False, gaps: Sequence[float] = ()) -> list[Plate]:
        return [
            plate(scenes.clean[i].name, scenes.clean[i], clean[i], known, gaps[i] if gaps else None) for i in indices
        ]

    found = {
        "clean": plates(spread(len(clean), ROW if scenes.reference else 2 * ROW)),
        "weather": [
            plate("Clean", scenes.clean[scenes.middle], clean[scenes.middle]),
            *(plate(scene.name, scene, readings) for scene, readings in zip(scenes.spoiled, spoiled, strict=True)),
        ],
    }
    if scenes.reference and (count := min(ROW, len(clean) // 2)):
        order = sorted(range(len(clean)), key=lambda i: mean_of([reading.error for reading in clean[i]]) or 0)
        found |= {"best": plates(order[:count], known=True), "worst": plates(order[::-1][:count], known=True)}
    if len(trials) > 1:
        gaps = [difference([reading.depth for reading in readings]) for readings in clean]
        found["differ"] = plates(np.argsort(gaps)[::-1][:ROW].tolist(), known=True, gaps=gaps)
    return found


def _brightest(trial: Trial) -> float:
    """From the nearer frames, or a close car would be one flat patch."""
    return float(np.percentile([brightest_depth([reading.depth]) for reading in trial.clean], 10))


def _known(sample: Sample, depth: np.ndarray, brightest: float) -> Inline:
    """In the colours that `depth` would have if it were right. A scan's thin lines are thickened."""
    truth = sample.truth.astype(np.float32)
    present = truth > 0
    scored = present if sample.mask is None else sample.mask
    scale = float(np.median(truth[scored]) / np.median(cv2.resize(depth, size_of(truth))[scored]))
    inverse = np.divide(1, truth, out=np.zeros_like(truth), where=present)
    if present.mean() < 0.1:
        inverse = cv2.dilate(inverse, np.ones((5, 5), np.uint8))
    colours = colourise(1 / np.maximum(inverse, 1e-6), brightest * scale)
    colours[inverse == 0] = UNKNOWN
    return inline(colours)
