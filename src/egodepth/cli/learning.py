"""The options that `train`, `search` and `study` share."""

import inspect
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from egodepth.cli import options as o

PRESETS = "default, lite, monodepth2, sfmlearner, geonet, lego or laps."
Address = Annotated[str | None, Option(metavar="HOST:PORT", help="A Ray cluster to join. Default: a private one here.")]


def _signature(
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
    val: Annotated[Path | None, Option(metavar="INPUT", help="Footage to score on. Default: held out.")] = None,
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
    resume: Annotated[bool, Option("--resume", help="Go on from what was last saved.")] = False,
    overwrite: o.Overwrite = False,
) -> None:
    pass


def with_learning_options(verb: Callable[..., None]) -> Callable[..., None]:
    """Adds them to the verb's own. Its `**options` get them as the workflows' keywords."""

    def command(assignments: list[str] | None, faithful: bool, **given: Any) -> None:
        started = time.monotonic()
        from egodepth.training.resolve import parse_assignments

        verb(**given, settings=parse_assignments(assignments or []), faithful=faithful or None, started=started)

    own = [each for each in inspect.signature(verb).parameters.values() if each.kind != each.VAR_KEYWORD]
    parameters = [*own, *inspect.signature(_signature).parameters.values()]
    command.__name__, command.__doc__ = verb.__name__, verb.__doc__
    command.__annotations__ = {each.name: each.annotation for each in parameters}
    command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return command


def describe_score(scores: Mapping[str, float], reference: str | None) -> str:
    weather = f", {scores['weather']:.4f} in weather" if "weather" in scores else ""
    return (
        f"Score: {scores['score']:.4f}, where a constant depth has {scores['constant']:.4f}. "
        f"AbsRel against {reference} on frames kept out of training: {scores['abs_rel']:.4f}{weather}."
    )
