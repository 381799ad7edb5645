"""What a study asks of Ray's workers: to time a recipe, and to train and score a run."""

import time
from collections.abc import Mapping, Sequence
from contextlib import chdir
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import torch

from egodepth.augment import Schedule
from egodepth.data.footage import Footage
from egodepth.errors import UserError
from egodepth.evaluation.depth import score
from egodepth.evaluation.weather_sets import KINDS
from egodepth.model import load
from egodepth.population.study.exam import Exam
from egodepth.population.study.folder import Receipt, StudyRun
from egodepth.report.study_results import Pace, Test
from egodepth.training.checkpoint import checkpoint_paths
from egodepth.training.clock import WARM_STEPS, Clock
from egodepth.training.health import TrainingFailed
from egodepth.training.launch import train_run
from egodepth.training.loop import Loop
from egodepth.training.material import gather
from egodepth.training.recipe import HealthSettings, Recipe
from egodepth.training.trainer import Trainer, fresh_networks

if TYPE_CHECKING:
    from egodepth.population.nodes import Share

TIMED_STEPS, TIMING_SECONDS = 30, 3
SETTING_UP_SECONDS = 3


@dataclass(frozen=True)
class Brief:
    footages: Sequence[Footage]
    val: Sequence[Footage]
    exam: Exam
    share: Share
    here: Path
    """The folder that the command's paths start at."""


def measure_pace(brief: Brief, recipe: Recipe, schedule: Schedule, tests: Sequence[Test], frames: int) -> Pace:
    """By a few steps of the kind that follows the stable start, and by one picture."""
    with chdir(brief.here):
        recipe = recipe.model_copy(update={"start": None, "health": HealthSettings(check=False)})
        material = gather(recipe, brief.footages, brief.val)
        trainer = Trainer(recipe, fresh_networks(recipe), material, schedule, brief.share.take())
        loop = Loop(trainer, Clock(steps_allowed=TIMED_STEPS))
        steps = loop.steps()
        for _ in steps:
            if loop.clock.step > WARM_STEPS + 1 and loop.clock.seconds > TIMING_SECONDS:
                break
        steps.close()
        model, sample = trainer.model(), next(iter(brief.exam.frames()))
        model.depth(sample.rgb, sample.calibration)
        began = time.monotonic()
        score(sample, np.ones_like(model.depth(sample.rgb, sample.calibration)))
        pictures = frames * sum(len(KINDS.get(test, [test])) for test in tests if test != "pose")
        pictures += 2 * len(brief.exam.course.footage) if brief.exam.course and "pose" in tests else 0
        assert loop.speed
        return Pace(step=recipe.batch / loop.speed, scoring=SETTING_UP_SECONDS + pictures * (time.monotonic() - began))


def carry_out(brief: Brief, recipe: Recipe, run: StudyRun, key: str, tests: Mapping[Test, str]) -> None:
    """Goes on from wherever the run was left, and ends with its receipt complete."""
    device = brief.share.take()
    with chdir(brief.here), run.claimed():
        if not (receipt := run.finished()):
            receipt = Receipt(key=key, collapse=_train(brief, recipe, run, device))
            receipt.save(run.receipt)
        # Several times the model's size, for each of dozens of runs.
        for path in checkpoint_paths(run.checkpoints):
            path.unlink()
        if receipt.collapse:
            return
        model = load(run.model, device)
        for test in (test for test, name in tests.items() if name not in receipt.scores):
            try:
                figures = brief.exam.sit(model, test)
            except UserError as error:
                if test != "clean":
                    raise
                # The same frames were scored with a constant depth, so the fault is the model's.
                receipt.model_copy(update={"collapse": str(error)}).save(run.receipt)
                return
            receipt = receipt.model_copy(update={"scores": receipt.scores | {tests[test]: figures}})
            receipt.save(run.receipt)


def _train(brief: Brief, recipe: Recipe, run: StudyRun, device: torch.device) -> str | None:
    """Returns the symptom of a collapse.

    The model is always the last step's. An earlier and better one would have had fewer steps than the other rows',
    and would hide the harm that a row's loss does after the stable start.
    """
    resume, now = bool(checkpoint_paths(run.checkpoints)), time.monotonic()
    try:
        train_run(recipe, brief.footages, run, device, resume=resume, started=now, val=brief.val, keeps_best=False)
    except TrainingFailed as error:
        return str(error)
    return None
