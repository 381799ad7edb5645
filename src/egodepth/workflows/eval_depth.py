"""Scoring a model's depth, or stored predictions, against the truth."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from egodepth.data.inputs import EVERYTHING, Selection, open_inputs
from egodepth.errors import UserError
from egodepth.evaluation.depth import Sample, Samples, evaluate, post_processed, samples, score, summarise
from egodepth.evaluation.predictions import read_prediction, stated_units
from egodepth.evaluation.weather import evaluate_kitti_c, evaluate_weather
from egodepth.export.formats import LEGEND
from egodepth.model import load
from egodepth.model.file import FILE_NAME
from egodepth.progress import bar


def eval_depth(
    source: Path,
    footage: Path,
    selection: Selection = EVERYTHING,
    *,
    median_scaling: bool = True,
    post_process: bool = False,
    improved_truth: Path | None = None,
    weather: str | None = None,
    kitti_c: Path | None = None,
    device: str | None = None,
) -> dict[str, Any]:
    """`source` is a model, or a folder of predictions named as `predict` names them."""
    if weather and kitti_c:
        raise UserError("--weather and --kitti-c are two tests. Run them one at a time.")
    frames = _with_progress(samples(open_inputs([footage], selection, "test"), improved_truth))
    if source.is_dir() and not (source / FILE_NAME).exists():
        if weather or kitti_c or post_process:
            raise UserError(f"{source} holds no model, and --weather, --kitti-c and --post-process have to run one.")
        if not median_scaling:
            _require_metres(source, stated_units(source / LEGEND) or "metres")
        return summarise([score(each, read_prediction(source, each.name), median_scaling) for each in frames])

    model = load(source, device)
    if not median_scaling:
        _require_metres(source, model.units)
    predict = post_processed(model.depth) if post_process else model.depth
    if weather:
        return evaluate_weather(predict, frames, weather, median_scaling)
    if kitti_c:
        return evaluate_kitti_c(predict, frames, kitti_c, median_scaling)
    return evaluate(predict, frames, median_scaling)


def _require_metres(source: Path, units: str) -> None:
    if units != "metres":
        raise UserError(
            f"The depth of {source} is in {units} units, so it can't be scored unscaled. "
            "Leave out --no-median-scaling, or train with --camera-height or --speed for metres."
        )


def _with_progress(frames: Samples) -> Iterator[Sample]:
    with bar("Scoring", frames.total) as progress:
        for sample in frames:
            yield sample
            progress.advance()
