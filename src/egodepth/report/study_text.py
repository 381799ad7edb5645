"""A study's tables as words, Markdown and CSV. Names come from users' files, so each format keeps them as text."""

import csv
import re
from collections.abc import Iterable, Sequence
from io import StringIO

from egodepth.report.study_results import Results, Test, metrics_of
from egodepth.report.study_tables import LABELS, TITLES, Cell, column

METHOD = (
    "Lower is better. ± is the standard deviation over seeds. A difference is from the first row, seed by seed, with "
    "its paired 95% t interval. A row with a collapsed run has no mean."
)


def facts(results: Results) -> list[str]:
    seeds = f"{len(results.seeds)} seeds" if len(results.seeds) > 1 else "One seed, so no spread and no interval"
    lines = [
        f"{seeds}; {results.steps} steps a run on {results.clips} clips. Scored against {results.reference} on "
        f"{results.frames} frames, where a constant depth has AbsRel {results.constant:.4f}.",
        *results.notes,
    ]
    if len(results.trials) < results.planned:
        lines.append(f"Unfinished: {len(results.trials)} of {results.planned} runs. Go on with --resume.")
    return lines + ([f"The paper's figures: {results.source}"] if results.source else [])


def words(cell: Cell, first: bool) -> list[str]:
    """Its seeds, mean, difference, interval and verdict, and the paper's figure."""
    mean = cell.status if cell.mean is None else f"{cell.mean:.4f}"
    mean += "" if cell.spread is None else f" ± {cell.spread:.4f}"
    compared = ["", "", "baseline" if first else ""]
    if gap := cell.difference:
        interval = "{:+.4f} to {:+.4f}".format(*gap.interval) if gap.interval else ""
        compared = [f"{gap.mean:+.4f} ({gap.percent:+.1f}%)", interval, gap.verdict]
    seeds = "" if cell.mean is None else str(len(cell.values))
    return [seeds, mean, *compared, "" if cell.paper is None else f"{cell.paper:g}"]


def headings(test: Test) -> list[str]:
    return ["Row", "Seeds", LABELS[metrics_of(test)[0]], "Difference", "95% interval", "Verdict", "Paper"]


def every_metric(results: Results, test: Test) -> list[list[str]]:
    """Headings, then each row's means, with the paper's in brackets."""

    def word(cell: Cell) -> str:
        own = cell.status.split(" in ")[0] if cell.mean is None else f"{cell.mean:.4f}"
        return own if cell.paper is None else f"{own} ({cell.paper:g})"

    rows = zip(*(column(results, test, metric) for metric in metrics_of(test)), strict=True)
    return [["Row", *map(LABELS.__getitem__, metrics_of(test))], *([row[0].row, *map(word, row)] for row in rows)]


def markdown(results: Results) -> str:
    parts = [f"# {_escaped(results.name)}", *map(_escaped, filter(None, [results.description, *facts(results)]))]
    parts.append(METHOD)
    for test in results.tests:
        rows = [[cell.row, *words(cell, not place)] for place, cell in enumerate(column(results, test))]
        parts += [f"## {TITLES[test]}", _table([headings(test), *rows])]
    if collapsed := [[t.row, str(t.seed), t.collapse] for t in results.trials if t.collapse]:
        parts += ["## Collapsed runs", _table([["Row", "Seed", "Symptom"], *collapsed])]
    return "\n\n".join(parts) + "\n"


def summary_rows(results: Results) -> list[dict[str, object]]:
    """One for each row, test and metric."""
    return [
        {
            "row": cell.row,
            "test": test,
            "metric": metric,
            "status": cell.status,
            "seeds": len(cell.values),
            "collapsed": cell.collapsed,
            "mean": cell.mean,
            "spread": cell.spread,
            "difference": (gap := cell.difference) and gap.mean,
            "pairs": gap and gap.pairs,
            "low": gap and gap.interval and gap.interval[0],
            "high": gap and gap.interval and gap.interval[1],
            "paper": cell.paper,
        }
        for test in results.tests
        for metric in metrics_of(test)
        for cell in column(results, test, metric)
    ]


def summary_csv(results: Results) -> str:
    rows = summary_rows(results)
    return _csv([list(rows[0]), *(row.values() for row in rows)])


def runs_csv(results: Results) -> str:
    columns = [(test, metric) for test in results.tests for metric in metrics_of(test)]
    rows = [
        [t.row, t.seed, t.draw, t.folder, t.collapse, *(t.scores.get(test, {}).get(name) for test, name in columns)]
        for t in results.trials
    ]
    return _csv([["row", "seed", "draw", "folder", "collapse", *map("_".join, columns)], *rows])


def _csv(rows: Iterable[Iterable[object]]) -> str:
    def inert(value: object) -> object:
        # Spreadsheets that split at semicolons would start a cell after one.
        return re.sub(r"(^|[;\t\r\n])(?=[\s\"]*[=+@-])", r"\1'", value) if isinstance(value, str) else value

    csv.writer(text := StringIO(), lineterminator="\n").writerows([*map(inert, row)] for row in rows)
    return text.getvalue()


def _escaped(text: str) -> str:
    """Nothing in it starts markup, HTML, a link or a list."""
    special = r"[\\`*_\[\]<>|&~$#@]|:(?=//)|(?<=www)\.|^[-+=](?!\d)"
    return re.sub(special, r"\\\g<0>", " ".join(text.split()))


def _table(rows: Sequence[Sequence[str]]) -> str:
    """Padded, so that it reads well in a terminal too."""
    cells = [[_escaped(cell) for cell in row] for row in rows]
    widths = [max(map(len, each)) for each in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths, strict=True))} |" for row in cells)
