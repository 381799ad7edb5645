"""From footage to a trained model."""

import time
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import torch

from egodepth.data.inputs import Selection, open_inputs
from egodepth.devices import pick_device
from egodepth.errors import UserError
from egodepth.evaluation.depth import samples
from egodepth.training.health import TrainingFailed
from egodepth.training.launch import Outcome, plan, train_run
from egodepth.training.resolve import merge, nest
from egodepth.training.run import Run, read_recipe
from egodepth.workflows.report import report

AnyPath = str | PathLike[str]
SETTING_OF = {"camera_height": "metres.camera_height", "speed": "metres.speed", "mask": "prepare.mask"}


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
        val: KITTI frames with LiDAR, scored at each checkpoint.
        started: The `time.monotonic()` from which `minutes` count. By default, now.
        options: The command's other options: preset, minutes, steps, epochs, size, batch, seed, schedule, init,
            teacher, faithful, mask, camera_height, speed; and root, split, start, end, every, camera, fov.
    """
    started = time.monotonic() if started is None else started
    options = {SETTING_OF.get(name, name): value for name, value in options.items() if value is not None}
    selection = Selection(**{name: options.pop(name) for name in options.keys() & Selection.model_fields.keys()})
    if isinstance(options.get("schedule"), PathLike):
        options["schedule"] = str(options["schedule"])
    wishes = merge(read_recipe(Path(config)) if config else {}, nest(options), nest(settings or {}))
    run, chosen = Run(Path(output)), pick_device(device)
    if resume and overwrite:
        raise UserError("--resume continues a run and --overwrite replaces it. Give one of them.")
    if not (resume or overwrite):
        run.check_free()

    footages = open_inputs(
        [Path(path) for path in ([inputs] if isinstance(inputs, str | PathLike) else inputs)], selection
    )
    validation = list(samples(open_inputs([Path(val)], Selection(root=selection.root), "test"))) if val else []
    with run.claimed(), torch.random.fork_rng([chosen] if chosen.type == "cuda" else []):
        recipe = plan(wishes, footages, run, chosen, resume)

        def write_report() -> None:
            if recipe.report:
                report([run.folder], device=device, overwrite=True)

        try:
            outcome = train_run(recipe, footages, run, chosen, resume=resume, started=started, validation=validation)
        except TrainingFailed:
            write_report()
            raise
        write_report()
    return outcome
