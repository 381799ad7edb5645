"""A rendered drive with exact depth and poses: the demo's footage and the tests' oracle.

It shares no code with `egodepth.geometry`, so that each can check the other.
"""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np
import torch
from jaxtyping import Float, UInt8
from PIL import Image
from scipy.spatial.transform import Rotation

from egodepth.data.calibration import Calibration, Size
from egodepth.data.clips import Clips
from egodepth.data.street_render import render
from egodepth.data.street_scene import CARS, Road, car, placed, scenery
from egodepth.geometry import Rigid

CAMERA_HEIGHT = 1.65
"""In metres."""
UNIT = CAMERA_HEIGHT / 0.1
"""Metres in one unit of the clips' hints and motions."""


class Street:
    """A drive down a street that `seed` builds. The first camera is the world's origin.

    Args:
        fov: The horizontal field of view, in degrees.
        step: Metres from each frame to the next: one number, or one for each frame (the last is unused). 0 is a stop.
        turn: How far the road swings to the right and then the left, in degrees, up to about 45. Once takes 100 m.
        pan: Degrees that the camera turns to the right on its mount, given like `step`.
        sway: How far the car pitches and rolls as it moves, in degrees.
        lead_car: The distance to a car that drives ahead at the camera's speed, in metres.
    """

    def __init__(
        self,
        size: Size = (320, 96),
        frames: int = 60,
        seed: int = 0,
        fov: float = 80,
        step: float | Sequence[float] = 0.8,
        turn: float = 0,
        pan: float | Sequence[float] = 0,
        sway: float = 0,
        lead_car: float | None = None,
    ) -> None:
        self.size = size
        self.calibration = Calibration.from_fov(size, fov)
        self.distance = _running_total(step, frames)
        self._lead_car = lead_car
        self._road = Road.winding(self.distance.max(), turn)
        self._faces = scenery(self._road, seed)
        pitch, roll = (sway * np.sin(self.distance * rate) for rate in (0.9, 0.55))
        angles = np.stack([_running_total(pan, frames), pitch, roll], 1)
        self._poses = np.stack([self._road.frame(distance) for distance in self.distance])
        self._poses[:, :3, :3] = self._poses[:, :3, :3] @ Rotation.from_euler("YXZ", angles, degrees=True).as_matrix()
        self.world_from_camera: Float[np.ndarray, "n 4 4"] = self._poses.copy()
        self._poses[:, 1, 3] = -CAMERA_HEIGHT
        self._recent = lru_cache(maxsize=64)(self._render)

    def __len__(self) -> int:
        return len(self.distance)

    def render(self, index: int) -> tuple[UInt8[np.ndarray, "h w 3"], Float[np.ndarray, "h w"]]:
        """A frame and its float32 depth in metres, which is infinite for the sky."""
        rgb, depth = self._recent(index)
        return rgb.copy(), depth.copy()

    def _render(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        faces = self._faces
        if self._lead_car is not None:
            ahead = self._road.frame(self.distance[index] + self._lead_car)
            faces = np.concatenate([faces, placed(car(CARS[0]), ahead)])
        return render(faces, self._road, self.calibration.matrix(), self.size, self._poses[index])

    def clips(self, indices: Iterable[int], frames: int = 3) -> Clips:
        """The clips around these targets, with true motions and hints in `UNIT`s."""
        targets, half = np.array(list(indices)), frames // 2
        if targets.min() < half or targets.max() >= len(self) - half:
            raise IndexError(f"Clips of {frames} frames need targets from {half} to {len(self) - half - 1}.")
        members = targets[:, None] + np.arange(-half, half + 1)
        rgb = np.array([[self._recent(index)[0] for index in clip] for clip in members.tolist()])
        images = torch.from_numpy(rgb).permute(0, 1, 4, 2, 3).contiguous() / 255
        motion = np.linalg.inv(self._poses[np.delete(members, half, 1)]) @ self._poses[targets, None]
        motion[..., :3, 3] /= UNIT
        return Clips(
            frames=images,
            views=images,
            camera=self.calibration.camera()[[0] * len(targets)],
            source_from_target=Rigid.from_matrix(torch.from_numpy(motion).float()),
            hint=torch.from_numpy(UNIT / np.stack([self._recent(index)[1] for index in targets.tolist()])),
        )

    def write_frames(self, folder: Path) -> Path:
        """Writes 000000.png and so on, and returns the folder."""
        folder.mkdir(parents=True, exist_ok=True)
        for index in range(len(self)):
            Image.fromarray(self._recent(index)[0]).save(folder / f"{index:06d}.png", compress_level=1)
        return folder

    def write_video(self, path: Path, fps: int = 10) -> Path:
        """Writes H.264 of high quality, and returns the path. Width and height must be even."""
        import av

        path.parent.mkdir(parents=True, exist_ok=True)
        with av.open(str(path), "w") as container:
            quality = {"crf": "14", "preset": "veryfast"}
            stream = container.add_stream("libx264", fps, quality, width=self.size[0], height=self.size[1])
            for index in range(len(self)):
                container.mux(stream.encode(av.VideoFrame.from_ndarray(self._recent(index)[0], format="rgb24")))
            container.mux(stream.encode())
        return path


def _running_total(change: float | Sequence[float], frames: int) -> Float[np.ndarray, " n"]:
    return np.r_[0.0, np.cumsum(np.broadcast_to(change, frames)[:-1])]
