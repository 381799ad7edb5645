"""Measurements through the Python API. Each runs in a process of its own, and prints things done a second."""

import importlib.util
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch

import egodepth
from egodepth.augment import OPS, load_schedule
from egodepth.data.inputs import Selection, open_inputs
from egodepth.data.street import Street
from egodepth.evaluation.depth import evaluate, samples
from egodepth.geometry import Rigid
from egodepth.losses import LossSettings, Prediction, objective
from egodepth.networks.interface import Motion
from egodepth.prepare import PrepareSettings, prepare
from egodepth.training.compiling import compiled

SIZE, BATCH = (640, 192), 4


def rate(work: Callable[[], object], repeats: int, warm: int = 2) -> float:
    times = []
    for _ in range(warm + repeats):
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return 1 / statistics.median(times[warm:])


def _disparities() -> list[torch.Tensor]:
    return [torch.rand(BATCH, 1, SIZE[1] >> scale, SIZE[0] >> scale) * 0.1 + 0.1 for scale in range(4)]


def loss(mode: str) -> float:
    clips = Street(SIZE, frames=3).clips([1] * BATCH)
    maps = [each.requires_grad_() for each in _disparities()]
    motion = torch.full((2, BATCH, 2, 3), 0.005, requires_grad=True)
    function = compiled(objective) if mode == "compiled" else objective

    def work() -> None:
        prediction = Prediction(maps, Motion(Rigid.from_axis_angle(*motion)))
        torch.stack(list(function(LossSettings(), clips, prediction).terms.values())).sum().backward()

    return BATCH * rate(work, 15)


def baseline_loss(script: str) -> float:
    """The baseline's own step, with its two networks replaced by their outputs."""
    spec = importlib.util.spec_from_file_location("baseline", script)
    assert spec and spec.loader
    baseline: Any = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(baseline)

    class Depth(torch.nn.ParameterList):
        def __call__(self, _: object) -> list[torch.Tensor]:
            return list(self)

    class Pose(Depth):
        def __call__(self, *_: object) -> Any:
            return self[0]

    baseline.DepthNet = lambda: Depth(_disparities())
    baseline.PoseNet = lambda: Pose([torch.eye(3, 4).repeat(BATCH, 1, 1) + 0.005])
    return BATCH * rate(baseline.training_step(*SIZE, BATCH, "cpu"), 4, warm=1)


def load(footage: str) -> float:
    prepared = prepare(open_inputs([Path(footage)]), PrepareSettings(), SIZE)
    random = np.random.default_rng(0)
    return BATCH * rate(lambda: prepared.clips(random.integers(len(prepared), size=BATCH)), 300)


def depth(model: str) -> float:
    loaded, rgb = egodepth.load(model), Street(SIZE, frames=1).render(0)[0]
    return rate(lambda: loaded.depth(rgb), 30)


def track(model: str, footage: str, seconds: str) -> float:
    frames = np.stack([frame.rgb for frame in open_inputs([Path(footage)], Selection(end=float(seconds)))[0].read()])
    loaded = egodepth.load(model)
    return len(frames) * rate(lambda: loaded.track(frames), 1, warm=0)


def eval_depth(model: str, footage: str) -> float:
    loaded, frames = egodepth.load(model), samples(open_inputs([Path(footage)], purpose="test"))
    began = time.perf_counter()
    return evaluate(loaded.depth, frames)["images"] / (time.perf_counter() - began)


def preparation(footage: str, seconds: str, mode: str = "hints") -> float:
    """In frames of footage. The caller empties the cache first."""
    footages = open_inputs([Path(footage)], Selection(end=float(seconds)))
    settings = PrepareSettings(faithful=mode == "frames")
    return sum(map(len, footages)) * rate(lambda: prepare(footages, settings, (320, 240)), 1, warm=0)


def augmentation(name: str) -> float:
    """In clips of three frames at 416x128: under a schedule's last policy, or by the slowest op, for "ops"."""
    clips, generator = Street((416, 128), frames=10).clips(range(1, 9)), torch.Generator().manual_seed(0)
    if name != "ops":
        policy = load_schedule(name).at(1)
        return 20 * len(clips) * rate(lambda: [len(policy(clips, generator)) for _ in range(20)], 5, warm=1)
    rates = {key: len(clips) * rate(lambda op=op: op(clips, 5, generator), 3, warm=1) for key, op in OPS.items()}
    print(", ".join(f"{key} {rates[key]:.0f}" for key in sorted(rates, key=rates.__getitem__)), file=sys.stderr)
    return min(rates.values())


if __name__ == "__main__":
    print(globals()[sys.argv[1]](*sys.argv[2:]))
