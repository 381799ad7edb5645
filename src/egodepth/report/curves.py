"""The log as line charts, laid out for the page's SVG."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from egodepth.report.runs import Record
from egodepth.training.health import FLOORS

WIDTH, HEIGHT = 280, 130
MOST_POINTS = 150
BOOKKEEPING = {"step", "epoch", "fraction", "seconds", "data_seconds"}
TITLES = {
    "loss": ("Loss", "All weighted terms together, on augmented batches."),
    "validation/abs_rel": ("Validation error", "AbsRel on frames that are kept out of training."),
    "validation/weather": ("Validation error in weather", "The same under simulated rain, snow, fog and night."),
    "hint": ("Hint loss", "The distance from geometry's depth."),
    "photometric": ("Photometric loss", "How unlike the frame its warped neighbours are."),
    "pose_hint": ("Pose hint loss", "The distance from geometry's motion."),
    "depth_spread": ("Spread of depth", "Of log depth within a frame. Under the dashed line, depth has collapsed."),
    "parallax": ("Parallax", "Pixels that the predicted motion moves. Under the dashed line, there is none."),
    "automask_kept": ("Pixels kept by the automask", "Their share. Under the dashed line, little is left to learn."),
    "finite": ("Steps with a finite gradient", "Their share. The others were skipped."),
    "samples_per_second": ("Speed", "Samples a second so far, loading included."),
}


@dataclass(frozen=True)
class Line:
    run: int
    points: list[tuple[float, float]]


@dataclass(frozen=True)
class Chart:
    title: str
    note: str
    lines: list[Line]
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    floor: float | None
    last: list[tuple[int, float]]
    """Each run's last value."""


def charts(records: Sequence[Record]) -> list[Chart]:
    """One for each figure in any log, unless it only repeats the loss or says that every step was finite."""
    logged = dict.fromkeys(name for record in records for entry in record.log for name in entry)
    names = [name for name in TITLES if name in logged]
    names += [name for name in logged if name not in TITLES and name not in BOOKKEEPING and "/" not in name]
    found = []
    for name in sorted(names, key=lambda name: name == "samples_per_second"):
        entries = {run: [entry for entry in record.log if name in entry] for run, record in enumerate(records)}
        dull = (each[name] == (1 if name == "finite" else each.get("loss")) for log in entries.values() for each in log)
        if name == "loss" or not all(dull):
            series = {run: np.array([(e["step"], e[name]) for e in log], float) for run, log in entries.items() if log}
            found += [_chart(name, series)] if max(map(len, series.values())) > 1 else []
    return found


def round_step(span: float, parts: int) -> float:
    """1, 2 or 5 times a power of ten, which cuts `span` into no more than so many parts."""
    power = 10.0 ** math.floor(math.log10(span / parts))
    return next(factor * power for factor in (1, 2, 5, 10, 20) if factor * power * parts >= span)


def _chart(name: str, series: dict[int, Float[np.ndarray, "n 2"]]) -> Chart:
    thinned = {
        run: np.array([part.mean(0) for part in np.array_split(points, min(len(points), MOST_POINTS))])
        for run, points in series.items()
    }
    values = np.concatenate(list(thinned.values()))[:, 1]
    right = max(1, *(points[:, 0].max() for points in series.values()))
    low, high = min(0, values.min()), max(values.max(), FLOORS.get(name, 0), 1e-12)
    rise, stride = round_step(high - low, 4), max(1, round_step(right, 4))
    levels = np.arange(math.floor(low / rise), math.ceil(high / rise) + 1) * rise

    def across(step: float) -> float:
        return round(float(WIDTH * step / right), 1)

    def down(value: float) -> float:
        return round(float(HEIGHT * (levels[-1] - value) / (levels[-1] - levels[0])), 1)

    return Chart(
        *TITLES.get(name, (name.replace("_", " ").capitalize(), "")),
        [Line(run, [(across(x), down(y)) for x, y in points]) for run, points in thinned.items()],
        [(across(step), f"{step:,.0f}") for step in np.arange(right // stride + 1) * stride],
        [(down(level), f"{level:.4g}") for level in levels],
        down(FLOORS[name]) if name in FLOORS else None,
        [(run, float(points[-1, 1])) for run, points in series.items()],
    )
