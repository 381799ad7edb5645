"""What is timed, and what each case is set against."""

import argparse
import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

Command = list[object]
PAPERS = ("monodepth2", "sfmlearner", "geonet", "lego", "laps")


@dataclass(frozen=True)
class Case:
    name: str
    unit: str
    ours: Command
    other: Command | None = None
    """The baseline's command for the same work, or ours on a tenth of the input."""
    timed: bool = False
    """Whether the figure is the whole command's time, and not the number that it prints."""
    cold: bool = False
    """Whether it gets an empty cache."""


def verb(*words: object) -> Command:
    return ["-m", "egodepth", *words]


def probe(*words: object) -> Command:
    return [Path(__file__).with_name("probes.py"), *words]


def cases(given: argparse.Namespace, scratch: Path) -> list[Case]:
    return [*_against_baseline(given, scratch), *_alone(given, scratch), *_tenfold(given, scratch)]


def _against_baseline(given: argparse.Namespace, scratch: Path) -> list[Case]:
    base, full = given.baseline, ("--preset", "monodepth2", "--size", "640x192", "--batch", 4)
    bfloat16 = _train(given, scratch, *full, "--steps", 12, "--set", "compile=true")
    float32 = _train(given, scratch, *full, "--steps", 6, "--set", "precision=float32")
    return [
        Case("step, bfloat16", "samples/s", bfloat16, [base, "step"]),
        Case("step, float32", "samples/s", float32, [base, "step"]),
        Case("loss, compiled", "samples/s", probe("loss", "compiled"), probe("baseline_loss", base)),
        Case("loss, eager", "samples/s", probe("loss", "eager"), probe("baseline_loss", base)),
        Case("load", "clips/s", probe("load", given.clips), [base, "load", given.clips]),
        Case("model.depth, default", "frames/s", probe("depth", given.model), [base, "infer"]),
        Case("model.depth, lite", "frames/s", probe("depth", given.lite), [base, "infer"]),
    ]


def _alone(given: argparse.Namespace, scratch: Path) -> list[Case]:
    def step(preset: str, *more: object) -> Case:
        command = _train(given, scratch, "--preset", preset, "--size", "320x96", *more)
        return Case(f"train {preset} at 320x96", "samples/s", command)

    def whole(name: str, *words: object) -> Case:
        return Case(f"egodepth {name}", "s", verb(*name.split(), *words), timed=True)

    return [
        *(step(preset, "--steps", 40) for preset in ("lite", "default")),
        *(step(preset, "--steps", 5, "--batch", 4) for preset in PAPERS),
        Case("egodepth.train, lite at 320x96", "samples/s", probe("train", given.clips, scratch / "api")),
        Case("augment", "clips/s", probe("augmentation", "thesis", "robust")),
        Case("start, to the first depth", "s", probe("first_depth", given.lite), timed=True),
        whole("--help"),
        whole("cache"),
        whole("eval depth", given.model, given.test),
        Case("evaluate", "frames/s", probe("eval_depth", given.model, given.test)),
        whole("augment", given.video, "--end", given.seconds, *_output(scratch / "augmented")),
        whole("weather", given.video, "--end", given.seconds, *_output(scratch / "weather")),
        whole("report", given.model, *_output(scratch / "page.html")),
        whole("export", given.lite, *_output(scratch / "lite.onnx")),
        *([whole("import", given.weights, *_output(scratch / "imported"))] if given.weights else []),
    ]


def _tenfold(given: argparse.Namespace, scratch: Path) -> list[Case]:
    """Seconds for ten times the input, against those for the input itself."""
    video, lite = given.video, given.lite

    def case(name: str, command: Callable[[float], Command], cold: bool = False) -> Case:
        commands = command(10 * given.seconds), command(given.seconds)
        return Case(f"{name}, tenfold", "s", *commands, timed=name.startswith("egodepth "), cold=cold)

    def on_video(name: str, *words: object) -> Callable[[float], Command]:
        return lambda seconds: verb(name, lite, video, "--end", seconds, *words)

    def paths(seconds: float) -> list[Path]:
        return [_bend(scratch, round(200 * seconds), radius) for radius in (310, 300)]

    return [
        case("prepare frames", lambda seconds: probe("preparation", video, seconds, "frames"), cold=True),
        case("prepare with hints", lambda seconds: probe("preparation", video, seconds, "hints"), cold=True),
        case("egodepth predict", on_video("predict", "--format", "video", *_output(scratch / "depth"))),
        case("model.depths", lambda seconds: probe("depths", lite, video, seconds)),
        case("egodepth track", on_video("track", *_output(scratch / "path.txt"))),
        case("model.track", lambda seconds: probe("track", lite, video, seconds)),
        case("egodepth eval pose", lambda seconds: verb("eval", "pose", *paths(seconds))),
        case("eval_pose", lambda seconds: probe("eval_pose", *paths(seconds))),
    ]


def _output(path: Path) -> Command:
    return ["-o", path, "--overwrite"]


def _train(given: argparse.Namespace, scratch: Path, *words: object) -> Command:
    steady = ("--set", "start=null", "--set", "report=false")
    return verb("train", given.clips, *_output(scratch / "run"), "--json", *steady, *words)


def _bend(scratch: Path, frames: int, radius: float) -> Path:
    """A file of KITTI poses, a metre apart on a circle."""
    turns = ((math.cos(frame / radius), math.sin(frame / radius)) for frame in range(frames))
    path = scratch / f"bend-{frames}-{radius}.txt"
    path.write_text("".join(f"{c} 0 {s} {radius * (1 - c)} 0 1 0 0 {-s} 0 {c} {radius * s}\n" for c, s in turns))
    return path
