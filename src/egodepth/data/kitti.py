"""KITTI's raw and odometry layouts: where a camera's frames, calibration, times and scans are."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from jaxtyping import Float

from egodepth.data import text
from egodepth.data.calibration import Calibration, Size
from egodepth.data.camera_checks import check_plausible, fit_camera
from egodepth.data.images import Images
from egodepth.errors import UserError

LEFT, RIGHT = 2, 3
"""The colour cameras' numbers; 0 and 1 are grey."""
RAW_CALIBRATION, ODOMETRY_CALIBRATION = "calib_cam_to_cam.txt", "calib.txt"


class CalibrationFile:
    """Lines of `key: numbers`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        parts = ((number, *line.partition(":")) for number, line in text.lines(path))
        self._lines = {key.strip().lower(): (number, values.strip()) for number, key, _, values in parts}

    def __contains__(self, key: str) -> bool:
        return key.lower() in self._lines

    def array(self, key: str, *shape: int) -> Float[np.ndarray, "..."]:
        if key not in self:
            raise UserError(f"{self.path} has no line {key}. Take the file from KITTI's calibration archive.")
        number, line = self._lines[key.lower()]
        values = np.array(text.numbers(line, f"{self.path}, line {number}"))
        if values.size != np.prod(shape):
            raise UserError(f"{self.path}, line {number}: {key} needs {np.prod(shape)} numbers. Restore the file.")
        return values.reshape(shape)

    def rigid(self) -> Float[np.ndarray, "4 4"]:
        return np.block([[self.array("R", 3, 3), self.array("T", 3, 1)], [np.eye(4)[3]]])


def rectified_from_scanner(day: Path) -> Float[np.ndarray, "4 4"]:
    """From the laser scanner's axes to rectified camera 0's, which every projection matrix starts from."""
    rectify = np.eye(4)
    rectify[:3, :3] = CalibrationFile(day / RAW_CALIBRATION).array("R_rect_00", 3, 3)
    return rectify @ CalibrationFile(day / "calib_velo_to_cam.txt").rigid()


@dataclass(frozen=True)
class KittiCamera:
    """One camera of a raw drive or of an odometry sequence."""

    drive: Path
    index: int
    raw: bool

    @staticmethod
    def at(folder: Path) -> KittiCamera | None:
        """The camera whose frames are in this folder, if KITTI's calibration lies where it should."""
        for path in (folder.absolute(), folder.resolve()):
            if path.name == "data" and re.fullmatch(r"image_0[0-3]", path.parent.name):
                camera = KittiCamera(path.parent.parent, int(path.parent.name[-1]), raw=True)
            elif re.fullmatch(r"image_[0-3]", path.name):
                camera = KittiCamera(path.parent, int(path.name[-1]), raw=False)
            else:
                continue
            if camera.calibration_file.is_file():
                return camera
        return None

    @property
    def folder(self) -> Path:
        return self.drive / (f"image_0{self.index}/data" if self.raw else f"image_{self.index}")

    @property
    def calibration_file(self) -> Path:
        return self.drive.parent / RAW_CALIBRATION if self.raw else self.drive / ODOMETRY_CALIBRATION

    @property
    def rectified(self) -> bool:
        return not self.drive.name.endswith("_extract")

    def projection(self) -> Float[np.ndarray, "3 4"]:
        return CalibrationFile(self.calibration_file).array(f"{'P_rect_0' if self.raw else 'P'}{self.index}", 3, 4)

    def calibrated_size(self) -> Size:
        """Only raw drives state it."""
        key = f"{'S_rect' if self.rectified else 'S'}_0{self.index}"
        width, height = CalibrationFile(self.calibration_file).array(key, 2)
        return int(width), int(height)

    def calibration(self, size: Size) -> Calibration:
        """The camera for frames of this size."""
        file = CalibrationFile(self.calibration_file)
        matrix = self.projection() if self.rectified else file.array(f"K_0{self.index}", 3, 3)
        distortion = np.zeros(5) if self.rectified else file.array(f"D_0{self.index}", 5)
        width, height = self.calibrated_size() if self.raw else size
        (fx, _, cx), (_, fy, cy) = matrix[:2, :3].tolist()
        camera = Calibration(width=width, height=height, fx=fx, fy=fy, cx=cx, cy=cy, distortion=tuple(distortion))
        check_plausible(camera, str(file.path))
        return fit_camera(camera, size, str(file.path), self.folder)

    def seconds(self) -> Float[np.ndarray, " n"] | None:
        """Each frame's time since the first, by its number."""
        path = self.folder.parent / ("timestamps.txt" if self.raw else "times.txt")
        return read_times(path) if path.is_file() else None


def read_times(path: Path) -> Float[np.ndarray, " n"]:
    """Seconds since the first line, from lines of seconds or of dates."""
    lines = [line for _, line in text.lines(path)]
    try:
        if lines and ":" in lines[0]:
            dates = np.array(lines, "datetime64[ns]")
            return (dates - dates[0]) / np.timedelta64(1, "s")
        seconds = np.array(lines, float)
    except ValueError as error:
        raise UserError(f"{path} is not a list of times: {error}. Restore it from KITTI's archive.") from error
    return seconds - seconds[:1]


class KittiFrames(Images):
    """A KITTI camera's frames. Their file names are their numbers, so gaps keep their place in time."""

    def __init__(self, folder: Path, files: list[Path], camera: KittiCamera) -> None:
        by_number = dict(sorted({int(file.stem): file for file in files}.items()))
        numbers, seconds = list(by_number), camera.seconds()
        recorded = max(numbers[-1] + 1, 0 if seconds is None else len(seconds))
        seconds = seconds[numbers] if seconds is not None and numbers[-1] < len(seconds) else None
        super().__init__(folder, list(by_number.values()), numbers, seconds)
        self.camera = camera
        edges = np.array([-1, *numbers, recorded])
        gaps = np.flatnonzero(np.diff(edges) > 1)
        self.missing = text.spans(edges[gaps] + 1, edges[gaps + 1] - 1)
        """The frames that were recorded and are not among these, in words."""


def open_frames(folder: Path, files: list[Path]) -> Images:
    """These images of a folder: as a KITTI camera's, if it is one."""
    camera = KittiCamera.at(folder)
    numbered = [file for file in files if re.fullmatch(r"[0-9]{1,10}", file.stem)]
    return KittiFrames(folder, numbered, camera) if camera and numbered else Images(folder, files)
