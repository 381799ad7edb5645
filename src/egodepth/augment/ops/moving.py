"""Ops that move pixels. Frames, views and hints move together, and the camera and poses stay true of them."""

import math
from collections.abc import Callable

import torch
from jaxtyping import Float
from torch import Generator, Tensor

from egodepth.augment.ops.base import strength, uniform
from egodepth.data.clips import Clips
from egodepth.devices import beside
from egodepth.geometry import Camera, Rigid, sample

Axes = Float[Tensor, "b 3 3"]
"""The new camera's axes from the old one's: a mirror or a turn that leaves z, and so depth, as it was."""


def _moved(clips: Clips, move: Callable[[Tensor], Tensor], hint: Tensor | None, camera: Camera, axes: Axes) -> Clips:
    frames = move(clips.frames)
    poses = clips.source_from_target
    if poses is not None:
        change = axes[:, None]
        poses = Rigid(change @ poses.rotation @ change.mT, (change @ poses.translation[..., None])[..., 0])
    usable = None if clips.usable is None else (move(clips.usable[:, None, None])[:, 0, 0] > 0.99).to(clips.usable)
    return Clips(frames, frames if clips.views is clips.frames else move(clips.views), camera, poses, hint, usable)


def _size(clips: Clips) -> Float[Tensor, "2"]:
    return torch.tensor(clips.frames.shape[:-3:-1]).float()


def _same_axes(clips: Clips) -> Axes:
    return beside(torch.eye(3), clips.camera.focal).repeat(len(clips), 1, 1)


def _flip(clips: Clips, axis: int) -> Clips:
    centre, axes = clips.camera.centre.clone(), _same_axes(clips)
    centre[:, axis] = clips.frames.shape[-1 - axis] - 1 - centre[:, axis]
    axes[:, axis, axis] = -1
    hint = None if clips.hint is None else clips.hint.flip(-1 - axis)
    return _moved(clips, lambda images: images.flip(-1 - axis), hint, Camera(clips.camera.focal, centre), axes)


def _rephotograph(clips: Clips, camera: Camera, axes: Axes) -> Clips:
    """The clips as another camera in the same place would see them."""
    height, width = clips.frames.shape[-2:]
    old_from_new = Rigid(axes.mT, axes.new_zeros(len(axes), 3))
    pixels = clips.camera.project(old_from_new @ camera.rays(height, width))
    hint = clips.hint
    if hint is not None:  # The nearest pixel, as a blend of a hint and a hole is a false depth.
        x, y = pixels.round().long().unbind(-1)
        nearest = y.clamp(0, height - 1) * width + x.clamp(0, width - 1)
        hint = hint.flatten(1).gather(1, nearest.flatten(1)).view_as(nearest)

    def move(images: Tensor) -> Tensor:
        return sample(images.flatten(1, 2), pixels.to(images.dtype)).clamp_(0, 1).view(images.shape)

    return _moved(clips, move, hint, camera, axes)


def _enlarge_and_crop(clips: Clips, factors: Float[Tensor, "b axes"], generator: Generator) -> Clips:
    size = _size(clips)
    enlarged = (size * factors).floor()
    corner = (uniform(generator, 0, 1, len(clips), 2) * (enlarged - size + 1)).floor()
    cameras = [clips.camera[index : index + 1].scaled(x, y) for index, (x, y) in enumerate((enlarged / size).tolist())]
    focal, centre = torch.cat([each.focal for each in cameras]), torch.cat([each.centre for each in cameras])
    return _rephotograph(clips, Camera(focal, centre - beside(corner, centre)), _same_axes(clips))


def flip_lr(clips: Clips, magnitude: int, generator: Generator) -> Clips:
    return _flip(clips, 0)


def flip_ud(clips: Clips, magnitude: int, generator: Generator) -> Clips:
    return _flip(clips, 1)


def scale_crop(clips: Clips, magnitude: int, generator: Generator) -> Clips:
    return _enlarge_and_crop(clips, torch.full((len(clips), 1), 1.05 + 0.015 * magnitude), generator)


def stretch(clips: Clips, magnitude: int, generator: Generator) -> Clips:
    """SfMLearner's: x and y are enlarged by factors of their own."""
    return _enlarge_and_crop(clips, uniform(generator, 1, 1 + 0.15 * strength(magnitude), len(clips), 2), generator)


def zoom(clips: Clips, magnitude: int, generator: Generator) -> Clips:
    return _enlarge_and_crop(clips, uniform(generator, 1, 1 + strength(magnitude), len(clips), 1), generator)


def rotate(clips: Clips, magnitude: int, generator: Generator) -> Clips:
    reach = math.pi * strength(magnitude)
    return rotate_by(clips, uniform(generator, -reach, reach, len(clips)))


def rotate_by(clips: Clips, radians: Float[Tensor, " b"]) -> Clips:
    """A turn about the picture's middle, with the least zoom that leaves no border.

    It turns rays, not pixels: where fx and fy differ, turned pixels would need a camera with skew.
    """
    focal, centre = clips.camera.focal, clips.camera.centre
    vector = beside(radians, focal)[:, None] * beside([0, 0, 1], focal)
    axes = Rigid.from_axis_angle(vector, vector).rotation
    turn, middle = axes[:, :2, :2], (beside(_size(clips), focal) - 1) / 2
    half_view = (middle / focal)[..., None]
    new_focal = focal * (turn.mT.abs() @ half_view / half_view).amax(1)
    middle_ray = (turn @ ((middle - centre) / focal)[..., None])[..., 0]
    return _rephotograph(clips, Camera(new_focal, middle - new_focal * middle_ray), axes)
