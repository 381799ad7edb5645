"""One score for a model, with or without labels: its error on frames that it never trained on, clean and in weather."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import PurePath
from typing import Literal

import numpy as np
import torch
from jaxtyping import Float

from egodepth.augment import Policy, Slot, as_clips
from egodepth.errors import UserError
from egodepth.evaluation.depth import Sample, score, summarise
from egodepth.model import Model
from egodepth.motion.ground import CAMERA_HEIGHT
from egodepth.prepare import Prepared
from egodepth.training.holdout import ValidationSettings, spread
from egodepth.training.pictures import target_picture

Reference = Literal["LiDAR", "geometry"]

HINT_METRES = 1.65 / CAMERA_HEIGHT
"""About a hint's unit, from a car. Scores are median-scaled, so it only sets how far away pixels are still scored."""
SURE_METRES, SURE_SLOPE = 50, 0.04
"""Hints are scored up to this far, and this steeply above the camera's axis. Beyond lie sky, leaves and no parallax."""
FEWEST_HINTS = 50


@dataclass(frozen=True)
class Judge:
    """Shows every model the same pictures."""

    reference: Reference
    clean: list[Sample]
    spoiled: list[Sample]

    @staticmethod
    def of(reference: Reference, clean: list[Sample], settings: ValidationSettings) -> Judge:
        chosen = [clean[index] for index in spread(len(clean), settings.frames)] if settings.weather else []
        slots = tuple(Slot(op=op, magnitude=(0, 9)) for op in settings.weather)
        policy, generator = Policy(shuffled=slots, counts=(0, 0.5, 0.5)), torch.Generator().manual_seed(0)
        return Judge(reference, clean, [_spoiled(sample, policy, generator) for sample in chosen])

    @property
    def constant(self) -> float:
        """The score of one depth for every pixel."""
        return float(np.mean([score(sample, np.ones_like(sample.truth)).abs_rel for sample in self.clean]))

    def __call__(self, model: Model) -> dict[str, float]:
        """The clean frames' metrics, AbsRel in `weather`, and as `score` the mean of the two AbsRels.

        Raises UserError if the model's depth is not a positive number.
        """
        figures = _figures(model, self.clean)
        if self.spoiled:
            figures["weather"] = _figures(model, self.spoiled)["abs_rel"]
        mean = (figures["abs_rel"] + figures.get("weather", figures["abs_rel"])) / 2
        return {"score": mean, **figures, "constant": self.constant}


def hint_depth(hint: Float[np.ndarray, "h w"]) -> Float[np.ndarray, "h w"]:
    """Roughly in metres, and 0 where there is no hint."""
    return np.divide(HINT_METRES, hint, out=np.zeros(hint.shape, np.float32), where=hint > 0)


def sure_samples(prepared: Prepared, indices: Sequence[int] | np.ndarray, most: int) -> list[Sample]:
    """Some of these clips' targets, with the hints that geometry is surest of in the place of LiDAR."""
    found = []
    for index in (int(indices[place]) for place in spread(len(indices), most)):
        (rgb, camera), hint = target_picture(prepared, index), prepared.clips([index], frames=1).hint
        assert hint is not None
        truth = hint_depth(hint[0].numpy())
        low = (camera.cy - np.arange(camera.height)[:, None]) / camera.fy < SURE_SLOPE
        if (sure := (truth > 0) & (truth < SURE_METRES) & low).sum() >= FEWEST_HINTS:
            found.append(Sample(PurePath(f"held-out frame {prepared.position[index]}"), rgb, truth, camera, sure))
    return found


def _figures(model: Model, samples: list[Sample]) -> dict[str, float]:
    depths = model.depths((sample.rgb, sample.calibration) for sample in samples)
    return summarise([score(sample, depth) for sample, depth in zip(samples, depths, strict=True)])


def _spoiled(sample: Sample, policy: Policy, generator: torch.Generator) -> Sample:
    clips = as_clips(torch.tensor(sample.rgb).permute(2, 0, 1), sample.calibration, torch.tensor(sample.truth))
    after, (steps,) = policy.trace(clips, generator)
    if not torch.equal(after.frames, clips.frames):
        ops = " or ".join(step.op for step in steps)
        raise UserError(f"{ops} moves pixels, so its frames can't be scored. Take it out of validation.weather.")
    return replace(sample, rgb=(after.views[0, 0] * 255).round().byte().permute(1, 2, 0).contiguous().numpy())
