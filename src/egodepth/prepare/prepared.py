"""Prepared footage, as clips to train on."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from jaxtyping import Float, Int

from egodepth.data.calibration import Calibration, Size
from egodepth.data.clips import Clips
from egodepth.data.lens import Lens
from egodepth.data.masks import Mask
from egodepth.geometry import Camera, Rigid
from egodepth.prepare.scale import chained_scales
from egodepth.prepare.store import Store, Stored
from egodepth.prepare.survey import Survey


def target_rows(survey: Survey, frames: int) -> Int[np.ndarray, " clips"]:
    """The keyframes that are targets and have enough neighbours in their shot."""
    half = frames // 2
    rows = np.arange(half, len(survey.shot) - half)
    return rows[survey.is_target[rows] & (survey.shot[rows - half] == survey.shot[rows + half])]


class Prepared:
    """Clips in time order. Pixels stay in the cache, which keeps them for as long as this object lives."""

    size: Size
    frames: int
    cameras: tuple[Calibration, ...]
    """Each distinct camera, at its footage's own size."""
    masks: tuple[Mask | None, ...]
    """For each camera, what is fixed in the frame and left out, in the pinhole picture at `size`."""
    stretches: list[str]
    """`prepare(..., only=stretches)` gives these clips again."""
    stretch: Int[np.ndarray, " clips"]
    """Each clip's index into `stretches`. Like the following, an array with a value for each clip."""
    camera: Int[np.ndarray, " clips"]
    """Its index into `cameras`."""
    motion: Float[torch.Tensor, "clips sources 4 4"]
    """`source_from_target`."""
    footage: Int[np.ndarray, " clips"]
    position: Int[np.ndarray, " clips"]
    """Of the target, in its footage."""
    hinted: np.ndarray
    """Whether it has hints."""
    grounded: np.ndarray
    """Whether its scale comes from a ground plane."""

    def __init__(self, store: Store, stored: list[Stored], frames: int) -> None:
        self._store, self._entries = store, [each.entry for each in stored]
        self.size, self.frames = store.size, frames
        self.stretches = [each.stretch.name for each in stored]
        calibrations = [each.stretch.source.calibration for each in stored]
        self.cameras = tuple(dict.fromkeys(calibrations))

        rows = [target_rows(each.survey, frames) for each in stored]
        self._row = np.concatenate(rows)
        self.stretch = np.repeat(np.arange(len(stored)), [len(each) for each in rows])
        self.footage = np.array([each.stretch.source.number for each in stored])[self.stretch]
        starts = np.cumsum([0] + [len(each.survey.position) for each in stored])
        target = starts[self.stretch] + self._row

        def column(name: str) -> np.ndarray:
            return np.concatenate([getattr(each.survey, name) for each in stored])

        self.position, self.hinted, self.grounded = (
            column(name)[target] for name in ("position", "hinted", "grounded")
        )
        factor = np.concatenate(chained_scales(stored))[target]
        poses, offsets = column("camera_from_world"), np.delete(np.arange(frames) - frames // 2, frames // 2)
        motion = poses[target[:, None] + offsets] @ np.linalg.inv(poses[target])[:, None]
        motion[..., :3, 3] *= (column("scale")[target] * factor)[:, None, None]
        self.motion, self._hint_factor = torch.from_numpy(motion).float(), torch.from_numpy(1 / factor).float()
        pinholes = {each: Lens(each, self.size).pinhole for each in self.cameras}
        table = [[(p.fx, p.fy), (p.cx, p.cy)] for p in map(pinholes.__getitem__, calibrations)]
        self._intrinsics = torch.tensor(table)[self.stretch]

        self.camera = np.array([self.cameras.index(each) for each in calibrations])[self.stretch]
        sources = {each.stretch.source.number: each.stretch.source for each in stored}
        self._usable = {number: source.usable_at(self.size) for number, source in sources.items()}
        masked = {sources[number].calibration: ~mask for number, mask in self._usable.items() if mask is not None}
        self.masks = tuple(masked.get(camera) for camera in self.cameras)

    def __len__(self) -> int:
        return len(self._row)

    @property
    def files(self) -> list[Path]:
        """The cache's files that clips are read from."""
        return [entry.path for entry in self._entries]

    def clips(
        self,
        indices: Sequence[int] | np.ndarray | torch.Tensor,
        device: torch.device | str = "cpu",
        frames: int | None = None,
    ) -> Clips:
        """A batch on `device`. With fewer `frames` than were prepared, the middle ones; 1 is the target alone."""
        chosen = torch.as_tensor(indices, dtype=torch.long, device="cpu")
        half, posed = (frames or self.frames) // 2, not self._store.settings.faithful
        if half > self.frames // 2:
            raise ValueError(f"Clips of {self.frames} frames were prepared, not of {frames}.")
        shape, pinned = self.size[::-1], torch.device(device).type == "cuda"
        pixels = torch.empty((len(chosen), 2 * half + 1, 3, *shape), dtype=torch.uint8, pin_memory=pinned)
        hints = torch.empty((len(chosen) * posed, *shape), dtype=torch.float16, pin_memory=pinned)
        for slot, index in enumerate(chosen.tolist()):
            row = int(self._row[index])
            # Mapped for each read, so that resident memory does not grow with the footage.
            with self._entries[self.stretch[index]].open() as file:
                pixels.numpy()[slot] = file.get_slice("frames")[row - half : row + half + 1]
                if posed:
                    hints.numpy()[slot] = file.get_slice("hint")[row : row + 1][0]

        def moved(tensor: torch.Tensor) -> torch.Tensor:
            return tensor.to(device, non_blocking=pinned)

        images = moved(pixels).float().div_(255)
        camera = Camera(*moved(self._intrinsics[chosen]).unbind(1))
        usable = None
        if any(mask is not None for mask in self.masks):
            masks = [self._usable[number] for number in self.footage[chosen.numpy()]]
            usable = moved(
                torch.from_numpy(np.array([np.ones(shape, bool) if m is None else m for m in masks]))
            ).float()
        if not posed:
            return Clips(images, images, camera, usable=usable)
        middle = self.frames // 2
        motion = Rigid.from_matrix(moved(self.motion[chosen, middle - half : middle + half])) if half else None
        hint = moved(hints).float().mul_(moved(self._hint_factor[chosen, None, None]))
        return Clips(images, images, camera, motion, hint, usable)
