"""Everything that decides a run, as typed data."""

import math
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, PositiveFloat, PositiveInt, model_validator

from egodepth.devices import Precision
from egodepth.losses import LossSettings
from egodepth.networks import NetworkSettings
from egodepth.networks.settings import Side
from egodepth.prepare import PrepareSettings
from egodepth.settings import Settings
from egodepth.training.holdout import ValidationSettings
from egodepth.training.metres import MetresSettings
from egodepth.training.start import StartSettings

BUDGETS = ("minutes", "steps", "epochs")
Fraction = Annotated[float, Field(ge=0, le=1)]


def _split_size(size: Any) -> Any:
    if not isinstance(size, str):
        return size
    if len(sides := size.lower().split("x")) != 2:
        raise ValueError("write it as WIDTHxHEIGHT, such as 640x192")
    return sides


class OptimiserSettings(Settings):
    """Adam, and how its rate follows the fraction of the budget spent."""

    rate: PositiveFloat = 1e-4
    encoder_factor: PositiveFloat = 1
    """The depth encoder's rate over the rest's."""
    muon: bool = False
    """Whether the hidden layers outside the encoders take Muon's steps in place of Adam's."""
    warmup: Fraction = 0
    cuts: tuple[Fraction, ...] = ()
    """The rate falls to a tenth at each of these."""
    cooldown: Fraction = 0
    """The rate falls in a line to zero over this last part."""
    weight_decay: float = Field(0, ge=0)
    clip: PositiveFloat | None = None
    """The largest norm of a gradient."""


class BankSettings(Settings):
    """How a frozen encoder's features are kept and used again."""

    reuse: float = Field(7, ge=1)
    """Training samples for each view that is encoded."""
    megabytes: PositiveInt = 1600


class HealthSettings(Settings):
    check: bool = True
    patience: PositiveInt = 150
    """A symptom must last this many steps to stop the run."""


class Recipe(Settings):
    preset: str
    faithful: bool = False
    seed: int = Field(0, ge=0)

    minutes: PositiveFloat | None = None
    steps: int | None = Field(None, gt=0, le=999_999_999)
    epochs: PositiveFloat | None = None

    size: Annotated[tuple[Side, Side], BeforeValidator(_split_size)]
    batch: int = Field(ge=1, le=4096)
    networks: NetworkSettings
    losses: LossSettings
    start: StartSettings | None = None
    """Without a stable start, every term has its weight throughout."""
    init: Path | None = None
    """A trained model whose networks and weights the run starts from."""
    teacher: Path | None = None
    schedule: str = "none"
    optimiser: OptimiserSettings = OptimiserSettings()
    bank: BankSettings | None = None
    prepare: PrepareSettings = PrepareSettings()
    prepare_share: float | None = Field(None, gt=0, lt=1)
    """The most of `minutes` that preparation may take. By default, the shorter the run the more."""
    metres: MetresSettings = MetresSettings()
    validation: ValidationSettings = ValidationSettings()

    health: HealthSettings = HealthSettings()
    precision: Precision = "auto"
    compile: Literal["auto"] | bool = "auto"
    checkpoint_seconds: PositiveFloat = 120
    report: bool = True
    tensorboard: bool = False

    @property
    def sees_every_frame(self) -> bool:
        """Whether the source frames need augmented views too."""
        return bool(self.networks.pose) or self.losses.both_directions or self.losses.images == "augmented"

    def steps_over(self, clips: int) -> int:
        """A budget that is not of time, in steps."""
        return self.steps or math.ceil((self.epochs or 0) * clips / self.batch)

    @model_validator(mode="after")
    def _parts_fit(self) -> Self:
        if sum(getattr(self, name) is not None for name in BUDGETS) != 1:
            raise ValueError("give one budget: minutes, steps or epochs")
        if self.bank and (self.networks.depth != "vit" or self.losses.both_directions):
            raise ValueError("a bank needs networks.depth=vit and losses in one direction; set bank=null")
        losses = self.losses
        if not (losses.warps or losses.hint):
            raise ValueError("no loss term would teach depth; give losses.photometric or losses.hint a weight")
        if self.prepare.faithful and (losses.hint or losses.pose_hint or not self.networks.pose):
            raise ValueError("hints, and warping without a pose network, need geometry; leave out --faithful")
        if self.start and not (losses.hint and losses.warps):
            raise ValueError("the stable start hands over from losses.hint to losses.photometric; set start=null")
        if losses.explainability and not self.networks.explainability:
            raise ValueError("losses.explainability needs networks.explainability=true")
        return self
