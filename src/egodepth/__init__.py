"""Depth and camera motion, learned from plain video with no labels."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from egodepth.errors import UserError

if TYPE_CHECKING:
    from egodepth.model import Model, load
    from egodepth.workflows.search import search
    from egodepth.workflows.study import study
    from egodepth.workflows.train import train

__all__ = ["Model", "UserError", "load", "search", "study", "train"]

# Resolved on first use, so that `egodepth --help` does not wait for PyTorch.
_HOMES = {
    "Model": "egodepth.model",
    "load": "egodepth.model",
    "search": "egodepth.workflows.search",
    "study": "egodepth.workflows.study",
    "train": "egodepth.workflows.train",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'egodepth' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
