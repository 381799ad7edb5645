"""Carries one scale across the stretches that have no ground to take it from."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float, Int

from egodepth.prepare.store import Stored


@dataclass(frozen=True)
class _Shot:
    stretch: int
    rows: Int[np.ndarray, " n"]
    footage: int
    grounded: bool
    positions: Int[np.ndarray, " n"]
    travelled: Float[np.ndarray, " n"]


def chained_scales(stored: list[Stored]) -> list[Float[np.ndarray, " n"]]:
    """For each keyframe of these stretches, in time order, a factor on its lengths: 1 where it has a ground.

    Neighbouring stretches share a few frames, and must agree on how far the camera went in them. A chain of them takes
    its scale from the nearest ground in it, or else keeps its mean scale.
    """
    chains: list[list[tuple[_Shot, float]]] = []
    for shot in _shots(stored):
        ratio = _log_ratio(chains[-1][-1][0], shot) if chains else None
        if ratio is None:
            chains.append([(shot, 0.0)])
        else:
            chains[-1].append((shot, chains[-1][-1][1] + ratio))
    factors = [np.ones(len(each.survey.position)) for each in stored]
    for chain in chains:
        levels = np.array([level for _, level in chain])
        anchors = np.flatnonzero([shot.grounded for shot, _ in chain])
        for index, (shot, level) in enumerate(chain):
            base = levels[anchors[np.abs(anchors - index).argmin()]] if len(anchors) else levels.mean()
            factors[shot.stretch][shot.rows] = np.exp(level - base)
    return factors


def _shots(stored: list[Stored]) -> list[_Shot]:
    shots = []
    for index, each in enumerate(stored):
        survey = each.survey
        for number in np.unique(survey.shot):
            rows = np.flatnonzero(survey.shot == number)
            if survey.hinted[rows].mean() < 0.5:
                continue  # Its poses are doubtful too.
            centres = np.linalg.inv(survey.camera_from_world[rows])[:, :3, 3]
            steps = np.linalg.norm(np.diff(centres, axis=0, prepend=centres[:1]), axis=1) * survey.scale[rows]
            footage, grounded = each.stretch.source.number, bool(survey.grounded[rows[0]])
            shots.append(_Shot(index, rows, footage, grounded, survey.position[rows], steps.cumsum()))
    return shots


def _log_ratio(earlier: _Shot, later: _Shot) -> float | None:
    """The log of what turns the later shot's lengths into the earlier one's, if they overlap."""
    span = max(earlier.positions[0], later.positions[0]), min(earlier.positions[-1], later.positions[-1])
    first, second = (np.diff(np.interp(span, shot.positions, shot.travelled))[0] for shot in (earlier, later))
    return float(np.log(first / second)) if earlier.footage == later.footage and min(first, second) > 0 else None
