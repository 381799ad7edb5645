"""Sets a search up, new or resumed, and takes it to its schedule."""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from egodepth.augment.space import Space, named_ops
from egodepth.data.footage import Footage
from egodepth.devices import pick_device
from egodepth.errors import UserError
from egodepth.model import Model, ModelCard
from egodepth.model.file import read_card
from egodepth.networks import Networks
from egodepth.population.folder import SearchFolder
from egodepth.population.pace import check_budget, lay_out
from egodepth.progress import notice
from egodepth.training.checkpoint import DAMAGE, Checkpoint, read_checkpoint, save_checkpoint
from egodepth.training.feed import Draw, seed_for
from egodepth.training.history import START, History, SearchSettings, read_history
from egodepth.training.judge import Reference
from egodepth.training.launch import plan, preparation_seconds
from egodepth.training.material import Material, frame_count, gather
from egodepth.training.metres import Ruler, check_metres, make_ruler
from egodepth.training.recipe import Recipe
from egodepth.training.resolve import merge, validated
from egodepth.training.trainer import fresh_networks

CHILD = {"preset": "lite", "minutes": 30, "validation": {"share": 0.1, "gap": 6, "frames": 40}}
"""Members are told apart by small differences, so they are scored on more than a single run is."""


@dataclass(frozen=True)
class Plan:
    recipe: Recipe
    settings: SearchSettings
    space: Space
    history: History | None
    """Of the search to resume."""


@dataclass(frozen=True)
class Outcome:
    schedule: str
    population: int
    rounds: int
    steps: int
    """Of each member."""
    winner: int
    validation: dict[str, float]
    reference: Reference
    failures: int
    seconds: float
    overhead: float
    """The share of the members' processors' time that went to neither training nor scoring."""


def plan_search(
    wishes: Mapping[str, Any], footages: Sequence[Footage], folder: SearchFolder, resume: bool, slots: int | None
) -> Plan:
    """Refuses what it can before any long work. `slots` is how many members can run at once, if that is known."""
    own, wishes = wishes.get("search", {}), {key: value for key, value in wishes.items() if key != "search"}
    if isinstance(own, Mapping) and isinstance(own.get("population"), int) and own["population"] < 2:
        raise UserError("A search needs a population of at least two, so that one member can copy another.")
    if wishes.get("schedule", "none") != "none":
        raise UserError("A search learns its own schedule. Leave out --schedule; --ops says what it may use.")
    history = read_history(folder.folder) if resume and folder.history.exists() else None
    if resume and not history and (others := set(folder.contents()) - {folder.recipe, folder.weights(START)}):
        raise UserError(
            f"{folder.folder} has no search to resume, but holds {min(others).name}. Choose another folder."
        )
    settings = validated(SearchSettings, merge(history.settings.model_dump(), own) if history else own, "search")
    if history and settings != history.settings:
        changed = ", ".join(name for name, value in settings if value != getattr(history.settings, name))
        raise UserError(f"{folder.folder} was started with another {changed}. Resume it as it was, or use --overwrite.")
    if not history:
        child = {key: value for key, value in CHILD.items() if not (key == "preset" and wishes.get("init"))}
        wishes = merge(child, wishes, {"schedule": "none"})
    recipe = plan(wishes, footages, folder, pick_device(), bool(history), 1 / settings.population)
    check_budget(recipe, settings, slots or settings.population, min(settings.clips, frame_count(footages)))
    check_metres(recipe.metres, footages, recipe.prepare.faithful)
    if recipe.teacher:
        read_card(recipe.teacher)
    if history:
        return Plan(recipe, settings, history.space, history)
    space = Space(ops=named_ops(settings.ops), shape=settings.space, counts=settings.counts, method=settings.method)
    return Plan(recipe, settings, space, None)


