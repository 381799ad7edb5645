"""What a run was given: its cameras and their masks, the path that they took, and its recipe."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from jaxtyping import Float

from egodepth.data.calibration import Calibration
from egodepth.model.pictures import size_of
from egodepth.report.curves import round_step
from egodepth.report.galleries import Inline, inline
from egodepth.report.trials import Subject
from egodepth.training.exhibits import CAMERAS, View
from egodepth.training.judge import HINT_METRES

MAP_SIDE = 200
MASK_COLOUR = np.array([255, 40, 110])


@dataclass(frozen=True)
class CameraCard:
    camera: Calibration
    picture: Inline | None = None
    masked: float = 0
    """The share of the picture that was left out."""
    note: str | None = None


@dataclass(frozen=True)
class Map:
    name: str
    points: list[tuple[float, float]]
    length: float
    unit: str
    bar: float
    bar_width: float


@dataclass(frozen=True)
class Setting:
    name: str
    values: list[str]
    differs: bool


def cameras(subject: Subject) -> list[CameraCard]:
    if exhibits := subject.record.exhibits:
        return [_camera(view) for view in exhibits.views]
    return [CameraCard(camera) for camera in subject.card.cameras[:CAMERAS]] if subject.card else []


def maps(subject: Subject) -> list[Map]:
    """In metres if the model's depth is, since it may have left the hints' scale and is the one that was measured."""
    exhibits, zoom, unit = subject.record.exhibits, 1.0, "relative units"
    scales = [reading.scores.scale for reading in subject.own.clean if reading.scores] if subject.own else []
    if scales and subject.card and subject.card.units == "metres":
        zoom, unit = HINT_METRES / float(np.median(scales)), "m"
    return (
        [_map(route.name, zoom * route.positions.astype(float), unit) for route in exhibits.routes] if exhibits else []
    )


def settings(subjects: Sequence[Subject]) -> list[Setting]:
    """Each setting's value in each run. A model with no recipe still knows its networks."""
    trees = [subject.record.recipe or subject.card for subject in subjects]
    flat = [_dotted(tree.model_dump(mode="json", exclude={"cameras"})) if tree else {} for tree in trees]
    rows = {name: [each.get(name, "") for each in flat] for name in dict.fromkeys(n for each in flat for n in each)}
    return [Setting(name, values, len(set(values)) > 1) for name, values in rows.items() if any(values)]


def _camera(view: View) -> CameraCard:
    if view.fixed is None:
        return CameraCard(view.camera, inline(view.rgb), note=view.note)
    fixed = cv2.resize(view.fixed.astype(np.uint8), size_of(view.rgb), interpolation=cv2.INTER_NEAREST_EXACT) > 0
    tinted = np.where(fixed[..., None], 0.45 * view.rgb + 0.55 * MASK_COLOUR, view.rgb).astype(np.uint8)
    return CameraCard(view.camera, inline(tinted), float(fixed.mean()), view.note)


def _map(name: str, positions: Float[np.ndarray, "n 3"], unit: str) -> Map:
    flat = positions[:, [0, 2]] * (1, -1)
    span = max(float(np.ptp(flat, axis=0).max()), 1e-6)
    zoom = 0.8 * MAP_SIDE / span
    points = (flat - (flat.min(0) + flat.max(0)) / 2) * zoom + MAP_SIDE / 2
    length, bar = float(np.linalg.norm(np.diff(positions, axis=0), axis=1).sum()), round_step(span, 8)
    return Map(name, [(x, y) for x, y in points.round(1).tolist()], length, unit, bar, round(bar * zoom, 1))


def _dotted(tree: Mapping[str, Any], prefix: str = "") -> dict[str, str]:
    flat: dict[str, str] = {}
    for name, value in tree.items():
        if isinstance(value, dict):
            flat |= _dotted(value, f"{prefix}{name}.")
        else:
            flat[prefix + name] = "" if value is None else value if isinstance(value, str) else json.dumps(value)
    return flat
