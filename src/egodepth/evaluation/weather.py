"""Depth error in bad weather, beside the error on the same frames without it."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from statistics import mean
from typing import Any

import numpy as np

from egodepth.errors import UserError
from egodepth.evaluation.depth import METRICS, Predict, Sample, Scores, score, summarise
from egodepth.evaluation.weather_kitti_c import BASELINE_DEE, KittiC, dee
from egodepth.evaluation.weather_sets import cases, clean_frame, kinds_of

Pairs = list[tuple[Scores, Scores]]
"""Each damaged frame's scores, and its clean original's."""


def _scored(predict: Predict, sample: Sample, rgb: np.ndarray, median_scaling: bool) -> Scores:
    """Of another picture of the sample's scene, which may be of another size."""
    camera = sample.calibration and sample.calibration.resized((rgb.shape[1], rgb.shape[0]))
    return score(sample, predict(rgb, camera), median_scaling)


def _figures(pairs: Pairs) -> dict[str, float]:
    damaged, clean = (summarise(scores) for scores in zip(*pairs, strict=True))
    return {**{key: damaged[key] for key in (*METRICS, "images")}, "clean_abs_rel": clean["abs_rel"]}


def _over_kinds(kinds: Mapping[str, Mapping[str, float]]) -> dict[str, Any]:
    keys = next(iter(kinds.values()))
    return {**{key: mean(figures[key] for figures in kinds.values()) for key in keys}, "kinds": kinds}


def evaluate_weather(
    predict: Predict, samples: Iterable[Sample], kind: str, median_scaling: bool = True
) -> dict[str, Any]:
    """On the set `single`, `double` or `corruptions`: the means over its kinds, and under `kinds` each one's own."""
    pairs: dict[str, Pairs] = {name: [] for name in kinds_of(kind)}
    for sample in samples:
        rgb = clean_frame(sample.rgb, kind)
        clean = _scored(predict, sample, rgb, median_scaling)
        for case in cases(rgb, kind):
            if case.kept:
                damaged = _scored(predict, sample, case.rgb, median_scaling) if case.ops else clean
                pairs[case.kind].append((damaged, clean))
    if not any(pairs.values()):
        raise UserError("The weather left no frame that is like enough to its original to score. Give more frames.")
    return _over_kinds({name: _figures(found) for name, found in pairs.items() if found})


def evaluate_kitti_c(
    predict: Predict, samples: Iterable[Sample], folder: Path, median_scaling: bool = True
) -> dict[str, Any]:
    """As `evaluate_weather`, over the five severities, and with the benchmark's `mce` and `mrr` in percent."""
    benchmark = KittiC(folder)
    pairs: dict[str, Pairs] = {name: [] for name in benchmark.kinds}
    for sample in samples:
        clean = _scored(predict, sample, benchmark.clean(sample.rgb), median_scaling)
        for name, rgb in benchmark.versions(sample.name):
            pairs[name].append((_scored(predict, sample, rgb, median_scaling), clean))
    kinds = {}
    for name, found in pairs.items():
        damaged, undamaged = (dee(scores) for scores in zip(*found, strict=True))
        error, resilience = 100 * damaged / BASELINE_DEE[name], 100 * (1 - damaged) / (1 - undamaged)
        kinds[name] = {**_figures(found), "dee": damaged, "mce": error, "mrr": resilience}
    return _over_kinds(kinds)
