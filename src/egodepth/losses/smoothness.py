"""Priors on the shape of a map."""

import torch
from jaxtyping import Float
from torch import Tensor

Edges = tuple[Float[Tensor, "b 1 h w-1"], Float[Tensor, "b 1 h-1 w"]]


def normalised(disparity: Float[Tensor, "*b h w"]) -> Float[Tensor, "*b h w"]:
    """Each map over its mean. Without this, smoothness is met by shrinking disparity to a constant."""
    return disparity / disparity.mean((-2, -1), keepdim=True)


def edge_weights(image: Float[Tensor, "b 3 h w"]) -> Edges:
    """How much a step across, and a step down, should cost: little where the image has an edge."""
    across, down = (torch.exp(-image.diff(dim=axis).abs().mean(1, keepdim=True)) for axis in (3, 2))
    return across, down


def edge_aware(values: Float[Tensor, "b c h w"], edges: Edges) -> Tensor:
    return (values.diff(dim=3).abs() * edges[0]).mean() + (values.diff(dim=2).abs() * edges[1]).mean()


def second_order(values: Float[Tensor, "b c h w"]) -> Tensor:
    """Mean absolute xx, xy, yx and yy differences. A plane's disparity has none."""
    across, down = values.diff(dim=3), values.diff(dim=2)
    return across.diff(dim=3).abs().mean() + 2 * across.diff(dim=2).abs().mean() + down.diff(dim=2).abs().mean()
