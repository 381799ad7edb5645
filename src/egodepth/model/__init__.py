"""A trained model."""

from egodepth.model.card import ModelCard
from egodepth.model.model import Model, load

__all__ = ["Model", "ModelCard", "load"]
