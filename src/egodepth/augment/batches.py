"""Making, splitting and joining batches of clips."""

from dataclasses import replace

import torch
from torch import Tensor

from egodepth.augment.ops.scene import hint_from_depth
from egodepth.data.calibration import Calibration, assumed_calibration
from egodepth.data.clips import Clips
from egodepth.errors import UserError
from egodepth.geometry import Camera, Rigid


def as_clips(images: Tensor, calibration: Calibration | None = None, depth: Tensor | None = None) -> Clips:
    """Clips from an image (3, h, w), a batch (b, 3, h, w) or clips (b, n, 3, h, w), as uint8 or floats in 0..1.

    `depth`, of each image or each clip's middle frame, guides the weather. It may be in any unit, with 0 for unknown.
    """
    if images.ndim not in (3, 4, 5) or images.shape[-3] != 3:
        raise UserError(f"Images of shape {tuple(images.shape)} can't be augmented. Give RGB as (..., 3, h, w).")
    frames = images / 255 if images.dtype == torch.uint8 else images.float()
    if not ((frames >= 0) & (frames <= 1)).all():
        raise UserError("Images must be uint8, or floats in 0..1. Augment them before you normalise them.")
    frames = frames.reshape(-1, images.shape[1] if images.ndim == 5 else 1, *images.shape[-3:]).contiguous()
    size = frames.shape[-1], frames.shape[-2]
    camera = (calibration or assumed_calibration(size)).resized(size).camera()
    clips = Clips(frames, frames, camera[[0] * len(frames)].to(frames.device))
    if depth is None:
        return clips
    if depth.shape[-2:] != frames.shape[-2:] or depth.numel() != frames[:, 0, 0].numel():
        raise UserError(f"Depth of shape {tuple(depth.shape)} doesn't fit. Give {tuple(frames[:, 0, 0].shape)}.")
    return replace(clips, hint=hint_from_depth(clips, depth.to(frames).reshape_as(frames[:, 0, 0])))


def split(clips: Clips) -> list[Clips]:
    """Batches of one. Views that were the frames themselves still are, which spares moving them twice."""
    singles = [clips[index : index + 1] for index in range(len(clips))]
    return [replace(clip, views=clip.frames) for clip in singles] if clips.views is clips.frames else singles


def join(batches: list[Clips]) -> Clips:
    if len(batches) == 1:
        return batches[0]
    cameras = [each.camera for each in batches]
    poses = [each.source_from_target for each in batches if each.source_from_target is not None]
    hints = [each.hint for each in batches if each.hint is not None]
    usable = [each.usable for each in batches if each.usable is not None]
    return Clips(
        torch.cat([each.frames for each in batches]),
        torch.cat([each.views for each in batches]),
        Camera(torch.cat([each.focal for each in cameras]), torch.cat([each.centre for each in cameras])),
        Rigid.from_matrix(torch.cat([each.matrix() for each in poses])) if poses else None,
        torch.cat(hints) if hints else None,
        torch.cat(usable) if usable else None,
    )
