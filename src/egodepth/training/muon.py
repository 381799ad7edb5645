"""Muon (Jordan et al., 2024): momentum made orthogonal, so that every direction of a layer learns at one pace.

PyTorch's own takes no convolution kernels, and can't skip a step without waiting for the device.
"""

import torch
from jaxtyping import Float
from torch import Tensor

from egodepth.devices import has_bfloat16

MOMENTUM = 0.9
QUINTIC = (3.4445, -4.775, 2.0315)
NARROWEST = 16
"""A layer with fewer inputs or outputs is a network's first or last, and is left to Adam."""


def suits_muon(parameter: Tensor) -> bool:
    return parameter.ndim > 1 and min(parameter.shape[:2]) >= NARROWEST


def orthogonalised(matrix: Float[Tensor, "m n"]) -> Float[Tensor, "m n"]:
    """The matrix with its singular values brought near 1, by five Newton-Schulz steps."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    x, (a, b, c) = matrix / (matrix.norm() + 1e-12), QUINTIC
    for _ in range(5):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x


@torch.no_grad()
def muon_step(parameter: Tensor, gradient: Tensor, momentum: Tensor, rate: float, decay: float, finite: Tensor) -> None:
    """Updates `parameter` and `momentum` in place, unless `finite` is false. Steps are about as large as Adam's."""
    gradient = torch.where(finite, gradient, momentum)
    momentum.lerp_(gradient, 1 - MOMENTUM)
    direction = gradient.lerp(momentum, MOMENTUM).flatten(1)
    step = orthogonalised(direction.bfloat16() if has_bfloat16(direction.device) else direction)
    change = 0.2 * max(step.shape) ** 0.5 * step.reshape(parameter.shape) + decay * parameter
    parameter.sub_(change * (rate * finite))
