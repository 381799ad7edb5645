"""A study's page: for each test, every seed's figure and every row's difference with its interval."""

import math
from dataclasses import dataclass
from pathlib import Path

from egodepth.files import atomic
from egodepth.report import study_text
from egodepth.report.curves import round_step
from egodepth.report.page import TEMPLATES
from egodepth.report.study_results import FILE_NAME, Results
from egodepth.report.study_tables import TITLES, Cell, column


@dataclass(frozen=True)
class Axis:
    low: float
    high: float

    @staticmethod
    def around(values: list[float]) -> Axis:
        low, high = min(values, default=0), max(values, default=0)
        margin = max(0.12 * (high - low), 0.01 * abs(high), 1e-4)
        return Axis(low - margin, high + margin)

    def at(self, value: float) -> str:
        return f"{100 * (value - self.low) / (self.high - self.low):.2f}%"

    @property
    def ticks(self) -> list[float]:
        step = round_step(self.high - self.low, 5)
        return [step * count for count in range(math.ceil(self.low / step), math.floor(self.high / step) + 1)]


def write_study_page(folder: Path, output: Path) -> None:
    results = Results.read(folder / FILE_NAME)
    columns = {test: column(results, test) for test in results.tests}
    html = TEMPLATES.get_template("study.html").render(
        results=results, titles=TITLES, text=study_text, columns=columns, axes=_axes
    )
    with atomic(output) as scratch:
        scratch.write_text(html, encoding="utf-8", errors="replace")


def _axes(cells: list[Cell]) -> tuple[Axis, Axis]:
    """For the figures themselves, and for the differences."""
    gaps = [cell.difference for cell in cells if cell.difference]
    ends = [end for gap in gaps for end in gap.interval or [gap.mean]]
    return Axis.around([value for cell in cells for value in cell.values.values()]), Axis.around([0, *ends])