def run_search(
    planned: Plan,
    footages: Sequence[Footage],
    val: Sequence[Footage],
    folder: SearchFolder,
    connect: Callable[[], AbstractContextManager[None]],
    device: str | None,
    started: float,
) -> Outcome:
    """Ray is connected inside `connect()`. An earlier search is cleared only if all input is good."""
    recipe, settings, history = planned.recipe, planned.settings, planned.history
    networks = fresh_networks(recipe, pretrained=not history or not _is_whole(folder, START))
    material = members_material(planned, footages, val)
    ruler = make_ruler(recipe.metres, footages, material.prepared)
    assert material.judge
    if history:
        _rewind(history, folder)
        notice(f"Resuming {folder.folder} after round {history.whole_rounds}.")
        started = time.monotonic() - history.seconds

    with connect():
        from egodepth.population.evolve import evolve
        from egodepth.population.member import Brief
        from egodepth.population.nodes import check_nodes, share_out

        share, clips = share_out(settings.population, device), int(material.training.sum())
        slots, there = share.slots, SearchFolder(folder.folder.absolute())
        check_budget(recipe, settings, slots, clips)
        teacher = recipe.teacher and recipe.teacher.absolute()
        check_nodes([there.folder / ".lock", *material.prepared.files[:1], *filter(None, [teacher])])
        if not history:
            rounds, steps = lay_out(recipe, settings, slots, clips, time.monotonic() - started)
            history = History(
                settings=settings,
                space=planned.space,
                reference=material.judge.reference,
                footage=material.record,
                rounds=rounds,
                steps=steps,
            )
            folder.start(recipe)
        if history.whole_rounds < history.rounds:
            if not _is_whole(folder, START):
                save_start(networks, folder)
            history.save(folder.folder)
            folder.tidy([START, *(lap.weights for lap in history.laps)])
            notice(
                f"Searching with {settings.population} {recipe.preset} members, {slots} at a time, for "
                f"{history.rounds} rounds on {clips} clips. They are scored against {history.reference} on "
                f"{len(material.judge.clean)} frames."
            )
            evolve(Brief(recipe.model_copy(update={"teacher": teacher}), material, there, share), history, started)
    return _finish(history, recipe, ruler, folder, slots, started)


def members_material(planned: Plan, footages: Sequence[Footage], val: Sequence[Footage]) -> Material:
    recipe = planned.recipe
    if recipe.prepare.faithful and not val:
        raise UserError("--faithful skips the geometry that members are scored against. Give --val too.")
    before = planned.history.footage if planned.history else None
    material = gather(recipe, footages, val, preparation_seconds(recipe), before)
    if material.judge is None:
        raise UserError(
            f"The footage is too short to hold any out for scoring: it gives {material.prepared.hinted.sum()} clips "
            "with measured depth. Give a longer recording, or other footage as --val."
        )
    shuffler = np.random.default_rng(seed_for(recipe.seed, Draw.SUBSET))
    subset = shuffler.permutation(np.flatnonzero(material.training))[: planned.settings.clips]
    return replace(material, training=np.isin(np.arange(len(material.training)), subset))


def save_start(networks: Networks, folder: SearchFolder) -> None:
    """Members read their first weights from here, so no node needs to download an encoder."""
    save_checkpoint(Checkpoint({"networks": networks.state_dict()}, {"health": {}}), folder.weights(START))


def _is_whole(folder: SearchFolder, weights: str) -> bool:
    try:
        read_checkpoint(folder.weights(weights))
    except (*DAMAGE, FileNotFoundError):
        return False
    return True


def _rewind(history: History, folder: SearchFolder) -> None:
    """Back to the last round that every member finished, and whose weights are undamaged."""
    if history.whole_rounds == history.rounds and folder.model.exists():
        return
    while history.laps:
        whole = history.whole_rounds
        if history.settings.synchronous:
            history.laps = [lap for lap in history.laps if lap.round <= whole]
        if all(_is_whole(folder, lap.weights) for lap in history.latest().values()):
            return
        notice(f"Some weights of round {whole} are damaged, so it is run again.")
        history.laps = [lap for lap in history.laps if lap.round < whole]


def _finish(
    history: History, recipe: Recipe, ruler: Ruler, folder: SearchFolder, slots: int, started: float
) -> Outcome:
    winner = history.winner
    assert winner
    history.schedule(winner).save(folder.schedule)
    if not folder.model.exists():
        networks = fresh_networks(recipe, pretrained=False)
        networks.load_state_dict(read_checkpoint(folder.weights(winner.weights)).tensors["networks"])
        model = Model(networks, ModelCard(networks=recipe.networks, size=recipe.size, cameras=ruler.prepared.cameras))
        model.card = ruler.measure(model)
        model.save(folder.model)
    folder.tidy()
    seconds = time.monotonic() - started
    busy = sum(lap.training_seconds + lap.scoring_seconds for lap in history.laps)
    return Outcome(
        schedule=str(folder.schedule),
        population=history.settings.population,
        rounds=history.rounds,
        steps=sum(history.steps),
        winner=winner.member,
        validation=winner.scores,
        reference=history.reference,
        failures=sum(bool(lap.failure) for lap in history.laps),
        seconds=seconds,
        overhead=1 - busy / slots / seconds,
    )
