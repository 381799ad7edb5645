"""Loss terms."""

from egodepth.losses.settings import LossSettings
from egodepth.losses.total import Loss, Prediction, objective

__all__ = ["Loss", "LossSettings", "Prediction", "objective"]
