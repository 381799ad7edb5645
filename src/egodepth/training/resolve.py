"""From a preset's name and a user's settings to one recipe."""

import json
import math
import re
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel, ValidationError

from egodepth.data.calibration import Size
from egodepth.errors import UserError, unknown
from egodepth.files import MAX_NESTING, read_settings
from egodepth.networks import NetworkSettings
from egodepth.training.recipe import BUDGETS, Recipe

Tree = dict[str, Any]
PRESETS = {path.stem: path for path in sorted((Path(__file__).parent / "presets").glob("*.toml"))}
SAMPLES_A_MINUTE = 3000
"""About what two cores teach a small network. It puts budgets in steps and in minutes on one scale."""
WARPED_PIXELS_A_MINUTE = 30_000_000
"""The same for a loss that warps, whose cost grows with the picture."""
FEWEST_STEPS = 1000


@dataclass(frozen=True)
class Situation:
    """What a preset may adapt itself to."""

    frames: int
    picture: Size
    speed: float = 1
    """Of the device, as a multiple of two cores."""


def merge(*layers: Mapping[str, Any]) -> Tree:
    """Later layers win, key by key. A layer that gives a budget replaces the earlier budget."""
    tree: Tree = {}
    for layer in layers:
        if any(layer.get(name) is not None for name in BUDGETS):
            tree = {key: value for key, value in tree.items() if key not in BUDGETS}
        tree = _overlay(tree, layer)
    return tree


def _overlay(under: Any, over: Any) -> Any:
    if not (isinstance(under, Mapping) and isinstance(over, Mapping)):
        return over
    return {**under, **{key: _overlay(under.get(key), value) for key, value in over.items()}}


def nest(settings: Mapping[str, Any]) -> Tree:
    """{"a.b": 1} becomes {"a": {"b": 1}}."""
    tree: Tree = {}
    for dotted, value in settings.items():
        tree = _overlay(tree, reduce(lambda inner, key: {key: inner}, dotted.split(".")[::-1], value))
    return tree


def parse_assignments(assignments: Iterable[str]) -> Tree:
    """KEY=VALUE pairs, each value JSON or else plain text."""
    settings = {}
    for assignment in assignments:
        key, equals, text = (part.strip() for part in assignment.partition("="))
        if not equals:
            raise UserError(f"--set {assignment} has no value. Write it as KEY=VALUE.")
        if key.count(".") + text.count("[") + text.count("{") >= MAX_NESTING:
            raise UserError(f"--set {key[:40]} is nested over {MAX_NESTING} levels deep. No setting is.")
        try:
            settings[key] = json.loads(text)
        except ValueError:
            settings[key] = text
    return settings


def read_config(path: Path) -> Tree:
    """A TOML file of settings, or JSON such as a run's recipe.json."""
    if path.suffix.lower() == ".json":
        return read_settings(path, "JSON", json.loads)
    return read_settings(path, "TOML", _parse_toml)


def _parse_toml(text: str) -> Tree:
    # The parser's memory grows with the square of a dotted key's length, so that kind of nesting can't wait for it.
    if re.search(rf"""(\.[ \t]*+([\w-]++|"[^"\n]*+"|'[^'\n]*+')[ \t]*+){{{MAX_NESTING}}}""", text):
        raise RecursionError
    return tomllib.loads(text)


def continuing(wishes: Mapping[str, Any], networks: NetworkSettings) -> Tree:
    """`wishes` for a run that starts from these trained networks, under a preset that has their kind."""
    kinds = {name: _read_preset(name)["recipe"]["networks"] for name in PRESETS}
    fitting = [
        name for name, own in kinds.items() if (own["depth"], own.get("pose")) == (networks.depth, networks.pose)
    ]
    if wishes.get("preset") in PRESETS.keys() - fitting and fitting:
        raise UserError(f"The model of --init is of the preset {fitting[0]}. Give that --preset, or leave it out.")
    if not fitting and "preset" not in wishes:
        raise UserError("The model of --init has networks of no preset. Give its run's recipe.json as --config.")
    kept = networks.model_dump(mode="json", exclude={"vit": {"unfrozen"}})
    return merge({"preset": fitting[0]} if fitting else {}, {"networks": kept}, wishes)


