"""The networks, made ready to predict quickly."""

from collections.abc import Sequence

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor, nn

from egodepth.devices import Precision, has_bfloat16
from egodepth.model.pictures import Picture
from egodepth.networks.fold import for_inference
from egodepth.networks.layers import Head

NARROW = 16
"""A linear layer with fewer outputs than this gives a result, not features, and keeps its precision."""


def frozen[Module: nn.Module](network: Module, device: torch.device, precision: Precision) -> Module:
    """A folded copy whose weights are already in the type that autocast would give them on every call."""
    copy = for_inference(network)
    if precision != "float32" and has_bfloat16(device):
        for layer in copy.modules():
            convolves = isinstance(layer, nn.Conv2d | nn.ConvTranspose2d) and not isinstance(layer, Head)
            if convolves or (isinstance(layer, nn.Linear) and layer.out_features >= NARROW):
                for parameter in layer.parameters(recurse=False):
                    parameter.data = parameter.data.bfloat16()
    return copy


def to_images(pictures: Sequence[Picture], device: torch.device) -> Float[Tensor, "b 3 h w"]:
    """Values in 0..1. Pictures are channels-last already, so nothing is rearranged."""
    return torch.from_numpy(np.stack(pictures)).to(device).permute(0, 3, 1, 2).float().div_(255)
