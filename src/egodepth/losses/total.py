"""All the terms that a recipe weights, from one batch and its prediction."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor

from egodepth.data.clips import Clips
from egodepth.geometry import Camera, Rigid
from egodepth.geometry.normals import depth_to_normals, normals_to_depth
from egodepth.losses.hints import Pool, log_depth_error, log_slope_error, pose_error
from egodepth.losses.settings import LossSettings
from egodepth.losses.smoothness import edge_aware, edge_weights, normalised, second_order
from egodepth.losses.synthesis import Synthesis
from egodepth.networks.interface import Motion


@dataclass(frozen=True)
class Prediction:
    inverse_depths: list[Float[Tensor, "b m rows columns"]]
    """Finest first: of the target alone (m = 1), or of all n frames for `both_directions`."""
    motion: Motion | None = None
    """A pose network's output. Without one, warping takes the clips' own poses."""
    reference: Float[Tensor, "b h w"] | None = None
    """The target's inverse depth from its clean view, for `consistency`; 0 where there is none."""


@dataclass(frozen=True)
class Loss:
    terms: dict[str, Tensor]
    """Weighted scalars, named as their weights are. A term whose weight is 0, or whose input is absent, is left out."""
    statistics: dict[str, Tensor]
    """Detached scalars. "automask_kept" is the share of the target's pixels that the automask keeps."""


