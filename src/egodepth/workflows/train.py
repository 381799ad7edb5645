"""From footage to a trained model."""

import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

from egodepth.devices import pick_device
from egodepth.training.health import TrainingFailed
from egodepth.training.launch import Outcome, plan, train_run
from egodepth.training.run import Run
from egodepth.workflows.report import report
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
    """Trains a model on `inputs`, into the run folder `output`.

    Args:
        config: A TOML or JSON file of recipe settings.
        settings: Recipe settings by dotted name, as for --set. They win over `config`.
        val: Footage to score the model on, by LiDAR if it has some. By default, a little of `inputs` is held out.
        started: The `time.monotonic()` from which `minutes` count. By default, now.
        options: The command's other options: preset, minutes, steps, epochs, size, batch, seed, schedule, init,
            teacher, faithful, mask, camera_height, speed; and root, split, start, end, every, camera, fov.
    """
    started = time.monotonic() if started is None else started
    request = Request.of(inputs, config, settings, options)
    run, chosen = Run(Path(output)), pick_device(device)
    check_mode(resume, overwrite)
    if not (resume or overwrite):
        run.check_free()

    footages, held = request.footages(), request.other(val)
    with run.claimed(), torch.random.fork_rng([chosen] if chosen.type == "cuda" else []):
        recipe = plan(request.wishes, footages, run, chosen, resume)

        def write_report() -> None:
            if recipe.report:
                report([run.folder], device=device, overwrite=True)

        try:
            outcome = train_run(recipe, footages, run, chosen, resume=resume, started=started, val=held)
        except TrainingFailed:
            write_report()
            raise
        write_report()
    return outcome
