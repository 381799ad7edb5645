"""Corners followed without drift, by matching each against its first appearance under an affine warp.

From frame to frame, a corner that grows or shears slides a little, always the same way. Depth forgives that, but a
focal length rests on hundredths of a pixel.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import cv2
import numpy as np
from jaxtyping import Bool, Float

from egodepth.motion.corners import Corners, Grey, detail, follow, replenish

RADIUS = 5
OFFSETS = np.stack([*np.indices((2 * RADIUS + 1,) * 2)[::-1].reshape(2, -1) - RADIUS, np.ones((2 * RADIUS + 1) ** 2)])
"""A patch's pixels, as columns (x, y, 1)."""
DAMPING = np.diag([20, 20, 1e-3] * 2)
UNLIKE = 0.35
"""A patch whose mismatch is over this share of its contrast is partly hidden, or lies on two surfaces."""


@dataclass(frozen=True)
class _Patches:
    ids: np.ndarray
    template: Float[np.ndarray, "n pixels"]
    solver: Float[np.ndarray, "n 6 pixels"]
    """From a mismatch to the warp of the template that explains it."""
    warp: Float[np.ndarray, "n 2 3"]

    def columns(self) -> list[np.ndarray]:
        return [getattr(self, field.name) for field in fields(self)]

    def __getitem__(self, index: np.ndarray) -> _Patches:
        return _Patches(*(column[index] for column in self.columns()))

    def corners(self) -> Corners:
        return Corners(self.ids, self.warp[:, :, 2].astype(np.float32))


def track_patches(greys: Sequence[Grey], usable: Bool[np.ndarray, "h w"] | None = None) -> list[Corners]:
    """As `corners.track`, at twice the cost."""
    seen: list[Corners] = []
    details = [detail(grey) for grey in greys]
    patches = _cut(greys[0].astype(np.float32), Corners.none())
    for index, grey in enumerate(greys):
        picture = cv2.GaussianBlur(grey.astype(np.float32), (0, 0), 0.7)
        if index:
            followed = follow(details[index - 1], details[index], patches.corners()).on(usable)
            patches = patches[np.isin(patches.ids, followed.ids)]
            patches.warp[:, :, 2] = followed.pixels
            patches = _align(picture, patches)
        fresh = replenish(details[index], patches.corners(), index * grey.size)
        added = _cut(picture, fresh[np.arange(len(patches.ids), len(fresh))].on(usable))
        patches = _Patches(*map(np.concatenate, zip(patches.columns(), added.columns(), strict=True)))
        seen.append(patches.corners())
    return seen


def _sample(picture: np.ndarray, warp: np.ndarray) -> Float[np.ndarray, "n pixels"]:
    """Not a number outside the picture."""
    x, y = (warp.astype(np.float32) @ OFFSETS.astype(np.float32)).swapaxes(0, 1)
    return cv2.remap(picture, x, y, cv2.INTER_LINEAR, borderValue=(np.nan,)) if len(warp) else x


def _standardised(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    contrast = values.std(1, keepdims=True) + 0.1
    return (values - values.mean(1, keepdims=True)) / contrast, contrast


def _cut(picture: np.ndarray, corners: Corners) -> _Patches:
    warp = np.dstack([np.tile(np.eye(2), (len(corners), 1, 1)), corners.pixels])
    template, contrast = _standardised(_sample(picture, warp))
    slopes = [_sample(cv2.Sobel(picture, -1, dx, 1 - dx, scale=1 / 8), warp) / contrast for dx in (1, 0)]
    by_warp = np.concatenate([slope[:, None] * OFFSETS for slope in slopes], 1)
    # What a change of brightness or contrast explains says nothing about the warp.
    by_warp -= by_warp.mean(2, keepdims=True) + by_warp @ template[..., None] * template[:, None] / template.shape[1]
    solver = np.linalg.inv(by_warp @ by_warp.mT + DAMPING) @ by_warp
    return _Patches(corners.ids, template, solver.astype(np.float32), warp)[np.isfinite(template).all(1)]


def _align(picture: np.ndarray, patches: _Patches) -> _Patches:
    """Inverse compositional Lucas-Kanade. Patches that no longer match are dropped."""
    warp = patches.warp
    for _ in range(5):
        mismatch = _standardised(_sample(picture, warp))[0] - patches.template
        step = np.nan_to_num(patches.solver @ mismatch[..., None]).reshape(-1, 2, 3)
        warp = warp - warp[:, :, :2] @ step
    kept = (mismatch.std(1) < UNLIKE) & (np.abs(step[:, :, 2]).max(1, initial=0) < 0.1)
    return _Patches(patches.ids, patches.template, patches.solver, warp)[kept]
