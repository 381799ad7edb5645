"""Measurements through the Python API. Each runs in a process of its own, and prints its figures as JSON.

A probe imports what it needs itself, so that its peak memory and its time to start are a user's.
"""

import importlib.util
import json
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np
import torch

import egodepth
from egodepth.data.inputs import Selection, open_inputs
from egodepth.data.street import Street

SIZE, BATCH = (640, 192), 4


def seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def rate(work: Callable[[], object], repeats: int, warm: int = 2) -> float:
    return 1 / statistics.median([seconds(work) for _ in range(warm + repeats)][warm:])


def _disparities() -> list[torch.Tensor]:
    return [torch.rand(BATCH, 1, SIZE[1] >> scale, SIZE[0] >> scale) * 0.1 + 0.1 for scale in range(4)]


def loss(mode: str) -> float:
    from egodepth.devices import reusing_memory
    from egodepth.geometry import Rigid
    from egodepth.losses import LossSettings, Prediction, objective
    from egodepth.networks import Motion
    from egodepth.training.compiling import compiled

    clips = Street(SIZE, frames=3).clips([1] * BATCH)
    maps = [each.requires_grad_() for each in _disparities()]
    motion = torch.full((2, BATCH, 2, 3), 0.005, requires_grad=True)
    function = compiled(objective) if mode == "compiled" else objective

    def work() -> None:
        prediction = Prediction(maps, Motion(Rigid.from_axis_angle(*motion)))
        torch.stack(list(function(LossSettings(), clips, prediction).terms.values())).sum().backward()

    with reusing_memory() as stepped:  # As in the training loop.
        return BATCH * rate(lambda: (work(), stepped()), 10)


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
    from egodepth.prepare import PrepareSettings, prepare

    prepared = prepare(open_inputs([Path(footage)]), PrepareSettings(), SIZE)
    random = np.random.default_rng(0)
    return BATCH * rate(lambda: prepared.clips(random.integers(len(prepared), size=BATCH)), 300)


def depth(model: str) -> float:
    loaded, rgb = egodepth.load(model), Street(SIZE, frames=1).render(0)[0]
    return rate(lambda: loaded.depth(rgb), 30)


def first_depth(model: str) -> None:
    egodepth.load(model).depth(np.zeros((*SIZE[::-1], 3), np.uint8))


def _frames(video: str, end: str) -> Iterator[np.ndarray]:
    return (frame.rgb for frame in open_inputs([Path(video)], Selection(end=float(end)))[0].read())


def depths(model: str, video: str, end: str) -> float:
    loaded = egodepth.load(model)
    return seconds(lambda: sum(1 for _ in loaded.depths((rgb, None) for rgb in _frames(video, end))))


def track(model: str, video: str, end: str) -> float:
    loaded, frames = egodepth.load(model), np.stack(list(_frames(video, end)))
    return seconds(lambda: loaded.track(frames))


def eval_depth(model: str, footage: str) -> float:
    from egodepth.evaluation.depth import evaluate, samples

    loaded, frames = egodepth.load(model), samples(open_inputs([Path(footage)], purpose="test"))
    began = time.perf_counter()
    return evaluate(loaded.depth, frames)["images"] / (time.perf_counter() - began)


def eval_pose(predicted: str, true: str) -> float:
    from egodepth.workflows.eval_pose import eval_pose

    return 1 / rate(lambda: eval_pose(Path(predicted), Path(true)), 3, warm=1)


def preparation(video: str, end: str, mode: str) -> float:
    """Seconds. The caller empties the cache first."""
    from egodepth.prepare import PrepareSettings, prepare

    footages = open_inputs([Path(video)], Selection(end=float(end)))
    return seconds(lambda: prepare(footages, PrepareSettings(faithful=mode == "frames"), (320, 240)))


def train(footage: str, run: str) -> float | None:
    return egodepth.train(
        footage, run, preset="lite", size="320x96", steps=40, report=False, overwrite=True
    ).samples_per_second


def augmentation(*schedules: str) -> dict[str, float]:
    """In clips of three frames at 416x128: under each schedule's last policy, then by each op, slowest first."""
    from egodepth.augment import OPS, load_schedule

    clips, generator = Street((416, 128), frames=10).clips(range(1, 9)), torch.Generator().manual_seed(0)

    def under(schedule: str) -> float:
        policy = load_schedule(schedule).at(1)
        return 20 * len(clips) * rate(lambda: [len(policy(clips, generator)) for _ in range(20)], 3, warm=1)

    ops = {name: len(clips) * rate(partial(op, clips, 5, generator), 3, warm=1) for name, op in OPS.items()}
    return {f"schedule {name}": under(name) for name in schedules} | dict(sorted(ops.items(), key=itemgetter(1)))


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
