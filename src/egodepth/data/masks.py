"""Which of a camera's pixels show the scene."""

from pathlib import Path

import cv2
import numpy as np
from jaxtyping import Bool
from PIL import Image

from egodepth.data.calibration import Size
from egodepth.data.camera_checks import same_shape
from egodepth.data.footage import Footage
from egodepth.data.images import open_image
from egodepth.errors import UserError

Mask = Bool[np.ndarray, "h w"]

LEAST_USABLE = 0.4


def read_mask(path: Path, footage: Footage) -> Mask | None:
    """The usable pixels, which are white or clear in the file; None if all are."""
    with open_image(path) as image:
        if image.has_transparency_data:
            image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
        levels = np.asarray(image if image.mode.startswith("I") else image.convert("L"))
    # Half of the brightest, since programs also write masks as 0 and 1.
    usable = levels > levels.max() / 2
    height, width = usable.shape
    if not same_shape((width, height), footage.size):
        size = "x".join(map(str, footage.size))
        raise UserError(f"The mask {path} is {width}x{height}, no size of {footage.path} ({size}). Paint over a frame.")
    if usable.mean() < LEAST_USABLE:
        raise UserError(
            f"The mask {path} leaves out {1 - usable.mean():.0%} of the picture, so it is probably inverted. "
            "Paint what to leave out black, and the scene white."
        )
    return None if usable.all() else usable


def resize_mask(usable: Mask, size: Size) -> Mask:
    """A pixel stays usable only if all of it is."""
    return cv2.resize(usable.astype(np.uint8) * 255, size, interpolation=cv2.INTER_AREA) > 250
