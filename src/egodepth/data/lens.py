"""Between a real lens's picture and the pinhole picture that networks and geometry work on."""

from functools import cached_property

import cv2
import numpy as np
from jaxtyping import Bool, Float, UInt8

from egodepth.data.calibration import Calibration, Size

WIDEST_RAY = 4.0
"""The tangent of 76 degrees. A pinhole picture that reached further would be all edge."""
WIDEST_VIEW = 2.2
"""The same for the corners of the view that networks learn on: 66 degrees."""
FEATHER = 0.03
"""The share of the pinhole picture's sides over which `covers` fades."""


class Lens:
    """`pinhole` is the widest view at `size` that has no empty corners.

    With `whole`, it is the narrowest that holds all of the real picture, whose edge is drawn out to fill it.
    """

    def __init__(self, calibration: Calibration, size: Size, whole: bool = False) -> None:
        self.size = size
        self._real = calibration.resized(size)
        self._bends = calibration.bends
        self.pinhole = _pinhole(self._real, whole) if self._bends else self._real
        self._restoring: tuple[Size, np.ndarray, np.ndarray] | None = None

    @cached_property
    def _sources(self) -> tuple[np.ndarray, np.ndarray]:
        real, pinhole = self._real, self.pinhole
        u, v = _grid(self.size)
        x, y = (u - pinhole.cx) / pinhole.fx, (v - pinhole.cy) / pinhole.fy
        radius = np.hypot(x, y).clip(1e-9)
        shrink = np.interp(radius, *_radii(real)) / radius
        across, down = _tangential(real, x, y)
        u, v = (x * shrink + across) * real.fx + real.cx, (y * shrink + down) * real.fy + real.cy
        return u.astype(np.float32), v.astype(np.float32)

    def undistort(self, rgb: UInt8[np.ndarray, "rows columns 3"]) -> UInt8[np.ndarray, "h w 3"]:
        """The pinhole picture, from the real one at any size."""
        if rgb.shape[1::-1] != self.size:
            shrinks = rgb.shape[1] >= self.size[0]
            rgb = cv2.resize(rgb, self.size, interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR)
        return cv2.remap(rgb, *self._sources, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE) if self._bends else rgb

    def undistort_mask(self, usable: Bool[np.ndarray, "rows columns"]) -> Bool[np.ndarray, "h w"]:
        """The pinhole picture's pixels that come from usable ones alone."""
        return self.undistort(usable.astype(np.uint8) * 255) > 250

    def restore(self, values: Float[np.ndarray, "h w"], size: Size) -> Float[np.ndarray, "rows columns"]:
        """A map of the pinhole picture, in the real picture's pixels. Those outside it take the nearest value."""
        if not self._bends:
            return cv2.resize(values, size, interpolation=cv2.INTER_LINEAR)
        restoring = self._restoring
        if restoring is None or restoring[0] != size:
            x, y = rays(self._real.resized(size), *_grid(size))
            u, v = x * self.pinhole.fx + self.pinhole.cx, y * self.pinhole.fy + self.pinhole.cy
            self._restoring = restoring = size, u.astype(np.float32), v.astype(np.float32)
        return cv2.remap(values, *restoring[1:], cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)

    def covers(self, size: Size) -> Float[np.ndarray, "rows columns"]:
        """1 at the real picture's pixels that the pinhole picture shows, fading to 0 at its edge."""
        across, down = (1 - np.abs(np.linspace(-1, 1, count, dtype=np.float32)) for count in self.size)
        return self.restore((np.minimum.outer(down, across) / (2 * FEATHER)).clip(0, 1), size)


