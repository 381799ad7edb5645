"""A trained model: depth from pictures, and the camera's path from video."""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, partial
from itertools import batched, chain, islice
from os import PathLike
from pathlib import Path
from typing import Any, get_args

import numpy as np
import torch
from jaxtyping import Float

from egodepth.data.calibration import Calibration
from egodepth.data.lens import Lens
from egodepth.devices import Precision, autocast, pick_device
from egodepth.errors import UserError, unknown
from egodepth.geometry import Camera
from egodepth.model.card import ModelCard, Units
from egodepth.model.file import read_model, write_model
from egodepth.model.inference import frozen, to_images
from egodepth.model.lenses import lenses_for, restore
from egodepth.model.pictures import Picture, checked, size_of
from egodepth.model.tracking import describe_cuts, measure_by_network, pinhole_frames, tracking_size
from egodepth.motion.odometry import Measure, Track, follow_camera
from egodepth.motion.odometry_scale import measure_by_geometry
from egodepth.networks import DepthNetwork, Networks, PoseNetwork

Depth = Float[np.ndarray, "h w"]

CPU_BATCH_PIXELS, GPU_BATCH_PIXELS, LARGEST_BATCH = 2**18, 2**22, 16
"""A CPU is fastest while a batch's features fit its cache."""


class Model:
    """Runs on the networks' device and never alters them: it predicts with a copy, taken when it is first used."""

    def __init__(self, networks: Networks, card: ModelCard, precision: Precision = "auto") -> None:
        self.networks, self.card, self.precision = networks, card, precision
        self.device = next(networks.parameters()).device

    @property
    def units(self) -> Units:
        """The unit of depths and of the path: "metres", or "relative" for one unknown scale that all frames share."""
        return self.card.units

    def save(self, path: str | PathLike[str]) -> None:
        """Writes the model to this file, whole or not at all."""
        write_model(Path(path), self.networks, self.card)

    def depth(self, rgb: Any, camera: Calibration | None = None) -> Float[np.ndarray, "*n h w"]:
        """Float32 depth along the camera's axis, for uint8 RGB of shape (H, W, 3) or (N, H, W, 3) and any size.

        `camera` is the one that took the pictures. By default it is the training camera that best fits their shape.
        """
        pictures = checked(rgb, batch=True)
        if pictures.ndim == 3:
            return self._predict([(pictures, camera)])[0]
        depths = np.empty(pictures.shape[:3], np.float32)
        for index, depth in enumerate(self.depths((picture, camera) for picture in pictures)):
            depths[index] = depth
        return depths

    def depths(self, shots: Iterable[tuple[Picture, Calibration | None]]) -> Iterator[Depth]:
        """The depth of each picture in a stream of (picture, camera), of any length and of mixed sizes."""
        pixels = CPU_BATCH_PIXELS if self.device.type == "cpu" else GPU_BATCH_PIXELS
        count = min(max(1, pixels // (self.card.size[0] * self.card.size[1])), LARGEST_BATCH)
        for batch in batched(((checked(rgb), camera) for rgb, camera in shots), count, strict=False):
            yield from self._predict(batch)

    def track(self, frames: Iterable[Any], camera: Calibration | None = None) -> Float[np.ndarray, "n 4 4"]:
        """`world_from_camera` for each of a video's uint8 RGB frames, in `units`. The first camera is the world.

        `frames` is an (N, H, W, 3) array or any iterable, which is read once. A cut is reported as a warning.
        """
        track = self.follow(frames, camera)
        if track.cuts:
            warnings.warn(describe_cuts(track.cuts), stacklevel=2)
        return track.world_from_camera

    def follow(self, frames: Iterable[Any], camera: Calibration | None = None) -> Track:
        """As `track`, but returns the cuts with the poses."""
        if not isinstance(frames, Iterable) or getattr(frames, "ndim", 4) != 4:
            raise UserError("Tracking takes a video's frames: an array of shape (N, H, W, 3), or an iterable of them.")
        remaining = iter(frames)
        if (first := next(remaining, None)) is None:
            return Track(np.empty((0, 4, 4)), [])
        first = checked(first)
        lens = Lens(self.camera_for(first, camera), tracking_size(size_of(first)))
        depth_of = partial(self.depth, camera=lens.pinhole)
        measure: Measure = partial(measure_by_geometry, camera=lens.pinhole, depth_of=depth_of)
        if self._pose_network is not None:
            measure = partial(
                measure_by_network,
                camera=lens.pinhole,
                network=self._pose_network,
                card=self.card,
                precision=self.precision,
            )
        pictures = pinhole_frames(chain([first], remaining), lens, size_of(first))
        return follow_camera(pictures, lens.pinhole, depth_of, measure)

    def _predict(self, shots: Sequence[tuple[Picture, Calibration | None]]) -> list[Depth]:
        views = [lenses_for(self.camera_for(rgb, camera), self.card.size) for rgb, camera in shots]
        pairs = [(lens, rgb) for lenses, (rgb, _) in zip(views, shots, strict=True) for lens in lenses]
        small = [lens.undistort(np.ascontiguousarray(rgb)) for lens, rgb in pairs]
        pinholes = torch.tensor([[(p.fx, p.fy), (p.cx, p.cy)] for p in (lens.pinhole for lens, _ in pairs)])
        network = self._depth_network
        with torch.inference_mode(), autocast(self.device, self.precision):
            inverse = network(to_images(small, self.device), Camera(*pinholes.to(self.device).unbind(1)))[0]
        maps = iter(inverse.contiguous().cpu().numpy())
        return [
            self.card.scale / restore(lenses, list(islice(maps, len(lenses))), size_of(rgb))
            for lenses, (rgb, _) in zip(views, shots, strict=True)
        ]

    def camera_for(self, rgb: Picture, camera: Calibration | None = None) -> Calibration:
        """The camera that the model takes this picture to come from, at the picture's size."""
        if not isinstance(camera, Calibration | None):
            raise UserError(f"camera must be an egodepth.data.calibration.Calibration, not {type(camera).__name__}.")
        return self.card.camera_for(size_of(rgb), camera)

    @cached_property
    def _depth_network(self) -> DepthNetwork:
        return frozen(self.networks.depth, self.device, self.precision)

    @cached_property
    def _pose_network(self) -> PoseNetwork | None:
        return None if self.networks.pose is None else frozen(self.networks.pose, self.device, self.precision)


def load(path: str | PathLike[str], device: str | torch.device | None = None, precision: Precision = "auto") -> Model:
    """The model in a run folder or a model.safetensors, on `device` or else the fastest that is present."""
    if precision not in get_args(Precision):
        raise unknown("precision", str(precision), get_args(Precision))
    chosen = pick_device(device)
    networks, card = read_model(Path(path).expanduser())
    return Model(networks.to(chosen), card, precision)
