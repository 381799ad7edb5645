"""Whether training worked, in plain words."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from egodepth.report.runs import Record
from egodepth.report.trials import Subject, Trial
from egodepth.training.best import Standings
from egodepth.training.health import FLOORS, Health, TrainingFailed

Status = Literal["worked", "weak", "failed", "unfinished", "unmeasured"]

WORKED, WEAK = 0.5, 0.85
"""The most of a constant depth's error that a model may keep, for each verdict."""
SYMPTOMS = {
    "finite": "the loss or its gradient was not finite",
    "automask_kept": "the automask hid nearly every pixel",
    "parallax": "the pose network predicted no motion",
    "depth_spread": "depth was collapsed to a constant",
}
LIMITS: dict[str | None, str] = {
    "geometry": "Geometry's depth comes from the footage that the model was trained on, and has errors of its own. "
    "Agreeing with it shows that the model learned this footage, not how accurate it is, here or in other places.",
    "LiDAR": "Each frame's depth is scaled to LiDAR's median first, so this measures shape and not scale. "
    "It speaks for new places only if training never saw these frames.",
    None: "Healthy signs rule out a collapse, and no more. There is no depth from geometry to hold the model against: "
    "judge it by its pictures, or give --on frames that have LiDAR.",
}


@dataclass(frozen=True)
class Verdict:
    status: Status
    headline: str
    reasons: list[str]
    limits: Sequence[str] = ()
    """What the evidence does not show."""


def judge(subject: Subject) -> Verdict:
    record = subject.record
    if stop := _stop(record):
        left = "The model is from the last checkpoint before that." if record.model else "No model was saved."
        return Verdict("failed", "Training failed", [stop, left])
    if subject.broken:
        return Verdict("failed", "The model is broken", ["Its depth is not a positive number. Train it again."])

    trials = [trial for trial in (subject.own, _on_lidar(subject)) if trial and trial.error is not None]
    reasons = [_agreement(trial) for trial in trials]
    reasons += _validation(record)
    limits = [LIMITS[trial.scenes.reference] for trial in trials]

    if record.recipe is None:
        origin = "It has no recipe beside it: it was imported, won a search, or was copied away from its run."
        return Verdict("unmeasured", "This model was not trained here", [origin, *reasons], limits)
    done = record.last("fraction") or 0
    symptoms = _symptoms(record)
    if done < 1 or record.model is None:
        state = f"The log ends at {int(100 * done)}% of the budget. Unless it is still running, go on with --resume."
        saved = [] if record.model else ["There is no model file yet."]
        return Verdict("unfinished", "Training is unfinished", [state, *saved, *symptoms, *reasons], limits)
    if subject.own and subject.own.spread < FLOORS["depth_spread"]:
        symptoms.append("The model gives nearly the same depth at every pixel.")
    if symptoms:
        return Verdict("failed", "Training did not work", [*symptoms, *reasons], limits)

    reasons.append("The run spent its whole budget, and ended with healthy vital signs.")
    if not trials:
        return Verdict("unmeasured", "Training finished, but is unmeasured", reasons, [LIMITS[None]])
    kept = [(trial.error or 0) / max(trial.scenes.constant_error or 0, 1e-6) for trial in trials]
    advice = "Give it a larger budget, or more footage in which the camera moves through a still scene."
    if kept[0] > WEAK:
        finding = "The model does little or no better than one depth for every pixel."
        return Verdict("failed", "Training did not work", [finding, *reasons, advice], limits)
    if kept[0] > WORKED:
        return Verdict("weak", "The model learned only a little", [*reasons, advice], limits)
    if kept[-1] > WEAK:
        advice = "Train on footage that is more like the frames with LiDAR, or adapt the model with --init."
        return Verdict("weak", "The model learned only its own footage", [*reasons, advice], limits)
    return Verdict("worked", "Training worked", reasons, limits)


def _validation(record: Record) -> list[str]:
    prefix = "validation/"
    marks = [{name.removeprefix(prefix): entry[name] for name in entry} for entry in record.log]
    if (best := Standings(marks).best()) is None:
        return []
    weather = f", and {best['weather']:.1%} in simulated weather" if "weather" in best else ""
    return [f"On frames kept out of training, step {best['step']:.0f} is {best['abs_rel']:.1%} off{weather}."]


def _on_lidar(subject: Subject) -> Trial | None:
    return subject.shared if subject.shared and subject.shared.scenes.reference == "LiDAR" else None


def _agreement(trial: Trial) -> str:
    scenes = trial.scenes
    against = "LiDAR" if scenes.reference == "LiDAR" else "the depth that geometry found"
    where = scenes.source if scenes.reference == "LiDAR" else f"{len(scenes.clean)} frames of its footage"
    return (
        f"On {where}, the model is {trial.error:.1%} off {against}. "
        f"One depth for every pixel would be {scenes.constant_error:.1%} off."
    )


def _stop(record: Record) -> str | None:
    """Why the health check stopped the run, found by showing it the log again."""
    if record.recipe is None:
        return None
    health, step = Health(), 0
    try:
        for entry in record.progress:
            health.examine(entry, int(entry["step"]) - step, record.recipe)
            step = int(entry["step"])
    except TrainingFailed as error:
        # With the check turned off, a resumed run goes on past it.
        if entry is record.progress[-1]:
            return str(error)
    return None


def _symptoms(record: Record) -> list[str]:
    last = record.progress[-1] if record.progress else {}
    return [
        f"In the last steps, {SYMPTOMS.get(sign, sign + ' was too low')} ({last[sign]:.2g}; healthy is over {floor:g})."
        for sign, floor in FLOORS.items()
        if last.get(sign, floor) < floor
    ]
