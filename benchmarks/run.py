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
from dataclasses import dataclass
from pathlib import Path

Command = list[object]
PAPERS = ("monodepth2", "sfmlearner", "geonet", "lego", "laps")


@dataclass(frozen=True)
class Case:
    name: str
    unit: str
    """Of the number that the command prints, or "s" to time the whole command."""
    ours: Command
    baseline: Command | None = None
    cold: bool = False
    """Whether it gets an empty cache."""


def verb(*words: object) -> Command:
    return ["-m", "egodepth", *words]


def probe(*words: object) -> Command:
    return [Path(__file__).with_name("probes.py"), *words]


def cases(given: argparse.Namespace, scratch: Path) -> list[Case]:
    base, clips, video, model, lite = given.baseline, given.clips, given.video, given.model, given.lite
    out = ["-o", scratch / "out", "--overwrite"]

    def train(preset: str, steps: int, *settings: str, more: tuple[object, ...] = ()) -> Command:
        assigned = [word for setting in ("start=null", "report=false", *settings) for word in ("--set", setting)]
        return verb("train", clips, *out, "--json", "--preset", preset, "--steps", steps, *more, *assigned)

    full = ("--size", "640x192", "--batch", 4)
    found = [
        Case("step, bfloat16", "samples/s", train("monodepth2", 12, "compile=true", more=full), [base, "step"]),
        Case("step, float32", "samples/s", train("monodepth2", 8, "precision=float32", more=full), [base, "step"]),
        Case("loss, compiled", "samples/s", probe("loss", "compiled"), probe("baseline_loss", base)),
        Case("loss, eager", "samples/s", probe("loss", "eager"), probe("baseline_loss", base)),
        Case("load", "clips/s", probe("load", clips), [base, "load", clips]),
        Case("model.depth, default", "frames/s", probe("depth", model), [base, "infer"]),
        Case("model.depth, lite", "frames/s", probe("depth", lite), [base, "infer"]),
        *(
            Case(f"train {preset} at 320x96", "samples/s", train(preset, steps, more=("--size", "320x96")))
            for preset, steps in {"lite": 40, "default": 40, **dict.fromkeys(PAPERS, 6)}.items()
        ),
        *(Case(f"augment, {name}", "clips/s", probe("augmentation", name)) for name in ("thesis", "robust", "ops")),
        Case("egodepth --help", "s", verb("--help")),
        Case("egodepth eval depth", "s", verb("eval", "depth", model, given.test)),
        Case("evaluate", "frames/s", probe("eval_depth", model, given.test)),
        Case("egodepth report", "s", verb("report", model, "-o", scratch / "page.html", "--overwrite")),
        Case("egodepth export", "s", verb("export", lite, "-o", scratch / "lite.onnx", "--overwrite")),
    ]
    for seconds in (given.seconds, 10 * given.seconds):
        part, label = [video, "--end", seconds], f"{seconds:g} s of video"
        found += [
            Case(f"prepare frames, {label}", "frames/s", probe("preparation", video, seconds, "frames"), cold=True),
            Case(f"prepare hints, {label}", "frames/s", probe("preparation", video, seconds), cold=True),
            Case(f"egodepth predict, lite, {label}", "s", verb("predict", lite, *part, *out, "--format", "video")),
            Case(
                f"egodepth track, lite, {label}", "s", verb("track", lite, *part, "-o", scratch / "path", "--overwrite")
            ),
            Case(f"model.track, lite, {label}", "frames/s", probe("track", lite, video, seconds)),
        ]
    return found


def measure(command: Command, timed: bool, cold: bool = False) -> tuple[float, float]:
    """The command's figure, and its peak memory in GB."""
    with tempfile.TemporaryDirectory() as empty:
        environment = {**os.environ, "EGODEPTH_CACHE": empty} if cold else None
        began = time.perf_counter()
        with subprocess.Popen([sys.executable, *map(str, command)], stdout=subprocess.PIPE, env=environment) as child:
            assert child.stdout
            printed = child.stdout.read()
            _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - began
    if status:
        raise SystemExit(f"This failed: {' '.join(map(str, command))}")
    figure = seconds if timed else json.loads(printed)
    memory = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
    return figure["samples_per_second"] if isinstance(figure, dict) else figure, memory


def spread(values: list[float]) -> str:
    def short(value: float) -> str:
        return f"{float(f'{value:.3g}'):g}"

    return short(statistics.median(values)) + (f" ({short(min(values))} to {short(max(values))})" if values[1:] else "")


def row(case: Case, rounds: int) -> str:
    ours, theirs = [], []
    for _ in range(rounds):
        ours.append(measure(case.ours, case.unit == "s", case.cold))
        theirs += [measure(case.baseline, timed=False)] if case.baseline else []
    cells = [case.name, f"{spread([figure for figure, _ in ours])} {case.unit}", f"{max(gb for _, gb in ours):.2f}"]
    if theirs:
        ratios = [mine / other for (mine, _), (other, _) in zip(ours, theirs, strict=True)]
        cells += [spread([figure for figure, _ in theirs]), f"{max(gb for _, gb in theirs):.2f}", spread(ratios)]
    return "| " + " | ".join(cells + [""] * (6 - len(cells))) + " |"


def main() -> None:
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
    parser.add_argument("--seconds", type=float, default=4, help="the short part of the video")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", default="", help="a regular expression for the cases' names")
    given = parser.parse_args()
    print("| Case | egodepth | Peak GB | Baseline | Its peak GB | Ratio |\n|-|-|-|-|-|-|")
    with tempfile.TemporaryDirectory() as scratch:
        for case in cases(given, Path(scratch)):
            if re.search(given.only, case.name):
                print(row(case, given.rounds), flush=True)


if __name__ == "__main__":
    main()
