"""A model's depth on some scenes, and how good that is."""

from dataclasses import dataclass

import numpy as np

from egodepth.evaluation.depth import Scores
from egodepth.model import Model, ModelCard
from egodepth.report.runs import Record
from egodepth.report.scenes import Scene, Scenes, shrunk

SHOWN_SIDE = 720


@dataclass(frozen=True)
class Reading:
    depth: np.ndarray
    """No larger than it is shown."""
    scores: Scores | None

    @property
    def error(self) -> float | None:
        return self.scores.abs_rel if self.scores else None


@dataclass(frozen=True)
class Trial:
    scenes: Scenes
    clean: list[Reading]
    spoiled: list[Reading]

    @property
    def error(self) -> float | None:
        return mean_of([reading.error for reading in self.clean])

    @property
    def spread(self) -> float:
        """Of log depth within a picture."""
        return float(np.mean([np.log(reading.depth[::4, ::4]).std() for reading in self.clean]))


@dataclass(frozen=True)
class Subject:
    """A run, and how its model did. The model itself is not kept, so many runs fit in memory."""

    record: Record
    card: ModelCard | None = None
    own: Trial | None = None
    """On the run's own exhibits."""
    shared: Trial | None = None
    """On the scenes that the page shows."""
    broken: bool = False
    """Whether its depth is not a positive number somewhere."""


class _Broken(Exception):
    pass


def examine(record: Record, model: Model, own: Scenes | None, shared: Scenes | None) -> Subject:
    try:
        on_shared = Trial(shared, _read(model, shared.clean), _read(model, shared.spoiled)) if shared else None
        on_own = on_shared if own is shared else Trial(own, _read(model, own.clean), []) if own else None
    except _Broken:
        return Subject(record, model.card, broken=True)
    return Subject(record, model.card, on_own, on_shared)


def difference(depths: list[np.ndarray]) -> float:
    """How far the two most unlike of these maps are apart, whatever their scales: about a share of the depth."""
    logs = np.log(np.stack([depth[::2, ::2].ravel() for depth in depths]))
    logs -= np.median(logs, axis=1, keepdims=True)
    return max(float(np.abs(logs - each).mean(1).max()) for each in logs)


def mean_of(values: list[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return float(np.mean(known)) if known else None


def _read(model: Model, scenes: list[Scene]) -> list[Reading]:
    readings = []
    for scene, depth in zip(scenes, model.depths((scene.rgb, scene.camera) for scene in scenes), strict=True):
        if not (np.isfinite(depth) & (depth > 0)).all():
            raise _Broken
        readings.append(Reading(shrunk(depth, SHOWN_SIDE), scene.scores(depth)))
    return readings
