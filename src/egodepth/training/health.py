"""Notices a run that has stopped learning depth, which its loss alone does not show."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import torch
from torch import Tensor

from egodepth.errors import UserError
from egodepth.geometry import Camera, Rigid
from egodepth.training.recipe import Recipe

FLOORS = {"finite": 0.5, "automask_kept": 0.05, "parallax": 0.02, "depth_spread": 0.02}
"""Each vital sign's least healthy value, causes before their effects. Healthy runs stay several times above."""


class TrainingFailed(UserError):
    """The run can't give a useful model."""


@torch.no_grad()
def vital_signs(inverse_depth: Tensor, camera: Camera, source_from_target: Rigid | None) -> dict[str, Tensor]:
    """The spread of log depth within an image, and about how many pixels the predicted translation moves."""
    coarse = inverse_depth[:, ::4, ::4].flatten(1)
    signs = {"depth_spread": coarse.log().std(1).mean()}
    if source_from_target is not None:
        travel = source_from_target.translation.norm(dim=-1).mean(1)
        signs["parallax"] = (travel * coarse.mean(1) * camera.focal[:, 0]).mean()
    return signs


@dataclass
class Health:
    sick_for: dict[str, int] = field(default_factory=dict)
    """Steps for which each sign has been under its floor."""

    def examine(self, means: Mapping[str, float], steps: int, recipe: Recipe) -> None:
        """Takes the signs' means over the last few steps."""
        for sign, floor in FLOORS.items():
            self.sick_for[sign] = self.sick_for.get(sign, 0) + steps if means.get(sign, floor) < floor else 0
        patience = {sign: recipe.health.patience // (5 if sign == "finite" else 1) for sign in FLOORS}
        for sign, lasted in self.sick_for.items():
            if recipe.health.check and lasted and lasted >= patience[sign]:
                raise TrainingFailed(f"Training stopped: for {lasted} steps, {_diagnosis(sign, recipe)}")


def _diagnosis(sign: str, recipe: Recipe) -> str:
    lower_rate = f"The rate is likely too high: set optimiser.rate below {recipe.optimiser.rate:g}."
    unguided = not recipe.losses.hint and not recipe.losses.pose_hint
    start = (
        "The likely cause is a start with no guidance from geometry: leave out --faithful, "
        "or give losses.hint and losses.pose_hint a weight."
    )
    still = (
        "The likely cause is neighbouring frames that hardly differ, as in a parked or slow camera: "
        "leave out --faithful so that neighbours are chosen by parallax, or use --every."
    )
    adjacent = recipe.prepare.faithful
    if sign == "finite":
        return f"the loss or its gradient was not finite; the weights are from before that. {lower_rate}"
    if sign == "automask_kept":
        return f"the automask hid nearly every pixel. {still if adjacent else start if unguided else lower_rate}"
    if sign == "parallax":
        return f"the pose network predicted no motion. {still if adjacent else start if unguided else lower_rate}"
    smoothing = (
        "The likely cause is smoothness shrinking disparity to a constant: normalise disparity "
        "with losses.normalise=smoothness, or lower losses.smoothness."
    )
    shrinks = recipe.losses.smoothness and (recipe.losses.normalise == "never" or recipe.losses.smoothness > 2)
    return f"depth was collapsed to a constant. {smoothing if shrinks else start if unguided else lower_rate}"
