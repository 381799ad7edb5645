"""Speed logs, matched to footage: how far the camera went between two frames."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from jaxtyping import Float, Int

from egodepth.data.footage import Footage
from egodepth.data.images import FOLDER_RATE, Images
from egodepth.data.kitti import KittiFrames, read_times
from egodepth.data.speed_csv import SpeedLog, read_speed_csv
from egodepth.data.true_poses import EARTH_RADIUS, read_oxts
from egodepth.errors import UserError

LONGEST_GAP = 5.0
"""Seconds between rows, beyond which the speed between them is unknown."""
COVERAGE = 0.9
"""The share of the footage that a log must cover."""


@dataclass(frozen=True)
class Odometer:
    log: SpeedLog
    frame_seconds: Float[np.ndarray, " frames"]
    """Each frame's time on the log's clock."""

    def metres(self, first: Int[np.ndarray, " n"], last: Int[np.ndarray, " n"]) -> Float[np.ndarray, " n"]:
        """The distance between the frames at these positions; NaN where the log does not tell."""
        times = np.linspace(self.frame_seconds[first], self.frame_seconds[last], 17)
        speeds = np.where(self.knows(times), np.interp(times, self.log.seconds, self.log.speeds), np.nan)
        return np.trapezoid(speeds, times, axis=0)

    def knows(self, times: np.ndarray) -> np.ndarray:
        """Whether each time lies in no gap, and at most a row's interval outside the log."""
        rows = self.log.seconds
        gaps = np.diff(rows) if len(rows) > 1 else np.array([np.inf])
        slack = min(float(np.median(gaps)), 1.0)
        gap = gaps[(rows.searchsorted(times) - 1).clip(0, len(gaps) - 1)]
        return (gap <= LONGEST_GAP) & (times >= rows[0] - slack) & (times <= rows[-1] + slack)


def odometers(source: Path, footages: Sequence[Footage], offset: float | None = None) -> dict[int, Odometer]:
    """By the index of each footage that `source` has a log of.

    `offset` is the time in a CSV log at which the footage starts, counted from the first row if times are a clock's.
    """
    if not source.exists():
        raise UserError(f"There is no speed log at {source}. Give a CSV file, a folder of them, or KITTI's oxts.")
    found = {}
    for index, footage in enumerate(footages):
        if path := _log_of(footage, source, alone=len(footages) == 1):
            found[index] = _from_oxts(path, footage) if path.is_dir() else _from_csv(path, footage, offset)
    if not found:
        names = footages[0].path if len(footages) == 1 else f"any of the {len(footages)} recordings"
        raise UserError(
            f"{source} is not the speed log of {names}. Name each CSV file as its video or folder of frames and "
            "give their folder. For KITTI, give the drive's own oxts folder, or the root."
        )
    return found


def _log_of(footage: Footage, source: Path, alone: bool) -> Path | None:
    drive = footage.camera.drive.resolve() if isinstance(footage, KittiFrames) else None
    name = (drive or footage.path.resolve()).name if isinstance(footage, Images) else footage.path.stem
    if source.is_file():
        return source if alone or source.stem.casefold() == name.casefold() else None
    source = source.resolve()
    if drive and (drive / "oxts").is_dir() and (drive / "oxts").is_relative_to(source):
        return drive / "oxts"
    for folder in (source, source / "oxts", source.parent):
        if (folder / "timestamps.txt").is_file() and (folder / "data").is_dir():
            owned = drive is not None and "_drive_" in folder.parent.name
            return folder if (folder.parent.name == name if owned else alone) else None
    return next((file for file in sorted(source.iterdir()) if file.name.casefold() == f"{name}.csv".casefold()), None)


def _from_oxts(folder: Path, footage: Footage) -> Odometer:
    """A synchronised drive has a record for each frame, which holds even for frames that were copied elsewhere."""
    numbers, records = read_oxts(folder)
    seconds = read_times(folder / "timestamps.txt")
    if len(numbers) < 3 or numbers[-1] >= len(seconds) or np.median(np.diff(seconds)) < 0.5 / FOLDER_RATE:
        raise UserError(f"{folder} does not have one record and one time for each frame. Use the drive's _sync form.")
    frames = np.array([footage.number(position) for position in range(len(footage))])
    if isinstance(footage, Images) and all(len(stem) == 10 and stem.isdecimal() for stem in footage.stems):
        frames = np.array(footage.stems, int)
    if frames[-1] >= len(seconds):
        raise UserError(
            f"{folder} does not cover {footage.path}: it has {len(seconds)} records, and the frames go up to "
            f"number {frames[-1]}. Give this drive's own oxts folder."
        )
    # Speeds come from the positions, as KITTI's true paths do. Its own velocities differ from those by up to 3%.
    (latitude, longitude), times = np.radians(records[:, :2].T), seconds[numbers]
    steps = EARTH_RADIUS * np.hypot(np.diff(latitude), np.diff(longitude) * np.cos(latitude[1:]))
    log = SpeedLog((times[:-1] + times[1:]) / 2, np.hypot(steps, np.diff(records[:, 2])) / np.diff(times))
    return _covering(Odometer(log, seconds[frames]), folder, footage)


def _from_csv(path: Path, footage: Footage, offset: float | None) -> Odometer:
    log, seconds = read_speed_csv(path), footage.times()
    span = log.seconds[-1] - log.seconds[0]
    if isinstance(footage, Images) and offset is None:
        if len(log.seconds) == footage.numbers[-1] + 1:
            return _covering(Odometer(log, log.seconds[footage.numbers]), path, footage)
        if not isinstance(footage, KittiFrames) and abs(span - seconds[-1]) > max(0.03 * span, 1 / FOLDER_RATE):
            raise UserError(
                f"{path} can't be matched to {footage.path}: its {len(log.seconds)} rows cover {span:.4g} s, and a "
                f"folder's frames have no times. Give one row for each of the {footage.numbers[-1] + 1} frames, "
                "or train on the video."
            )
    if log.by_clock and offset is None and span > seconds[-1] + LONGEST_GAP:
        raise UserError(
            f"{path} lasts {span:.0f} s and {footage.path} {seconds[-1]:.0f} s, and times of day don't say where the "
            "footage starts. Give the seconds from the log's first row to the first frame: "
            "--set metres.speed_offset=SECONDS."
        )
    return _covering(Odometer(log, seconds + (offset or 0)), path, footage)


def _covering(odometer: Odometer, path: Path, footage: Footage) -> Odometer:
    rows, times = odometer.log.seconds, odometer.frame_seconds
    times = times if footage.listed is None else times[list(footage.listed)]
    if (share := odometer.knows(times).mean()) < COVERAGE:
        raise UserError(
            f"{path} covers only {share:.0%} of {footage.path}: its rows run from {rows[0]:.6g} to {rows[-1]:.6g} s, "
            f"and the frames from {times[0]:.6g} to {times[-1]:.6g} s. Give a log with no gap over {LONGEST_GAP:g} s, "
            "head its times 'time (ms)' if that is their unit, or pick the covered part with --start and --end."
        )
    return odometer
