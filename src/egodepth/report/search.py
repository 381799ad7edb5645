"""A search's page: the winner's schedule, every member's score, and who descends from whom."""

from base64 import b64encode
from io import BytesIO
from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from egodepth.augment.space import shares
from egodepth.errors import UserError
from egodepth.files import atomic
from egodepth.report.page import TEMPLATES
from egodepth.training.history import START, History, Lap, read_history

WINNER, OTHERS = "#9350d6", "#b5b3bd"


def write_search_page(folder: Path, output: Path) -> None:
    history = read_history(folder)
    if (winner := history.winner) is None:
        raise UserError(f"The search in {folder} has not finished a round. Go on with it by --resume.")
    line = history.ancestry(winner)
    probability, magnitude = op_tables(history, line)
    html = TEMPLATES.get_template("search.html").render(
        name=folder.resolve().name,
        history=history,
        winner=winner,
        failures=[lap for lap in history.laps if lap.failure],
        pictures={
            "probability": _png(_probabilities(history, line, probability)),
            "magnitude": _png(_magnitudes(history, line, magnitude)),
            "scores": _png(_scores(history, line)),
            "family": _png(_family(history, line)),
        },
        ops=sorted(zip(history.space.ops, probability[:, -1], magnitude[:, -1], strict=True), key=lambda op: -op[1]),
    )
    with atomic(output) as scratch:
        scratch.write_text(html, encoding="utf-8", errors="replace")


def op_tables(history: History, line: list[Lap]) -> tuple[np.ndarray, np.ndarray]:
    """A row for each op and a column for each lap: its share of the probabilities, and its slots' mean magnitude."""
    ops, policies = history.space.ops, [history.space.policy(lap.policy) for lap in line]
    probability = [[shares(policy)[op] for policy in policies] for op in ops]
    magnitude = [
        [np.mean([s.magnitude for s in p.in_order + p.shuffled if s.op == op]) for p in policies] for op in ops
    ]
    return np.array(probability), np.array(magnitude)


def _axes(height: float, **labels: str) -> Axes:
    axes = Figure((10, height), dpi=130, layout="constrained").subplots()
    axes.set(xlabel="Round", **labels)
    axes.xaxis.set_major_locator(MaxNLocator(20, integer=True))
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def _probabilities(history: History, line: list[Lap], table: np.ndarray) -> Axes:
    axes, colours = _axes(4.6, ylabel="Share of the probabilities"), colormaps["tab20"]
    for row, (op, heights, tops) in enumerate(zip(history.space.ops, table, table.cumsum(0), strict=True)):
        style = {"color": colours(row % 20), "hatch": "//" * (row // 20), "edgecolor": "white", "linewidth": 0.3}
        axes.bar([lap.round for lap in line], heights, 0.92, tops - heights, label=op, **style)  # type: ignore[arg-type]
    axes.set(xlim=(0.4, line[-1].round + 0.6), ylim=(0, 1))
    axes.figure.legend(loc="outside right upper", reverse=True, frameon=False, fontsize=8, ncols=1 + len(table) // 23)
    return axes


def _magnitudes(history: History, line: list[Lap], table: np.ndarray) -> Axes:
    axes = _axes(1.2 + 0.19 * len(table))
    cells = axes.imshow(table, "magma", vmin=0, vmax=9, aspect="auto", origin="lower")
    axes.set_yticks(range(len(table)), history.space.ops, fontsize=8)
    stride = 1 + len(line) // 36
    axes.set_xticks(range(0, len(line), stride), [str(lap.round) for lap in line[::stride]])
    axes.figure.colorbar(cells, label="Mean magnitude")
    return axes


def _scores(history: History, line: list[Lap]) -> Axes:
    axes = _axes(4.2, ylabel="Score (lower is better)")
    for member in range(history.settings.population):
        laps = [lap for lap in history.laps if lap.member == member]
        axes.plot(*_points(laps), ".-", linewidth=0.8, alpha=0.7, label=f"Member {member}" if member < 10 else None)
    axes.plot(*_points(line), color="black", linewidth=2.2, label="The winner's line")
    # The short first round would flatten the rest.
    if later := [lap.score for lap in history.laps if lap.score is not None and lap.round > 1]:
        axes.set_ylim(0.95 * min(later), 1.05 * max(later))
    axes.figure.legend(loc="outside right upper", frameon=False, fontsize=8)
    return axes


def _points(laps: list[Lap]) -> tuple[list[int], list[float]]:
    return [lap.round for lap in laps], [np.nan if lap.score is None else lap.score for lap in laps]


def _family(history: History, line: list[Lap]) -> Axes:
    axes, by_name = _axes(3.6, ylabel="Member"), {lap.name: lap for lap in history.laps}
    for lap in history.laps:
        colour, width, layer = (WINNER, 2.5, 3) if lap in line else (OTHERS, 0.9, 2)
        if lap.parent != START:
            parent = by_name[lap.parent]
            axes.plot([parent.round, lap.round], [parent.member, lap.member], c=colour, lw=width, zorder=layer)
        axes.plot(lap.round, lap.member, "x" if lap.failure else "o", c="red" if lap.failure else colour, zorder=layer)
    axes.yaxis.set_major_locator(MaxNLocator(16, integer=True))
    return axes


def _png(axes: Axes) -> str:
    assert isinstance(axes.figure, Figure)
    axes.figure.savefig(picture := BytesIO(), format="png")
    return "data:image/png;base64," + b64encode(picture.getvalue()).decode()
