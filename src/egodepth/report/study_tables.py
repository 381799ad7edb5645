"""A study's statistics: each row's mean and spread over seeds, and its paired difference from the first row."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from statistics import fmean, stdev

from scipy.special import stdtrit

from egodepth.report.study_results import Heading, Results, Test, metrics_of

TITLES: dict[Test, str] = {
    "clean": "Clean frames",
    "single": "One weather op",
    "double": "Two weather ops",
    "corruptions": "Unseen corruptions",
    "pose": "Camera motion",
}
LABELS = {
    "abs_rel": "AbsRel",
    "sq_rel": "SqRel",
    "rmse": "RMSE",
    "rmse_log": "RMSE log",
    "a1": "δ1",
    "a2": "δ2",
    "a3": "δ3",
    "snippet_ate_mean": "Snippet ATE",
    "snippet_ate_std": "Its deviation",
    "ate_rmse": "Whole-path ATE",
}


@dataclass(frozen=True)
class Difference:
    """A row's figure minus the first row's, over the seeds that both have."""

    mean: float
    percent: float
    pairs: int
    interval: tuple[float, float] | None
    """Student's, at 95%. One seed has none."""

    @property
    def verdict(self) -> str:
        if self.interval is None:
            return "one seed: can't tell"
        return "lower" if self.interval[1] < 0 else "higher" if self.interval[0] > 0 else "no measurable difference"


@dataclass(frozen=True)
class Cell:
    """One row, in one metric of one test."""

    row: str
    values: dict[int, float]
    """By seed, of those whose runs all finished and did not collapse."""
    runs: int
    collapsed: int
    paper: float | None
    difference: Difference | None

    @property
    def mean(self) -> float | None:
        """None if any run collapsed: with it the mean says nothing, and without it the mean flatters."""
        return fmean(self.values.values()) if self.values and not self.collapsed else None

    @property
    def spread(self) -> float | None:
        return stdev(self.values.values()) if self.mean is not None and len(self.values) > 1 else None

    @property
    def status(self) -> str:
        if self.collapsed:
            return f"collapsed in {self.collapsed} of {self.runs}"
        return "scored" if self.values else "not scored" if self.runs else "not run"


def paired(first: Mapping[int, float], other: Mapping[int, float]) -> Difference | None:
    if not (seeds := sorted(first.keys() & other.keys())):
        return None
    gaps = [other[seed] - first[seed] for seed in seeds]
    mean, base, interval = fmean(gaps), fmean(first[seed] for seed in seeds), None
    if len(gaps) > 1:
        half = float(stdtrit(len(gaps) - 1, 0.975)) * stdev(gaps) / math.sqrt(len(gaps))
        interval = mean - half, mean + half
    return Difference(mean, 100 * mean / base if base else 0, len(gaps), interval)


def column(results: Results, test: Test, metric: str | None = None) -> list[Cell]:
    """A cell for each row. By default in the test's leading metric."""
    metric = metric or metrics_of(test)[0]
    cells: list[Cell] = []
    for row in results.rows:
        trials = [trial for trial in results.trials if trial.row == row.name]
        collapsed, values = sum(bool(trial.collapse) for trial in trials), _by_seed(results, row, test, metric)
        comparable = cells and not collapsed and not cells[0].collapsed
        difference = paired(cells[0].values, values) if comparable else None
        cells.append(Cell(row.name, values, len(trials), collapsed, row.paper.get(test, {}).get(metric), difference))
    return cells


def _by_seed(results: Results, row: Heading, test: Test, metric: str) -> dict[int, float]:
    found: dict[int, list[float]] = {}
    for trial in results.trials:
        if trial.row == row.name and not trial.collapse and test in trial.scores:
            found.setdefault(trial.seed, []).append(trial.scores[test][metric])
    return {seed: fmean(values) for seed, values in sorted(found.items()) if len(values) == row.draws}
