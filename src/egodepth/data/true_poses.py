"""True camera paths: from a file, from a raw drive's GPS and inertial records, or from an odometry root."""

from pathlib import Path

import numpy as np
from jaxtyping import Float, Int
from scipy.spatial.transform import Rotation

from egodepth.data import text
from egodepth.data.kitti import LEFT, CalibrationFile, KittiCamera, rectified_from_scanner
from egodepth.data.poses import Trajectory, homogeneous, read_trajectory
from egodepth.errors import UserError

EARTH_RADIUS = 6378137.0
OXTS_COLUMNS = 30


def true_trajectory(path: Path, sequence: str) -> Trajectory:
    """The path of the drive or sequence that `path` is, or lies in. In a root of many, `sequence` names it."""
    if not path.is_dir():
        return read_trajectory(path)
    path = path.resolve()
    inside = KittiCamera.at(path) or KittiCamera.at(path / "data")
    for folder in (path, *path.parents[:2]):
        if (folder / "oxts/data").is_dir():
            return _drive_trajectory(inside or KittiCamera(folder, LEFT, raw=True))
        if folder.parent.name == "sequences":
            return read_trajectory(folder.parent.parent / "poses" / f"{folder.name}.txt")
    poses = path / "poses" if (path / "poses").is_dir() else path
    if (poses / f"{sequence}.txt").is_file():
        return read_trajectory(poses / f"{sequence}.txt")
    raise UserError(
        f"There are no true poses in {path}: it has no oxts/data, and no poses/{sequence}.txt. "
        "Give a trajectory file, a raw drive, or an odometry sequence's folder."
    )


def read_oxts(folder: Path) -> tuple[Int[np.ndarray, " n"], Float[np.ndarray, "n 30"]]:
    """The frames' numbers and their records: latitude, longitude, altitude, roll, pitch, yaw, then speeds and more."""
    files = sorted((int(file.stem), file) for file in (folder / "data").glob("*.txt") if file.stem.isdecimal())
    if not files:
        raise UserError(f"There are no records in {folder / 'data'}. Restore them from the drive's archive.")
    records = []
    for _, file in files:
        record = [value for number, line in text.lines(file) for value in text.numbers(line, f"{file}, line {number}")]
        if len(record) != OXTS_COLUMNS:
            raise UserError(f"{file} has {len(record)} numbers, not {OXTS_COLUMNS}. Restore it from the archive.")
        records.append(record)
    return np.array([number for number, _ in files]), np.array(records)


def _drive_trajectory(camera: KittiCamera) -> Trajectory:
    numbers, records = read_oxts(camera.drive / "oxts")
    latitude, longitude = np.radians(records[:, :2].T)
    # Mercator's projection, scaled to be true at the first latitude.
    east_north = EARTH_RADIUS * np.cos(latitude[0]) * np.c_[longitude, np.arcsinh(np.tan(latitude))]
    position = np.c_[east_north, records[:, 2]]
    world_from_imu = homogeneous(Rotation.from_euler("xyz", records[:, 3:6]).as_matrix(), position - position[0])
    day, projection = camera.drive.parent, camera.projection()
    camera_from_imu = rectified_from_scanner(day) @ CalibrationFile(day / "calib_imu_to_velo.txt").rigid()
    camera_from_imu[0, 3] += projection[0, 3] / projection[0, 0]  # Rectified cameras stand in a row.
    world_from_camera = world_from_imu @ np.linalg.inv(camera_from_imu)
    return Trajectory(np.linalg.inv(world_from_camera[0]) @ world_from_camera, numbers)
