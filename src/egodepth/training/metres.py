"""From a model's own unit to metres, by the camera's height or by a speed log."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from pydantic import PositiveFloat

from egodepth.data.footage import Footage
from egodepth.data.speed import Odometer, odometers
from egodepth.errors import UserError
from egodepth.model import Model, ModelCard
from egodepth.motion.ground import CAMERA_HEIGHT
from egodepth.prepare import Prepared
from egodepth.settings import Settings
from egodepth.training.scale import hint_lengths, spread_over

LOWEST, HIGHEST = 0.02, 20.0
GROUNDED = 0.25
"""The share of clips that must show a ground. With fewer, what was found may be no road."""
NEARBY = 8
"""Clips on each side whose steps tell a clip's scale."""
FEWEST_STEPS = 3
MISFIT = 0.2
"""How far the usual step may be from the log, as a fraction, once the scale is fitted."""


class MetresSettings(Settings):
    camera_height: PositiveFloat | None = None
    """In metres above the road."""
    speed: Path | None = None
    speed_offset: float | None = None
    """The time in the speed log at which the footage starts."""


@dataclass(frozen=True)
class Ruler:
    """A few clips whose hints are known in metres. With none, models stay relative."""

    prepared: Prepared
    metres: dict[int, float]
    """By clip, the metres in one unit of its hints."""

    def measure(self, model: Model) -> ModelCard:
        """The model's card with units and scale. The model is measured, since it may have left the hints' scale."""
        if not self.metres:
            return model.card
        factor = np.nanmedian(hint_lengths(model, self.prepared, list(self.metres)) * list(self.metres.values()))
        if not 0 < factor < np.inf:
            return model.card
        return model.card.model_copy(update={"units": "metres", "scale": model.card.scale * float(factor)})


def check_metres(settings: MetresSettings, footages: Sequence[Footage], faithful: bool = False) -> None:
    """Refuses what can't give metres, before any long work."""
    height = settings.camera_height
    if height and settings.speed:
        raise UserError("--camera-height and --speed each give metres. Give one of them.")
    if settings.speed_offset is not None and not settings.speed:
        raise UserError("metres.speed_offset places a speed log in time. Give --speed too, or leave it out.")
    if height and not LOWEST <= height <= HIGHEST:
        unit, meant = ("millimetres", height / 1000) if height > 500 else ("centimetres", height / 100)
        cure = f"If that is {unit}, give {meant:g}." if LOWEST <= meant <= HIGHEST else "Measure it from the road."
        raise UserError(f"--camera-height is in metres, from {LOWEST:g} to {HIGHEST:g}, not {height:g}. {cure}")
    if faithful and (height or settings.speed):
        raise UserError(
            "Metres are measured against the footage's geometry, which --faithful skips. "
            f"Leave out --faithful or {'--camera-height' if height else '--speed'}."
        )
    if settings.speed:
        odometers(settings.speed, footages, settings.speed_offset)


def make_ruler(settings: MetresSettings, footages: Sequence[Footage], prepared: Prepared) -> Ruler:
    """Raises if metres were asked for and the footage does not give them."""
    if settings.camera_height:
        return Ruler(prepared, _by_height(settings.camera_height, prepared))
    if settings.speed:
        logs = odometers(settings.speed, footages, settings.speed_offset)
        return Ruler(prepared, _by_speed(settings.speed, logs, prepared))
    return Ruler(prepared, {})


def _by_height(height: float, prepared: Prepared) -> dict[int, float]:
    usable = prepared.grounded & prepared.hinted
    if usable.mean() < GROUNDED:
        raise UserError(
            f"No ground was found in {1 - usable.mean():.0%} of the footage, so --camera-height can't give metres. "
            "The camera must travel over a flat, textured road that it can see. "
            "Give --speed instead, or leave the height out for relative depth."
        )
    return dict.fromkeys(spread_over(usable), height / CAMERA_HEIGHT)


def _by_speed(path: Path, logs: dict[int, Odometer], prepared: Prepared) -> dict[int, float]:
    metres, misfits = {}, []
    for index in spread_over(prepared.hinted & np.isin(prepared.footage, list(logs))):
        ratios = _metres_by_step(prepared, index, logs[prepared.footage[index]])
        if len(ratios) >= FEWEST_STEPS:
            metres[index] = float(np.median(ratios))
            misfits.append(np.abs(np.log((ratios + 1e-9) / (metres[index] + 1e-9))))
    if not metres:
        raise UserError(
            f"Too little of the camera's motion could be measured where {path} has speeds. "
            "Give more footage in which it travels, or leave --speed out for relative depth."
        )
    # Over a ground all clips share a scale, so a log of another drive shows as a scale that wanders.
    levels = np.log([value + 1e-9 for index, value in metres.items() if prepared.grounded[index]] or [1])
    misfit = max(np.median(np.concatenate(misfits)), np.median(np.abs(levels - np.median(levels))))
    if misfit > MISFIT or np.median(list(metres.values())) == 0:
        raise UserError(
            f"The speeds in {path} don't rise and fall with the camera's motion. Check that it is this footage's "
            "log. If it starts at another moment, say when the footage starts: --set metres.speed_offset=SECONDS."
        )
    return metres


def _metres_by_step(prepared: Prepared, index: int, odometer: Odometer) -> np.ndarray:
    """The logged length over the prepared length, of each step between the clips around this one."""
    near = np.flatnonzero((prepared.stretch == prepared.stretch[index]) & prepared.hinted)
    near = near[np.abs(near - index) <= NEARBY]
    motion = prepared.clips(near, torch.device("cpu"), frames=3).source_from_target
    assert motion is not None
    poses = motion.matrix().double().numpy()
    onwards, back = poses[:-1, 1], poses[1:, 0]
    # Two clips in a row are a step apart if the turn from the first to its next frame undoes the second's turn back.
    adjacent = np.abs(onwards[:, :3, :3] @ back[:, :3, :3] - np.eye(3)).max((1, 2)) < 1e-5
    lengths = np.linalg.norm(onwards[:, :3, 3], axis=1)
    ratios = odometer.metres(prepared.position[near[:-1]], prepared.position[near[1:]]) / lengths.clip(1e-9)
    return ratios[adjacent & np.isfinite(ratios)]
