"""Sets a run up, new or resumed, and takes it to the end of its budget."""

import math
import time
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch

from egodepth.augment import load_schedule
from egodepth.data.calibration import Calibration
from egodepth.data.footage import Footage
from egodepth.errors import UserError
from egodepth.model.file import model_file, read_card
from egodepth.progress import notice
from egodepth.training.checkpoint import load_checkpoint
from egodepth.training.clock import Clock
from egodepth.training.exhibits import save_exhibits
from egodepth.training.fit import Fit
from egodepth.training.judge import Reference
from egodepth.training.loop import Loop
from egodepth.training.material import frame_count, gather
from egodepth.training.metres import check_metres, make_ruler
from egodepth.training.recipe import Recipe
from egodepth.training.resolve import Situation, continuing, merge, minutes_of_work, resolve, validate
from egodepth.training.run import Run, read_recipe
from egodepth.training.team import ALONE, Team
from egodepth.training.tensorboard import mirrored_log, require_tensorboard
from egodepth.training.trainer import Trainer, fresh_networks

SPEEDS = {"cuda": 30, "mps": 5}
"""A rough multiple of two cores, for a preset to choose its tier by."""
COMPILE_MINUTES = 30
"""A run that learns for this long repays compiling."""
SAVING_SECONDS = 6
"""Kept back for the last score, checkpoint and the report."""


@dataclass(frozen=True)
class Outcome:
    run: str
    steps: int
    samples: int
    samples_per_second: float | None
    units: str
    cameras: list[Calibration]
    validation: dict[str, float] | None
    """The model's `score`, and the figures behind it. None if there was nothing to score it on."""
    reference: Reference | None
    """What it was scored against."""


def plan(
    wishes: Mapping[str, Any],
    footages: Sequence[Footage],
    run: Run,
    device: torch.device,
    resume: bool,
    share: float = 1,
) -> Recipe:
    """The recipe of a new run, or that of the run to resume if the wishes agree with it.

    `share` is the part of the machine that the run gets, or the number of devices.
    """
    if resume and run.recipe.exists():
        stored = read_recipe(run.recipe)
        before, recipe = validate(stored), validate(merge(stored, wishes))
        free = {"checkpoint_seconds", "health", "compile", "report", "tensorboard"}
        if changed := [name for name, value in recipe if name not in free and value != getattr(before, name)]:
            raise UserError(
                f"{run.folder} was started with another {', '.join(changed)}. Resume it with the settings in "
                f"{run.recipe.name}, or start again with --overwrite."
            )
        return recipe
    if wishes.get("init"):
        wishes = continuing(wishes, read_card(Path(str(wishes["init"]))).networks)
    speed = SPEEDS.get(device.type, max(1, torch.get_num_threads() / 2) ** 0.7)
    recipe = resolve(wishes, Situation(frame_count(footages), max(footages, key=len).size, share * speed))
    _check_outside(run, "--init", recipe.init)
    _check_outside(run, "--teacher", recipe.teacher)
    return recipe


def train_run(
    recipe: Recipe,
    footages: Sequence[Footage],
    run: Run,
    device: torch.device,
    *,
    resume: bool,
    started: float,
    val: Sequence[Footage] = (),
    team: Team = ALONE,
    keeps_best: bool = True,
) -> Outcome:
    """`started` is when the command began, by `time.monotonic`. An earlier run is cleared only if all input is good."""
    if recipe.batch % team.size:
        raise UserError(
            f"A batch of {recipe.batch} can't be split evenly between {team.size} processes. "
            f"Give a --batch such as {math.ceil(recipe.batch / team.size) * team.size}, or start fewer."
        )
    # The rest begin once the leader has checked, downloaded and prepared, and find all that in the caches.
    record = None if team.leads else team.share(None)
    check_metres(recipe.metres, footages, recipe.prepare.faithful)
    if recipe.tensorboard:
        require_tensorboard()
    checkpoint = load_checkpoint(run.checkpoints) if resume else None
    if resume and not checkpoint and run.model.exists():
        raise UserError(
            f"{run.folder} has a model, but no checkpoint to resume from. "
            "Go on from it in another folder with --init, or replace it with --overwrite."
        )
    schedule = load_schedule(str(run.schedule) if checkpoint else recipe.schedule, recipe.seed)
    if recipe.teacher:
        read_card(recipe.teacher)
    networks = fresh_networks(recipe, pretrained=checkpoint is None)
    before = checkpoint.state["footage"] if checkpoint else record
    material = gather(recipe, footages, val, preparation_seconds(recipe), before)
    if team.leads:
        team.share(material.record)

    prepared, judge = material.prepared, material.judge
    ruler = make_ruler(recipe.metres, footages, prepared)
    trainer = Trainer(recipe, networks, material, schedule, device, team)
    own = checkpoint.state["clock"] if checkpoint else asdict(_new_clock(recipe, trainer.epoch_size, started))
    if (clock := Clock(**team.share(own))).step != own["step"]:
        raise UserError(f"Process {team.rank} finds other checkpoints in {run.folder}. Put the run on a shared disk.")
    repays = recipe.losses.warps and minutes_of_work(recipe, trainer.epoch_size) >= COMPILE_MINUTES
    if recipe.compile is True or (recipe.compile == "auto" and repays):
        trainer.compile()

    fit = Fit(Loop(trainer, clock), material, ruler, run, keeps_best)
    if checkpoint:
        notice(f"Resuming {run.folder} at step {clock.step}.")
        fit.restore(checkpoint)
    elif team.leads:
        run.start(recipe)
        schedule.save(run.schedule)
        save_exhibits(run, prepared, footages)
    budget = f"{clock.steps_allowed} steps" if clock.steps_allowed else f"{clock.seconds_allowed:.0f} s"
    budget += f", in {team.size} processes" if team.size > 1 else ""
    notice(f"Training {recipe.preset} on {trainer.epoch_size} clips at {'x'.join(map(str, recipe.size))} for {budget}.")
    with mirrored_log(run) if recipe.tensorboard and team.leads else nullcontext():
        fit.learn()
    return Outcome(
        run=str(run.folder),
        steps=clock.step,
        samples=clock.step * recipe.batch,
        samples_per_second=fit.loop.speed,
        units=fit.units,
        cameras=list(prepared.cameras),
        validation=fit.scores if judge else None,
        reference=judge.reference if judge else None,
    )


def preparation_seconds(recipe: Recipe) -> float | None:
    """A short run gains more from seeing varied footage than from a few more steps."""
    if not recipe.minutes:
        return None
    return 60 * recipe.minutes * (recipe.prepare_share or min(0.4, max(0.17, 0.4 / math.sqrt(recipe.minutes))))


def _new_clock(recipe: Recipe, clips: int, started: float) -> Clock:
    if not recipe.minutes:
        return Clock(steps_allowed=recipe.steps_over(clips))
    seconds = 60 * recipe.minutes
    left = seconds - (time.monotonic() - started) - SAVING_SECONDS
    if left < seconds / 4:
        notice("Starting and preparing took most of the budget, so the run goes over it to learn for a quarter of it.")
    return Clock(seconds_allowed=max(left, seconds / 4))


def _check_outside(run: Run, option: str, model: Path | None) -> None:
    """A run that replaced the model which it learns from could neither be resumed nor started again."""
    if model and (file := model_file(model)).exists() and any(map(file.samefile, run.contents())):
        raise UserError(f"The model of {option} is in {run.folder}, and would be deleted. Give another folder as -o.")