def objective(settings: LossSettings, clips: Clips, prediction: Prediction, pool: Pool = torch.detach) -> Loss:
    """Call it outside autocast. It never waits for the device, and compiles to one graph."""
    targets = [maps[:, maps.shape[1] // 2] for maps in prediction.inverse_depths]
    terms = {}
    if settings.warps or settings.smoothness or settings.normal_smoothness:
        terms = _over_scales(settings, clips, prediction)
    statistics = {"automask_kept": terms.pop("kept")} if "kept" in terms else {}
    if settings.hint and clips.hint is not None:
        terms["hint"] = log_depth_error(targets, clips.hint, pool)
    if settings.hint_slope and clips.hint is not None:
        terms["hint_slope"] = log_slope_error(targets[0], clips.hint, pool)
    if settings.consistency and prediction.reference is not None:
        terms["consistency"] = log_depth_error(targets, prediction.reference, pool)
    if settings.pose_hint and prediction.motion is not None and clips.source_from_target is not None:
        terms["pose_hint"] = pose_error(prediction.motion.source_from_target, clips.source_from_target)
    return Loss({name: getattr(settings, name) * value for name, value in terms.items()}, statistics)


def _over_scales(settings: LossSettings, clips: Clips, prediction: Prediction) -> dict[str, Tensor]:
    frames = clips.frames if settings.images == "clean" else clips.views
    frames = frames if settings.pixel_range == 1 else 2 * frames - 1
    motion = prediction.motion
    poses = clips.source_from_target if motion is None else motion.source_from_target
    masks = motion.explainability if motion is not None and settings.explainability else None
    # Dividing by the mean would give each image a scale of its own, against these.
    anchored = motion is None or settings.hint or settings.pose_hint or settings.consistency
    full = _Level(settings, frames, clips.camera, poses, clips.usable)
    found = defaultdict(list)
    for scale, maps in enumerate(prediction.inverse_depths[: settings.scales]):
        if not settings.both_directions:
            maps = maps[:, maps.shape[1] // 2, None]
        native = full.resized(maps.shape[2], maps.shape[3])
        if settings.through_normals or settings.normal_smoothness:
            normals, refined = native.surface(maps)
            maps = refined if settings.through_normals else maps
            if settings.normal_smoothness:
                found["normal_smoothness"].append(settings.smoothness_decay**scale * native.roughness(normals))
        if settings.smoothness:
            level = native if settings.smooth_at == "scale" else full
            disparity = level.fit(maps if settings.normalise == "never" else normalised(maps))
            found["smoothness"].append(settings.smoothness_decay**scale * level.roughness(disparity[:, :, None]))
        if settings.warps:
            level = native if settings.warp_at == "scale" else full
            disparity = level.fit(normalised(maps) if settings.normalise == "always" and not anchored else maps)
            explained = None
            if masks is not None:
                logits = masks[min(scale, len(masks) - 1)]
                explained = level.fit(logits).sigmoid()
                found["explainability"].append(F.softplus(-logits).mean() * logits.shape[1])
            for name, value in level.synthesise(disparity, explained):
                found[name].append(value)
    scales = min(settings.scales, len(prediction.inverse_depths))
    return {
        name: torch.stack(values).sum() / (scales if settings.over_scales == "mean" or name == "kept" else 1)
        for name, values in found.items()
    }


class _Level:
    """The clips at one size. What several scales share is computed when it is first needed, and kept."""

    def __init__(
        self, settings: LossSettings, frames: Tensor, camera: Camera, poses: Rigid | None, usable: Tensor | None
    ) -> None:
        self.settings, self.frames, self.camera, self.poses, self.usable = settings, frames, camera, poses, usable
        self.size, self.middle = frames.shape[3:], frames.shape[1] // 2
        self.syntheses: list[tuple[int, Synthesis]] = []
        self.resizing: _Level | None = None

    def resized(self, rows: int, columns: int) -> _Level:
        if (rows, columns) == self.size:
            return self
        frames = self.frames
        if not (self.settings.both_directions or (self.settings.warps and self.settings.warp_at == "scale")):
            frames = frames[:, self.middle, None]
        frames = F.interpolate(frames.flatten(0, 1), (rows, columns), mode="area").unflatten(0, frames.shape[:2])
        camera = self.camera.scaled(columns / self.size[1], rows / self.size[0])
        usable = None if self.usable is None else -F.adaptive_max_pool2d(-self.usable, (rows, columns))
        return _Level(self.settings, frames, camera, self.poses, usable)

    def fit(self, maps: Float[Tensor, "b m rows columns"]) -> Float[Tensor, "b m h w"]:
        """Bilinear resizing, as two matrix products: their way back is several times faster than `interpolate`'s."""
        if maps.shape[2:] == self.size:
            return maps
        down, across = (
            F.interpolate(torch.eye(old, dtype=maps.dtype, device=maps.device)[None], new, mode="linear")[0]
            for old, new in zip(maps.shape[2:], self.size, strict=True)
        )
        return down.T @ (maps @ across)

    def guides(self) -> Float[Tensor, "bm 3 h w"]:
        """The frames whose depth is predicted."""
        return self.frames.flatten(0, 1) if self.settings.both_directions else self.frames[:, self.middle]

    def surface(self, maps: Float[Tensor, "b m h w"]) -> tuple[Float[Tensor, "b m 3 h w"], Float[Tensor, "b m h w"]]:
        """The normals of these inverse depths, and the inverse depths that those normals propose."""
        camera = self.camera[torch.arange(len(maps), device=maps.device).repeat_interleave(maps.shape[1])]
        depth = 1 / maps.flatten(0, 1)
        normals = depth_to_normals(depth, camera)
        if self.settings.through_normals:
            depth = normals_to_depth(depth, normals, camera, self.guides() / self.settings.pixel_range)
        return normals.unflatten(0, maps.shape[:2]), 1 / depth.unflatten(0, maps.shape[:2])

    def roughness(self, values: Float[Tensor, "b m c h w"]) -> Tensor:
        if self.settings.smoothness_kind == "second_order":
            return second_order(values.flatten(0, 1))
        return edge_aware(values.flatten(0, 1), edge_weights(self.guides()))

    def synthesise(self, maps: Float[Tensor, "b m h w"], explained: Tensor | None) -> Iterator[tuple[str, Tensor]]:
        assert self.poses is not None, "warping needs a pose network or clips with poses"
        frames = list(self.frames.unbind(1))
        target = frames.pop(self.middle)
        if not self.syntheses:
            self.syntheses.append((0, Synthesis(self.settings, target, frames, self.camera, self.poses, self.usable)))
            for index, source in enumerate(frames if self.settings.both_directions else []):
                back = Synthesis(
                    self.settings, source, [target], self.camera, self.poses[:, index, None].inverse(), self.usable
                )
                self.syntheses.append((index + (index >= self.middle), back))
        yield from _as_region(self.syntheses[0][1], maps[:, maps.shape[1] // 2], explained).items()
        for position, back in self.syntheses[1:]:
            for name, value in back(maps[:, position]).items():
                if name != "kept":
                    yield name, value / len(frames) if self.settings.sources == "minimum" else value


@torch.compiler.nested_compile_region
def _as_region(synthesis: Synthesis, inverse_depth: Tensor, explained: Tensor | None) -> dict[str, Tensor]:
    """Compiled once for all scales of one size, and run scale by scale. Fused, their temporaries would add up."""
    return synthesis(inverse_depth, explained)
