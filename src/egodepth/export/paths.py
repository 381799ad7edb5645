"""A model's path through one recording."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from egodepth.data.footage import Footage
from egodepth.data.images import Images
from egodepth.errors import UserError
from egodepth.export.colour import Picture
from egodepth.export.overlap import read_ahead, room_for
from egodepth.model import Model
from egodepth.motion.odometry import Track
from egodepth.progress import bar


@dataclass(frozen=True)
class Journey:
    track: Track
    numbers: list[int]
    """Each pose's frame, counted through the whole recording."""
    seconds: list[float]

    @property
    def length(self) -> float:
        return float(np.linalg.norm(np.diff(self.track.world_from_camera[:, :3, 3], axis=0), axis=1).sum())


def follow_recording(model: Model, parts: Sequence[Footage]) -> Journey:
    """`parts` are one footage, or the videos that a dashcam wrote one after another."""
    first = parts[0]
    if len(parts) > 1 and any(
        isinstance(part, Images) or (part.size, part.path.parent) != (first.size, first.path.parent) for part in parts
    ):
        raise UserError(
            f"The input holds {len(parts)} recordings, and a path is of one. Name one, such as {first.path}."
        )
    numbers, seconds = list[int](), list[float]()

    def pictures() -> Iterator[Picture]:
        for part in parts:
            number = numbers[-1] + 1 if numbers else 0
            time = seconds[-1] + (seconds[-1] - seconds[-2] if seconds[1:] else 1) if seconds else 0
            for frame in part.read(part.wanted):
                numbers.append(number + part.number(frame.position))
                seconds.append(time + frame.seconds)
                progress.advance()
                yield frame.rgb

    with bar("Tracking", sum(len(part.wanted) for part in parts)) as progress:
        return Journey(model.follow(read_ahead(pictures(), room_for(first.size)), first.calibration), numbers, seconds)