def resolve(wishes: Mapping[str, Any], situation: Situation) -> Recipe:
    """The preset that `wishes` names, fitted to the footage, budget and device, with `wishes` on top."""
    name = str(wishes.get("preset", "default"))
    if name not in PRESETS:
        raise unknown("preset", name, PRESETS)
    preset = _read_preset(name)
    layers = [{"preset": name}, preset["recipe"]]
    if wishes.get("faithful"):
        if "faithful" not in preset:
            raise UserError(f"The {name} preset is from no paper, so it has no faithful form. Leave out --faithful.")
        layers.append(preset["faithful"])
    elif "safeguards" in preset:
        layers.append(preset["safeguards"])
    layers.append(_usual_budget(preset["usual"], situation.frames, preset["recipe"]["batch"]))

    def finish() -> Recipe:
        tree = merge(*layers)
        if "pixels" in tree:
            tree["size"] = _size_like(situation.picture, tree.pop("pixels"), tree.pop("multiple"))
        return validate(merge(tree, wishes))

    work = minutes_of_work(finish(), situation.frames, situation.speed)
    layers += [tier["recipe"] for tier in preset.get("tiers", []) if work >= tier["minutes"]]
    return finish()


def validate(tree: Mapping[str, Any]) -> Recipe:
    return validated(Recipe, tree)


def validated[Group: BaseModel](kind: type[Group], tree: Any, group: str = "") -> Group:
    """`group` is the name that these settings go under, if they are not a whole recipe."""
    prefix = [group] if group else []
    try:
        return kind.model_validate(tree)
    except ValidationError as error:
        fault = error.errors()[0]
        key, reason = ".".join(map(str, [*prefix, *fault["loc"]])), fault["msg"].removeprefix("Value error, ")
        if fault["type"] == "extra_forbidden":
            inner = fault["input"]
            key += f".{next(iter(inner))}" if isinstance(inner, Mapping) and inner else ""
            raise unknown("setting", key, [".".join([*prefix, name]) for name in setting_names(kind)]) from error
        if not key or isinstance(fault["input"], Mapping):
            raise UserError(f"These {key or 'recipe'} settings don't fit together: {reason}.") from error
        raise UserError(f"The setting {key} can't be {fault['input']!r}: {reason}.") from error


def setting_names(model: type[BaseModel]) -> list[str]:
    names = []
    for name, field in model.model_fields.items():
        kinds = (field.annotation, *get_args(field.annotation))
        groups = [kind for kind in kinds if isinstance(kind, type) and issubclass(kind, BaseModel)]
        names += [f"{name}.{inner}" for inner in setting_names(groups[0])] if groups else [name]
    return names


def minutes_of_work(recipe: Recipe, clips: int, speed: float = 1) -> float:
    """How long two cores would take over this budget, roughly."""
    if recipe.minutes:
        return recipe.minutes * speed
    pace = WARPED_PIXELS_A_MINUTE / math.prod(recipe.size) if recipe.losses.warps else SAMPLES_A_MINUTE
    return recipe.steps_over(clips) * recipe.batch / pace


def _read_preset(name: str) -> Tree:
    preset = read_config(PRESETS[name])
    return merge(_read_preset(preset.pop("extends")), preset) if "extends" in preset else preset


def _usual_budget(usual: Tree, frames: int, batch: int) -> Tree:
    if "passes" in usual:
        enough = usual["passes"] * frames >= FEWEST_STEPS * batch
        return {"epochs": usual["passes"]} if enough else {"steps": FEWEST_STEPS}
    return {"minutes": min(30, max(2, round(usual["minutes_for_1000_frames"] * math.sqrt(frames / 1000))))}


def _size_like(picture: Size, pixels: int, multiple: int) -> Size:
    """About this many pixels in the picture's shape, and no finer than the picture."""
    shrink = min(1, math.sqrt(pixels / math.prod(picture)))
    width, height = (multiple * max(math.ceil(32 / multiple), round(side * shrink / multiple)) for side in picture)
    return width, height
