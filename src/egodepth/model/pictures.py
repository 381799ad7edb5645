"""Checks on the pictures that callers pass in."""

from typing import Any

import numpy as np
from jaxtyping import UInt8

from egodepth.errors import UserError

Picture = UInt8[np.ndarray, "h w 3"]


def checked(rgb: Any, batch: bool = False) -> np.ndarray:
    """`rgb` as an array, if it is one picture or, where `batch` allows, a stack of them."""
    wanted = "uint8 RGB of shape (H, W, 3)" + (" or (N, H, W, 3)" if batch else "")
    try:
        array = np.asarray(rgb)
    except (ValueError, TypeError, RuntimeError) as error:
        raise UserError(f"Pictures must be {wanted}, in one NumPy array. Pass mixed sizes one at a time.") from error
    if array.dtype.kind not in "buif":
        cure = "Read a file with np.asarray(PIL.Image.open(path).convert('RGB'))."
        raise UserError(f"Pictures must be {wanted}, not {type(rgb).__name__}. {cure}")
    if array.dtype != np.uint8:
        raise UserError(f"Pictures must be {wanted}, not {array.dtype}. Scale to 0..255 and use .astype(np.uint8).")
    if array.ndim not in (3, 3 + batch) or array.shape[-1] != 3 or 0 in array.shape[-3:]:
        raise UserError(f"Pictures must be {wanted}, not of shape {array.shape}. Put three colour channels last.")
    return array


def size_of(picture: np.ndarray) -> tuple[int, int]:
    return picture.shape[1], picture.shape[0]
