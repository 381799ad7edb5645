"""Frames made ready for tracking, and motion from a pose network."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import torch

from egodepth.data.calibration import Calibration, Size
from egodepth.data.lens import Lens
from egodepth.devices import Precision, autocast
from egodepth.errors import UserError
from egodepth.model.card import ModelCard
from egodepth.model.inference import to_images
from egodepth.model.pictures import Picture, checked, size_of
from egodepth.motion.links import Link, windows
from egodepth.motion.odometry import Stride
from egodepth.networks import PoseNetwork

TRACKING_PIXELS = 240_000
SMALLEST_SIDE = 32


def tracking_size(size: Size) -> Size:
    """The size at which corners are followed. A larger one costs time and gains nothing."""
    if min(size) < SMALLEST_SIDE:
        raise UserError(f"Frames of {size[0]}x{size[1]} are too small to track. Use {SMALLEST_SIDE} pixels or more.")
    zoom = min(1, (TRACKING_PIXELS / (size[0] * size[1])) ** 0.5)
    return round(size[0] * zoom), round(size[1] * zoom)


def pinhole_frames(frames: Iterable[Picture], lens: Lens, size: Size) -> Iterator[Picture]:
    for index, frame in enumerate(map(checked, frames)):
        if size_of(frame) != size:
            raise UserError(f"Frame {index} is {size_of(frame)} pixels, and the first {size}. Track one video at once.")
        yield lens.undistort(np.array(frame, order="C"))  # A copy, as a capture loop may reuse its buffer.


def measure_by_network(
    run: Iterator[Link], camera: Calibration, network: PoseNetwork, card: ModelCard, precision: Precision = "auto"
) -> Iterator[Stride]:
    """The network sees the ends of links, which lie as far apart as the frames that it learned from."""
    count, device = card.networks.frames, next(network.parameters()).device
    lens = Lens(camera, card.size)
    for window, answered in windows(run, count - 1, count // 2 - 1):
        views = [lens.undistort(view.rgb) for view in (window[0].start, *(link.end for link in window))]
        # A run shorter than a clip sits in its middle, with its ends repeated.
        first = (count - len(views)) // 2
        clip = [views[index] for index in (np.arange(count) - first).clip(0, len(views) - 1)]
        with torch.inference_mode(), autocast(device, precision):
            motion = network(to_images(clip, device)[None]).source_from_target
        poses = np.insert(motion.matrix()[0].cpu().numpy().astype(float), count // 2, np.eye(4), 0)[first:]
        poses[:, :3, 3] *= card.scale
        for index in answered:
            yield Stride.of(window[index], camera).ending_at(poses[index + 1] @ np.linalg.inv(poses[index]))


def describe_cuts(frames: Sequence[int]) -> str:
    listed = ", ".join(map(str, frames[:10])) + (f" and {len(frames) - 10} more" if len(frames) > 10 else "")
    return (
        f"There is a cut, or nothing to follow, at frame {listed}. The path goes on from the pose before, "
        "so its parts are not placed relative to each other."
    )
