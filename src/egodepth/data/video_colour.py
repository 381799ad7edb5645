"""HDR video, which phones record by default, in the tones of ordinary video. The curves are ITU-R BT.2100's."""

from functools import cache

import cv2
import numpy as np
from jaxtyping import Float, UInt8, UInt16

PQ, HLG = 16, 18
"""FFmpeg's numbers for the two HDR transfer curves."""
WHITE_NITS = 203
KNEE = 0.6
"""Light above this share of white is compressed, so that highlights keep their texture."""
BT709_FROM_BT2020 = np.array([[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]])


@cache
def _light(transfer: int) -> Float[np.ndarray, " 65536"]:
    """For each 16-bit level, as a share of white."""
    level = np.linspace(0, 1, 2**16)
    if transfer == PQ:
        root = level ** (1 / 78.84375)
        nits = 10_000 * (np.maximum(root - 0.8359375, 0) / (18.8515625 - 18.6875 * root)) ** (1 / 0.1593017578125)
    else:
        scene = np.where(level <= 0.5, level**2 / 3, (np.exp((level - 0.55991073) / 0.17883277) + 0.28466892) / 12)
        nits = 1000 * scene**1.2
    return (nits / WHITE_NITS).astype(np.float32)


def tone_map(rgb: UInt16[np.ndarray, "h w 3"], transfer: int) -> UInt8[np.ndarray, "h w 3"]:
    """One fixed curve, since a curve that followed each frame would make the video flicker."""
    light = cv2.transform(_light(transfer)[rgb], BT709_FROM_BT2020)
    excess = np.maximum(light - KNEE, 0)
    light = light.clip(0, KNEE) + (1 - KNEE) * excess / (excess + 1 - KNEE)
    return np.asarray(cv2.convertScaleAbs(light ** (1 / 2.4), alpha=255), np.uint8)
