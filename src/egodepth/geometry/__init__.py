"""Camera, rigid motion, warping and normals: pure functions on tensors.

Axes are x right, y down, z forwards. Pixel centres are integers, and only `camera` and `warp` know it.
"""

from egodepth.geometry.camera import Camera
from egodepth.geometry.rigid import Rigid
from egodepth.geometry.warp import Warp, reproject, sample, warp

__all__ = ["Camera", "Rigid", "Warp", "reproject", "sample", "warp"]
