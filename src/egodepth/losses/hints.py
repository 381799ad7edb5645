"""Terms that pull a prediction towards a known answer, in that answer's scale."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor

from egodepth.geometry import Rigid

OUTLIER = 0.5
"""The error in log depth at which a pixel pulls half as hard as under L1."""
SLOPE_STRIDES = (2, 6)
USUAL_STEP, USUAL_TURN = 0.1, 0.03
"""A clip's usual translation, in the hints' unit, and rotation, in radians."""

Pool = Callable[[Tensor], Tensor]
"""Takes a count of pixels to its mean over the parts of a batch that is split between processes."""


def log_depth_error(
    inverse_depths: list[Float[Tensor, "b rows columns"]], known: Float[Tensor, "b h w"], pool: Pool = torch.detach
) -> Tensor:
    """A robust error in log inverse depth where `known` is positive, averaged over scales. It forgives no scale."""
    known = known.detach()
    present = known > 0
    full = torch.stack([torch.where(present, known, 1).log(), present.to(known.dtype)], 1)
    errors = []
    for inverse_depth in inverse_depths:
        size = inverse_depth.shape[1:]
        total, share = (full if size == known.shape[1:] else F.interpolate(full, size, mode="area")).unbind(1)
        error = (inverse_depth.log() - total / share.clamp(min=1e-6)).abs()
        errors.append(OUTLIER * ((1 + error / OUTLIER).log() * share).sum() / pool(share.sum()).clamp(min=1e-6))
    return torch.stack(errors).mean()


def log_slope_error(
    inverse_depth: Float[Tensor, "b h w"], known: Float[Tensor, "b h w"], pool: Pool = torch.detach
) -> Tensor:
    """The error in differences of log inverse depth between nearby known pixels. It teaches shapes and edges."""
    errors = []
    for stride in SLOPE_STRIDES:
        ours, theirs = inverse_depth[:, ::stride, ::stride], known.detach()[:, ::stride, ::stride]
        present = theirs > 0
        error = (ours / torch.where(present, theirs, 1)).log()
        down = error.diff(dim=1).abs() * (present[:, 1:] & present[:, :-1])
        across = error.diff(dim=2).abs() * (present[:, :, 1:] & present[:, :, :-1])
        errors.append((down.sum() + across.sum()) / pool(present.sum()).clamp(min=1e-6))
    return torch.stack(errors).mean()


def pose_error(predicted: Rigid, known: Rigid) -> Tensor:
    """The distance between two motions, in usual steps and usual turns. Unsquared, so a bad pose pulls no harder."""
    step = (predicted.translation - known.translation).square().sum(-1) / USUAL_STEP**2
    turn = (predicted.rotation - known.rotation).square().sum((-2, -1)) / 2 / USUAL_TURN**2
    return ((step + 1e-6).sqrt() + (turn + 1e-6).sqrt() - 2e-3).mean()
