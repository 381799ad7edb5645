"""True depth for KITTI's frames: from laser scans, or from the improved depth maps."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from jaxtyping import Float

from egodepth.data.calibration import Size
from egodepth.data.images import open_image
from egodepth.data.kitti import CalibrationFile, KittiCamera, rectified_from_scanner
from egodepth.errors import UserError

PNG_STEPS = 256
"""In a metre of a 16-bit depth image."""


def scan_file(camera: KittiCamera, number: int) -> Path:
    return camera.drive / (f"velodyne_points/data/{number:010d}.bin" if camera.raw else f"velodyne/{number:06d}.bin")


def improved_files(folder: Path, camera: KittiCamera, number: int) -> list[Path]:
    """Where a frame's improved map may be: in KITTI's archive as it unpacks, or merged into a raw root."""
    rest = f"{camera.drive.name}/proj_depth/groundtruth/image_0{camera.index}/{number:010d}.png"
    return [folder / part / rest for part in ("train", "val", camera.drive.parent.name, "")]


def read_depth_png(path: Path) -> Float[np.ndarray, "h w"]:
    with open_image(path) as image:
        if not image.mode.startswith("I"):
            raise UserError(f"{path} is not a depth map. It must be a 16-bit grey PNG of metres times {PNG_STEPS}.")
        return np.asarray(image, np.float32) / PNG_STEPS


@dataclass(frozen=True)
class Scanner:
    """The laser scanner as one camera sees it."""

    pixel_from_scanner: Float[np.ndarray, "3 4"]
    size: Size

    @staticmethod
    def of(camera: KittiCamera, frame_size: Size) -> Scanner:
        if camera.raw:
            return Scanner(camera.projection() @ rectified_from_scanner(camera.drive.parent), camera.calibrated_size())
        to_camera = np.vstack([CalibrationFile(camera.calibration_file).array("Tr", 3, 4), np.eye(4)[3]])
        return Scanner(camera.projection() @ to_camera, frame_size)

    def depth(self, path: Path) -> Float[np.ndarray, "h w"]:
        """The Eigen protocol's truth; 0 where no point lands.

        Two of its oddities are kept, since every published figure has them: pixels are shifted by one, and the depth
        is the distance ahead of the scanner, not of the camera.
        """
        if path.stat().st_size % 16:
            raise UserError(f"The scan {path} is cut off. Restore it from KITTI's archive.")
        points = np.fromfile(path, "<f4").reshape(-1, 4)[:, :3]
        points = points[points[:, 0] >= 0]
        projected = points @ self.pixel_from_scanner[:, :3].T + self.pixel_from_scanner[:, 3]
        with np.errstate(divide="ignore", invalid="ignore"):
            pixels = np.rint(projected[:, :2] / projected[:, 2:]) - 1
        seen = ((pixels >= 0) & (pixels < self.size)).all(1)
        columns, rows = pixels[seen].astype(int).T
        nearest = np.full(self.size[::-1], np.inf, np.float32)
        np.minimum.at(nearest, (rows, columns), points[seen, 0])
        return np.nan_to_num(nearest, copy=False, posinf=0)
