"""The stable start: a paper's networks learn from geometry first, and are then handed over to the paper's loss.

From random weights, depth and pose must each be nearly right for the photometric loss to teach the other. On short
footage that takes most of the budget, or never happens.
"""

from dataclasses import dataclass

from pydantic import Field, PositiveInt
from torch import nn

from egodepth.losses import LossSettings
from egodepth.networks.dispnet import Bottleneck
from egodepth.settings import Settings

HINT_TERMS = ("hint", "hint_slope", "pose_hint")
HANDOVER = 0.8
"""The time in which hints fade out, as a multiple of the start's."""
WARMUP = 0.1


class StartSettings(Settings):
    share: float = Field(0.5, gt=0, lt=1)
    """Of the budget, unless `steps` is over first."""
    steps: PositiveInt = 2000
    boost: float = Field(4, ge=1)
    """The rate's peak during the start, as a multiple of the optimiser's."""


@dataclass(frozen=True)
class Stage:
    starting: bool = False
    """Whether only the hint terms are computed."""
    guidance: float = 1
    """A factor on the hint terms."""
    boost: float = 1
    """A factor on the rate."""
    fraction: float = 0
    """How far the optimiser's own schedule has come. It begins when the start is over."""


def stage_at(settings: StartSettings | None, step: int, fraction: float) -> Stage:
    if settings is None:
        return Stage(fraction=fraction)
    progress = max(fraction / settings.share, step / settings.steps)
    if progress >= 1:
        over_at = fraction / progress
        return Stage(guidance=max(0, 1 - (progress - 1) / HANDOVER), fraction=(fraction - over_at) / (1 - over_at))
    return Stage(starting=True, boost=1 + (settings.boost - 1) * min(progress / WARMUP, 1, 2 * (1 - progress)))


def hints_alone(losses: LossSettings) -> LossSettings:
    return LossSettings(photometric=0, smoothness=0, **{name: getattr(losses, name) for name in HINT_TERMS})


def make_shallow(networks: nn.Module) -> None:
    """Closes the residual branches of a ResNet that learns from scratch. At full depth, its gradients are noise."""
    for block in networks.modules():
        if isinstance(block, Bottleneck):
            nn.init.zeros_(block.residual[-1].get_parameter("weight"))
