"""Between a real lens's picture and the pinhole picture that networks and geometry work on."""

from functools import cached_property

import cv2
import numpy as np
from jaxtyping import Float, UInt8

from egodepth.data.calibration import Calibration, Size

WIDEST_RAY = 4.0
"""The tangent of 76 degrees. A pinhole picture that reached further would be all edge."""


class Lens:
    """`pinhole` is the widest view at `size` that has no empty corners."""

    def __init__(self, calibration: Calibration, size: Size) -> None:
        self.size = size
        self._real = calibration.resized(size)
        self._bends = any(calibration.distortion)
        self.pinhole = _inner_pinhole(self._real) if self._bends else self._real
        self._restoring: tuple[Size, np.ndarray, np.ndarray] | None = None

    @cached_property
    def _sources(self) -> tuple[np.ndarray, np.ndarray]:
        real, pinhole = self._real, self.pinhole
        return cv2.initUndistortRectifyMap(
            real.matrix(), np.array(real.distortion, float), np.eye(3), pinhole.matrix(), self.size, cv2.CV_32FC1
        )

    def undistort(self, rgb: UInt8[np.ndarray, "rows columns 3"]) -> UInt8[np.ndarray, "h w 3"]:
        """The pinhole picture, from the real one at any size."""
        if rgb.shape[1::-1] != self.size:
            shrinks = rgb.shape[1] >= self.size[0]
            rgb = cv2.resize(rgb, self.size, interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR)
        return cv2.remap(rgb, *self._sources, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE) if self._bends else rgb

    def restore(self, values: Float[np.ndarray, "h w"], size: Size) -> Float[np.ndarray, "rows columns"]:
        """A map of the pinhole picture, in the real picture's pixels. Those outside it take the nearest value."""
        if not self._bends:
            return cv2.resize(values, size, interpolation=cv2.INTER_LINEAR)
        restoring = self._restoring
        if restoring is None or restoring[0] != size:
            x, y = _rays(self._real.resized(size), *np.meshgrid(*(np.arange(n, dtype=np.float32) for n in size)))
            u, v = x * self.pinhole.fx + self.pinhole.cx, y * self.pinhole.fy + self.pinhole.cy
            self._restoring = restoring = size, u.astype(np.float32), v.astype(np.float32)
        return cv2.remap(values, *restoring[1:], cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def _rays(camera: Calibration, u: np.ndarray, v: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The direction (x, y, 1) that each pixel sees.

    Wide lenses' polynomials often fold back inside the picture's corners, where OpenCV's iteration diverges. A table
    of the rising part can't.
    """
    k1, k2, p1, p2, k3 = camera.distortion
    straight = np.linspace(1e-9, WIDEST_RAY, 4096)
    gain = 1 + straight**2 * (k1 + straight**2 * (k2 + straight**2 * k3))
    rising = np.logical_and.accumulate(np.diff(straight * gain, prepend=0) > 0)
    straight, bent = straight[rising], (straight * gain)[rising]
    seen_x, seen_y = (u - camera.cx) / camera.fx, (v - camera.cy) / camera.fy
    x, y = np.zeros_like(seen_x), np.zeros_like(seen_y)
    for _ in range(4 if p1 or p2 else 1):
        square = x * x + y * y
        x, y = seen_x - 2 * p1 * x * y - p2 * (square + 2 * x * x), seen_y - 2 * p2 * x * y - p1 * (square + 2 * y * y)
        radius = np.hypot(x, y).clip(1e-9)
        stretch = np.interp(radius, bent, straight) / radius
        x, y = x * stretch, y * stretch
    return x, y


def _inner_pinhole(camera: Calibration) -> Calibration:
    """The pinhole whose picture just fits between the real picture's four curved edges."""
    width, height = camera.size
    x, y = _rays(camera, *np.meshgrid(np.linspace(0, width - 1, 65), np.linspace(0, height - 1, 65)))
    # An edge's ends may lie past the fold, where its rays mean nothing; the folded ones all share the largest radius.
    radius = np.hypot(x, y)
    folded = np.isclose(radius, radius.max(), rtol=1e-6, atol=0)
    folded &= folded.sum() > 4
    folded[32], folded[:, 32] = False, False
    x, y = np.where(folded, np.nan, x), np.where(folded, np.nan, y)
    box = np.array([np.nanmax(x[:, 0]), np.nanmin(x[:, -1]), np.nanmax(y[0]), np.nanmin(y[-1])])
    corner = np.hypot(np.abs(box[:2]).max(), np.abs(box[2:]).max())
    left, right, top, bottom = (box * min(1, radius.max() / corner)).tolist()
    fx, fy = (width - 1) / (right - left), (height - 1) / (bottom - top)
    return Calibration(width=width, height=height, fx=fx, fy=fy, cx=-left * fx, cy=-top * fy)