def rays(camera: Calibration, u: np.ndarray, v: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The direction (x, y, 1) that each pixel sees."""
    seen_x, seen_y = (u - camera.cx) / camera.fx, (v - camera.cy) / camera.fy
    if not camera.bends:
        return seen_x, seen_y
    straight, bent = _radii(camera)
    x, y = np.zeros_like(seen_x), np.zeros_like(seen_y)
    for _ in range(4 if any(camera.distortion[2:4]) and not camera.fisheye else 1):
        across, down = _tangential(camera, x, y)
        x, y = seen_x - across, seen_y - down
        radius = np.hypot(x, y).clip(1e-9)
        stretch = np.interp(radius, bent, straight) / radius
        x, y = x * stretch, y * stretch
    return x, y


def with_profile(camera: Calibration, straight: Float[np.ndarray, " n"], bent: Float[np.ndarray, " n"]) -> Calibration:
    """`camera` with the distortion that moves these radii, in focal lengths: a fisheye only if it has to be one."""

    def fitted(radii: np.ndarray, terms: int) -> tuple[list[float], float]:
        powers = radii[:, None] ** np.arange(3, 2 * terms + 2, 2)
        factors = np.linalg.lstsq(powers, bent - radii)[0]
        return factors.tolist(), np.abs(radii + powers @ factors - bent).max() * camera.fx / max(camera.size)

    (k1, k2, k3), misfit = fitted(straight, 3)
    angular, angular_misfit = fitted(np.arctan(straight), 4)
    if misfit > max(0.002, 2 * angular_misfit):
        return camera.model_copy(update={"distortion": (*angular, 0.0), "fisheye": True})
    return camera.model_copy(update={"distortion": (k1, k2, *camera.distortion[2:4], k3)})


def field_of_view(camera: Calibration) -> float:
    """Degrees from the picture's left edge to its right, as far as `WIDEST_RAY`."""
    x, _ = rays(camera, np.array([-0.5, camera.width - 0.5]), np.full(2, camera.cy))
    return float(np.degrees(np.ptp(np.arctan(x))))


def _grid(size: Size) -> list[np.ndarray]:
    return list(np.meshgrid(*(np.arange(count, dtype=np.float32) for count in size)))


def _radii(camera: Calibration) -> tuple[np.ndarray, np.ndarray]:
    """A table of distances from the axis, before and after the lens.

    Wide lenses' polynomials often fold back inside the picture's corners, where OpenCV's iteration diverges. A table
    of the rising part can't.
    """
    straight = np.linspace(1e-9, WIDEST_RAY, 4096)
    base = np.arctan(straight) if camera.fisheye else straight
    factors = np.take(camera.distortion, [0, 1, 2, 3] if camera.fisheye else [0, 1, 4])
    bent = base * np.polyval([*factors[::-1], 1], base**2)
    rising = np.logical_and.accumulate(np.diff(bent, prepend=0) > 0)
    return straight[rising], bent[rising]


def _tangential(camera: Calibration, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    p1, p2 = (0, 0) if camera.fisheye else camera.distortion[2:4]
    square = x * x + y * y
    return 2 * p1 * x * y + p2 * (square + 2 * x * x), 2 * p2 * x * y + p1 * (square + 2 * y * y)


def _pinhole(camera: Calibration, whole: bool) -> Calibration:
    """The pinhole whose picture just fits around, or between, the real picture's four curved edges."""
    width, height = camera.size
    x, y = rays(camera, *np.meshgrid(np.linspace(0, width - 1, 65), np.linspace(0, height - 1, 65)))
    left, right, top, bottom = np.array([x.min(), x.max(), y.min(), y.max()] if whole else _inner_box(x, y)).tolist()
    fx, fy = (width - 1) / (right - left), (height - 1) / (bottom - top)
    return Calibration(width=width, height=height, fx=fx, fy=fy, cx=-left * fx, cy=-top * fy)


def _inner_box(x: np.ndarray, y: np.ndarray) -> Float[np.ndarray, " 4"]:
    # An edge's ends may lie past the fold, where its rays mean nothing; the folded ones all share the largest radius.
    radius = np.hypot(x, y)
    folded = np.isclose(radius, radius.max(), rtol=1e-6, atol=0)
    folded &= folded.sum() > 4
    folded[32], folded[:, 32] = False, False
    x, y = np.where(folded, np.nan, x), np.where(folded, np.nan, y)
    box = np.array([np.nanmax(x[:, 0]), np.nanmin(x[:, -1]), np.nanmax(y[0]), np.nanmin(y[-1])])
    corner = np.hypot(np.abs(box[:2]).max(), np.abs(box[2:]).max())
    return box * min(1, min(radius.max(), WIDEST_VIEW) / corner)
