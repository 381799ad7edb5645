"""Times egodepth, in alternation with a baseline where one does the same work. docs/benchmarks.md has the method."""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from cases import Case, Command, cases

COLUMNS = ("Case", "egodepth", "Peak GB", "Against", "Its peak GB", "Ratio")


class Measurement(NamedTuple):
    figures: dict[str, float]
    """By the part of the case that each is for. A case with one figure calls it ""."""
    gigabytes: float


def measure(command: Command, case: Case) -> Measurement:
    words = [sys.executable, *map(str, command)]
    with tempfile.TemporaryDirectory() as empty:
        environment = {**os.environ, "EGODEPTH_CACHE": empty} if case.cold else None
        began = time.perf_counter()
        with subprocess.Popen(words, stdout=subprocess.PIPE, env=environment) as child:
            assert child.stdout
            printed = child.stdout.read()
            _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - began
    if status:
        raise subprocess.CalledProcessError(os.waitstatus_to_exitcode(status), words)
    found = seconds if case.timed else json.loads(printed)
    found = found.get("samples_per_second", found) if isinstance(found, dict) else found
    gigabytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
    return Measurement(found if isinstance(found, dict) else {"": found}, gigabytes)


def spread(values: Sequence[float]) -> str:
    def short(value: float) -> str:
        return f"{float(f'{value:.3g}'):g}"

    return short(statistics.median(values)) + (f" ({short(min(values))} to {short(max(values))})" if values[1:] else "")


def rows(case: Case, rounds: int) -> Iterator[list[str]]:
    def cells(measurements: Sequence[Measurement], part: str) -> list[str]:
        figure = spread([each.figures[part] for each in measurements])
        return [f"{figure} {case.unit}", f"{max(each.gigabytes for each in measurements):.2f}"]

    ours, others = [], []
    for _ in range(rounds):
        ours.append(measure(case.ours, case))
        others += [measure(case.other, case)] if case.other else []
    for part in ours[0].figures:
        row = [f"{case.name}, {part}" if part else case.name, *cells(ours, part)]
        if others:
            ratios = [mine.figures[part] / other.figures[part] for mine, other in zip(ours, others, strict=True)]
            row += [*cells(others, part), spread(ratios)]
        yield row


def show(cells: Sequence[str]) -> None:
    print("|", " | ".join([*cells, *[""] * (len(COLUMNS) - len(cells))]), "|", flush=True)


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, meaning in {
        "baseline": "a script with the verbs step, infer and load",
        "clips": "a KITTI list of training clips",
        "test": "a KITTI list of frames with LiDAR",
        "video": "a video of at least ten times --seconds",
        "model": "a run of the default preset",
        "lite": "a run of the lite preset",
    }.items():
        parser.add_argument(f"--{name}", type=Path, required=True, help=meaning)
    parser.add_argument("--weights", type=Path, help="a folder of Monodepth2's weights, to time their import")
    parser.add_argument("--seconds", type=float, default=2, help="the short part of the video")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", default="", help="a regular expression for the cases' names")
    parser.add_argument("--list", action="store_true", help="print the chosen cases' names, and run none")
    return parser.parse_args()


def main() -> None:
    given, failed = arguments(), []
    with tempfile.TemporaryDirectory() as scratch:
        chosen = [case for case in cases(given, Path(scratch)) if re.search(given.only, case.name)]
        if not chosen:
            sys.exit(f"No case's name matches {given.only!r}. --list shows them.")
        if given.list:
            print(*(case.name for case in chosen), sep="\n")
            return
        show(COLUMNS)
        show(["-"] * len(COLUMNS))
        for case in chosen:
            began = time.perf_counter()
            try:
                for row in rows(case, given.rounds):
                    show(row)
            except subprocess.CalledProcessError as error:
                failed.append(" ".join(error.cmd))
                show([case.name, "failed"])
            print(f"Measuring {case.name!r} took {time.perf_counter() - began:.0f} s.", file=sys.stderr)
    if failed:
        sys.exit("\n".join(["These commands failed:", *failed]))


if __name__ == "__main__":
    main()
