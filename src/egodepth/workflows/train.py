"""From footage to a trained model."""

import time
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import torch

from egodepth.training.health import TrainingFailed
from egodepth.training.launch import Outcome, plan, train_run
from egodepth.training.resolve import validate
from egodepth.training.run import Run
from egodepth.training.team import joined
from egodepth.workflows.request import AnyPath, Request, check_mode


def train(
    inputs: AnyPath | Sequence[AnyPath],
    output: AnyPath,
    *,
    config: AnyPath | None = None,
    settings: Mapping[str, Any] | None = None,
    val: AnyPath | None = None,
    device: str | None = None,
    resume: bool = False,
    overwrite: bool = False,
    started: float | None = None,
    **options: Any,
) -> Outcome:
    """Trains a model on `inputs`, into the run folder `output`. Under torchrun, every process calls it.

    Args:
        config: A TOML or JSON file of recipe settings.
        settings: Recipe settings by dotted name, as for --set. They win over `config`.
        val: Footage to score the model on, by LiDAR if it has some. By default, a little of `inputs` is held out.
        started: The `time.monotonic()` from which `minutes` count. By default, now.
        options: The command's other options: preset, minutes, steps, epochs, size, batch, seed, schedule, init,
            teacher, faithful, mask, camera_height, speed; and root, split, start, end, every, camera, fov.
    """
    started = time.monotonic() if started is None else started
    run = Run(Path(output))
    with joined(device) as (team, chosen), run.claimed() if team.leads else nullcontext():
        request = Request.of(inputs, config, settings, options)
        check_mode(resume, overwrite)
        if not overwrite:
            team.once(lambda: None if resume and run.recipe.exists() else run.check_free())
        footages, held = request.footages(), request.other(val)
        recipe = validate(
            team.once(lambda: plan(request.wishes, footages, run, chosen, resume, team.size).model_dump(mode="json"))
        )

        def write_report() -> None:
            if recipe.report:
                from egodepth.workflows.report import report  # Late, to keep matplotlib out of the peak of memory.

                report([run.folder], device=str(chosen), overwrite=True)

        with torch.random.fork_rng([chosen] if chosen.type == "cuda" else []):
            try:
                outcome = train_run(recipe, footages, run, chosen, resume=resume, started=started, val=held, team=team)
            except TrainingFailed:
                team.once(write_report)
                raise
            team.once(write_report)
    return outcome
