"""One physical camera, as a camera file describes it."""

import math
from typing import Any

import numpy as np
import torch
from jaxtyping import Float
from pydantic import SerializerFunctionWrapHandler, model_serializer

from egodepth.geometry import Camera
from egodepth.settings import Settings

Size = tuple[int, int]
"""Width, then height."""

USUAL_FOV = 70.0
"""Degrees across the longer side: between a phone's main camera and a dashcam."""


class Calibration(Settings):
    """Intrinsics in pixels of a picture of this size, with OpenCV's distortion (k1, k2, p1, p2, k3)."""

    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float
    distortion: tuple[float, float, float, float, float] = (0, 0, 0, 0, 0)
    fisheye: bool = False
    """OpenCV's fisheye model, whose `distortion` is (k1, k2, k3, k4, 0)."""

    @model_serializer(mode="wrap")
    def _as_camera_file(self, dump: SerializerFunctionWrapHandler) -> Any:
        return {name: value for name, value in dump(self).items() if name != "fisheye" or value}

    @staticmethod
    def from_fov(size: Size, degrees: float) -> Calibration:
        """A centred pinhole with this horizontal field of view."""
        width, height = size
        focal = width / 2 / math.tan(math.radians(degrees) / 2)
        return Calibration(width=width, height=height, fx=focal, fy=focal, cx=(width - 1) / 2, cy=(height - 1) / 2)

    @property
    def size(self) -> Size:
        return self.width, self.height

    @property
    def bends(self) -> bool:
        """Whether straight lines look curved."""
        return self.fisheye or any(self.distortion)

    def camera(self) -> Camera:
        """The pinhole part, as a batch of one."""
        return Camera(torch.tensor([[self.fx, self.fy]]), torch.tensor([[self.cx, self.cy]]))

    def matrix(self) -> Float[np.ndarray, "3 3"]:
        return np.array([[self.fx, 0, self.cx], [0, self.fy, self.cy], [0, 0, 1]])

    def resized(self, size: Size) -> Calibration:
        if size == self.size:
            return self
        camera = self.camera().scaled(size[0] / self.width, size[1] / self.height)
        (fx, fy), (cx, cy) = camera.focal[0].tolist(), camera.centre[0].tolist()
        return self.model_copy(update={"width": size[0], "height": size[1], "fx": fx, "fy": fy, "cx": cx, "cy": cy})


def assumed_calibration(size: Size) -> Calibration:
    """The guess for a camera that nobody described. Turning it on its side leaves its focal length alone."""
    width, height = size
    focal = max(size) / 2 / math.tan(math.radians(USUAL_FOV) / 2)
    return Calibration(width=width, height=height, fx=focal, fy=focal, cx=(width - 1) / 2, cy=(height - 1) / 2)
