"""egodepth train."""

import time
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Option, Typer

from egodepth.cli import options as o

PRESETS = "default, lite, monodepth2, sfmlearner, geonet, lego or laps."


def register(app: Typer) -> None:
    app.command()(train)


def train(
    inputs: o.Inputs,
    output: Annotated[Path, Option("-o", "--output", metavar="RUN", help="The run folder to write.")],
    preset: Annotated[str | None, Option(metavar="NAME", help=PRESETS)] = None,
    minutes: Annotated[float | None, Option(help="Wall time for the whole command, preparation included.")] = None,
    steps: Annotated[int | None, Option(help="A budget in optimiser steps.")] = None,
    epochs: Annotated[float | None, Option(help="A budget in passes over the clips.")] = None,
    size: Annotated[str | None, Option(metavar="WxH", help="The size at which the networks see frames.")] = None,
    batch: Annotated[int | None, Option(help="Clips in a step.")] = None,
    seed: Annotated[int | None, Option(help="The seed of every random choice.")] = None,
    schedule: Annotated[str | None, Option(metavar="FILE|NAME", help="The augmentation schedule.")] = None,
    init: Annotated[Path | None, Option(metavar="MODEL", help="A trained model to adapt to this footage.")] = None,
    teacher: Annotated[Path | None, Option(metavar="MODEL", help="A trained model to learn from as well.")] = None,
    faithful: Annotated[bool, Option("--faithful", help="A paper's recipe as published, with no safeguards.")] = False,
    config: Annotated[Path | None, Option(metavar="FILE", help="Settings in TOML, or a run's recipe.json.")] = None,
    assignments: Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="One setting.")] = None,
    val: Annotated[Path | None, Option(metavar="INPUT", help="Frames with LiDAR, scored at each checkpoint.")] = None,
    camera: o.CameraFile = None,
    fov: o.Fov = None,
    mask: Annotated[Path | None, Option(metavar="PNG", help="What is fixed in the frame. Default: found.")] = None,
    camera_height: Annotated[float | None, Option(metavar="METRES", help="Above the road. Gives metres.")] = None,
    speed: Annotated[Path | None, Option(metavar="CSV|FOLDER", help="A speed log or oxts. Gives metres.")] = None,
    root: o.Root = None,
    split: o.Split = None,
    start: o.Start = None,
    end: o.End = None,
    every: o.Every = 1,
    device: o.Device = None,
    resume: Annotated[bool, Option("--resume", help="Continue the run from its last checkpoint.")] = False,
    overwrite: o.Overwrite = False,
    as_json: o.Json = False,
) -> None:
    """Learn depth from footage."""
    started = time.monotonic()
    from egodepth.training.resolve import parse_assignments
    from egodepth.workflows.train import train

    outcome = train(
        inputs, output, config=config, settings=parse_assignments(assignments or []), val=val, device=device,
        resume=resume, overwrite=overwrite, started=started,
        preset=preset, minutes=minutes, steps=steps, epochs=epochs, size=size, batch=batch, seed=seed,
        schedule=schedule, init=init, teacher=teacher, faithful=faithful or None,
        mask=mask, camera_height=camera_height, speed=speed,
        camera=camera, fov=fov, root=root, split=split, start=start, end=end, every=every,
    )  # fmt: skip
    text = f"Wrote {outcome.run}: {outcome.steps} steps, {outcome.samples} samples. Units: {outcome.units}."
    if outcome.validation:
        text += f" Validation AbsRel: {outcome.validation['abs_rel']:.4f}."
    o.show({**asdict(outcome), "cameras": [camera.model_dump() for camera in outcome.cameras]}, as_json, text)
