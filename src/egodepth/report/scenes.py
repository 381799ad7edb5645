"""The pictures that models are tried on, and what their depth is held against."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePath
from typing import Literal

import cv2
import numpy as np
import torch

from egodepth.augment import OPS, as_clips
from egodepth.data.calibration import Calibration, Size
from egodepth.data.footage import Footage
from egodepth.data.kitti import KittiFrames
from egodepth.data.scans import scan_file
from egodepth.errors import UserError
from egodepth.evaluation.depth import Sample, Scores, in_range, samples, score
from egodepth.model.pictures import Picture, size_of
from egodepth.training.exhibits import Exhibit, Exhibits
from egodepth.training.holdout import spread
from egodepth.training.judge import FEWEST_HINTS, hint_depth

MOST_WITH_LIDAR, MOST_WITHOUT = 32, 16
LONGEST_SIDE = 1280
WEATHER = {
    "Fog": ("DepthFog", 6),
    "Rain": ("RainStreaks", 7),
    "Snow": ("Snowfall", 6),
    "Night": ("Night", 6),
    "Drops on the lens": ("LensDrops", 6),
}


@dataclass(frozen=True)
class Scene:
    name: str
    rgb: Picture
    camera: Calibration | None
    known: Sample | None = None

    def scores(self, depth: np.ndarray) -> Scores | None:
        """Against the known depth, with median scaling."""
        return score(self.known, depth) if self.known else None


@dataclass(frozen=True)
class Scenes:
    clean: list[Scene]
    spoiled: list[Scene]
    """The middle clean scene in each kind of weather."""
    reference: Literal["LiDAR", "geometry"] | None
    source: str
    """Where the pictures come from, in words."""

    @property
    def middle(self) -> int:
        return len(self.clean) // 2

    @cached_property
    def constant_error(self) -> float | None:
        """What knowing nothing scores."""
        known = [scene.known for scene in self.clean if scene.known]
        return float(np.mean([score(each, np.ones_like(each.truth)).abs_rel for each in known])) if known else None


def own_scenes(exhibits: Exhibits, run_name: str) -> Scenes:
    clean = [Scene(frame.name, frame.rgb, frame.camera, _known(frame)) for frame in exhibits.frames]
    clean = [scene for scene in clean if scene.known] or clean
    source = f"{len(clean)} frames of the footage that “{run_name}” was trained on"
    return _scenes(clean, "geometry" if clean[0].known else None, source)


def given_scenes(footages: Sequence[Footage], name: str) -> Scenes:
    """Frames spread over the input. If any have LiDAR, only those."""
    frames = [(each, at) for each in footages for at in each.wanted]
    if not frames:
        raise UserError(f"{name} has no frames. Give --on a video, an image, a folder or a split list.")
    scanned = [(each, at) for each, at in frames if _has_scan(each, at)]
    frames = scanned or frames
    picked: dict[Footage, list[int]] = {}
    for index in spread(len(frames), MOST_WITH_LIDAR if scanned else MOST_WITHOUT):
        picked.setdefault(frames[index][0], []).append(frames[index][1])
    clean = []
    for footage, positions in picked.items():
        if scanned:
            part = copy(footage)
            part.listed = tuple(positions)
            clean += [Scene(each.name.as_posix(), each.rgb, each.calibration, each) for each in samples([part])]
        else:
            clean += [Scene(f.name.as_posix(), shrunk(f.rgb), footage.calibration) for f in footage.read(positions)]
    count = f"{len(clean)} of the {len(frames)}" if len(clean) < len(frames) else str(len(clean))
    source = f"{count} frame{'s' * (len(frames) > 1)}{' with LiDAR' * bool(scanned)} in “{name}”"
    return _scenes(clean, "LiDAR" if scanned else None, source)


def fitted(size: Size, longest: int) -> Size:
    zoom = min(1, longest / max(size))
    return max(1, round(size[0] * zoom)), max(1, round(size[1] * zoom))


def shrunk(picture: np.ndarray, longest: int = LONGEST_SIDE) -> np.ndarray:
    return cv2.resize(picture, fitted(size_of(picture), longest), interpolation=cv2.INTER_AREA)


def _has_scan(footage: Footage, position: int) -> bool:
    return isinstance(footage, KittiFrames) and scan_file(footage.camera, footage.number(position)).is_file()


def _known(frame: Exhibit) -> Sample | None:
    if frame.hint is None:
        return None
    truth = hint_depth(frame.hint)
    scored = in_range(truth)
    return (
        Sample(PurePath(frame.name), frame.rgb, truth, frame.camera, scored) if scored.sum() >= FEWEST_HINTS else None
    )


def _scenes(clean: list[Scene], reference: Literal["LiDAR", "geometry"] | None, source: str) -> Scenes:
    """The weather is seeded and takes no model's depth, so every run meets the same pictures."""
    scene = clean[len(clean) // 2]
    depth = torch.from_numpy(scene.known.truth).float() if scene.known else None
    clips = as_clips(torch.tensor(scene.rgb).permute(2, 0, 1), scene.camera, depth)
    spoiled = []
    for label, (op, magnitude) in WEATHER.items():
        view = OPS[op](clips, magnitude, torch.Generator().manual_seed(0)).views[0, 0]
        rgb = (view * 255).round().byte().permute(1, 2, 0).contiguous().numpy()
        spoiled.append(Scene(label, rgb, scene.camera, scene.known))
    return Scenes(clean, spoiled, reference, source)
