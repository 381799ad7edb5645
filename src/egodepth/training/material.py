"""What a run learns from and is judged by."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Bool

from egodepth.data.footage import Footage
from egodepth.data.kitti import KittiFrames
from egodepth.errors import UserError
from egodepth.evaluation.depth import has_scans, samples
from egodepth.prepare import Prepared, prepare
from egodepth.progress import notice
from egodepth.training.holdout import hold_out
from egodepth.training.judge import Judge, sure_samples
from egodepth.training.recipe import Recipe

MOST_WITH_LIDAR = 100


@dataclass(frozen=True)
class Material:
    prepared: Prepared
    training: Bool[np.ndarray, " clips"]
    judge: Judge | None
    record: dict[str, Any]
    """As JSON, what a resumed run must find again."""


def gather(
    recipe: Recipe,
    footages: Sequence[Footage],
    val: Sequence[Footage] = (),
    seconds: float | None = None,
    before: Mapping[str, Any] | None = None,
) -> Material:
    """Prepares for at most about `seconds`; or, given an earlier `record`, the same material again."""
    record: dict[str, Any] = {"identity": _identity(footages), "val": _identity(val)}
    if before is not None and (before["identity"], before.get("val", [])) != (record["identity"], record["val"]):
        raise UserError(
            "This was started on other footage. Give the same input and --val, or start again with --overwrite."
        )
    if {*map(_recording, val)} & {*map(_recording, footages)}:
        notice("--val has frames of a recording that is also trained on, so its score may flatter.")

    def prepared_as(key: str, wanted: Sequence[Footage], faithful: bool, share: float) -> Prepared:
        settings = recipe.prepare.model_copy(update={"faithful": faithful})
        limit, only = seconds and seconds * share, before[key] if before else None
        prepared = prepare(wanted, settings, recipe.size, recipe.networks.frames, limit, only)
        record[key] = prepared.stretches
        return prepared

    judge, settings = None, recipe.validation
    if has_scans(val):
        judge = Judge.of("LiDAR", list(samples(val, most=MOST_WITH_LIDAR)), settings)
    elif val:
        other = prepared_as("val_stretches", val, faithful=False, share=0.2)
        if not (frames := sure_samples(other, np.flatnonzero(other.hinted), settings.frames)):
            raise UserError("No depth could be measured in --val. Give sharp footage from a travelling camera.")
        judge = Judge.of("geometry", frames, settings)
    prepared = prepared_as("stretches", footages, recipe.prepare.faithful, share=1)
    training = np.ones(len(prepared), bool)
    if not val:
        recordings = [_recording(footage) for footage in footages]
        rest, held = hold_out(prepared.hinted, prepared.footage, prepared.position, recordings, settings)
        if frames := sure_samples(prepared, held, settings.frames):
            training, judge = rest, Judge.of("geometry", frames, settings)
    return Material(prepared, training, judge, record)


def frame_count(footages: Sequence[Footage]) -> int:
    return sum(len(footage.wanted) for footage in footages)


def _recording(footage: Footage) -> Path:
    return (footage.camera.drive if isinstance(footage, KittiFrames) else footage.path).resolve()


def _identity(footages: Sequence[Footage]) -> list[Any]:
    return [
        [
            footage.identity(),
            footage.listed and list(footage.listed),
            footage.calibration and footage.calibration.model_dump(mode="json"),
        ]
        for footage in footages
    ]
