"""Depth that was predicted earlier, by `predict` or by any other tool."""

import json
from pathlib import Path, PurePath

import numpy as np
from jaxtyping import Float

from egodepth.errors import UserError
from egodepth.files import read_text


def stated_units(legend: Path) -> str | None:
    """What `predict` wrote beside its output. Other tools write nothing, and are taken at their user's word."""
    if not legend.is_file():
        return None
    try:
        return str(json.loads(read_text(legend))["units"])
    except (ValueError, LookupError, TypeError) as error:
        raise UserError(f"{legend} does not state its units. Predict again, or remove that file.") from error


def read_prediction(folder: Path, name: PurePath) -> Float[np.ndarray, "h w"]:
    path = folder / f"{name}.npy"
    if not path.is_file():
        raise UserError(
            f"{folder} holds neither a model nor the prediction {name}.npy. "
            "Give a run folder, or what `egodepth predict --format npy` wrote for this same input."
        )
    cure = "It must be a NumPy array of depths, of shape (H, W)."
    try:
        # Mapped, so that a false header can't ask for more memory than the file has. This never unpickles.
        depth = np.lib.format.open_memmap(path, "r").squeeze()
    except (ValueError, EOFError) as error:
        raise UserError(f"Can't read {path}: {error}. {cure}") from error
    if depth.ndim != 2 or not depth.size or depth.dtype.kind not in "fiu":
        raise UserError(f"{path} holds {depth.dtype} of shape {depth.shape}. {cure}")
    return np.array(depth, np.float32)
