"""Max pooling that keeps little for the way back. A ResNet's first maps are its largest."""

from itertools import pairwise
from typing import Any

import torch
import torch.nn.functional as F
from timm.models._features import FeatureListNet
from torch import Tensor, nn


class LeanPool(nn.MaxPool2d):
    """PyTorch's own keeps its input, and the place of each maximum in 64 bits."""

    def forward(self, features: Tensor) -> Tensor:
        if features.device.type != "cpu" or not self.training:
            return super().forward(features)
        return _Pool.apply(features, (self.kernel_size, self.stride, self.padding, self.dilation, self.ceil_mode))


class _Pool(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, features: Tensor, window: tuple[Any, ...]) -> Tensor:
        pooled, places = F.max_pool2d_with_indices(features, *window)
        ctx.shape, ctx.window = features.shape, window
        ctx.save_for_backward(places.to(torch.int16 if features.shape[2:].numel() <= 2**15 else torch.int32))
        return pooled

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        unread = torch.empty(ctx.shape, dtype=gradient.dtype, memory_format=torch.channels_last)
        places = ctx.saved_tensors[0].long()
        return torch.ops.aten.max_pool2d_with_indices_backward(gradient, unread, *ctx.window, places), None


def pool_before_relu(body: nn.Module) -> None:
    """The two commute, and the ReLU then has a quarter of the pixels. Only the map between them changes."""
    if type(body) is FeatureListNet:
        for (first, relu), (second, pool) in pairwise(list(body.items())):
            if isinstance(relu, nn.ReLU) and isinstance(pool, nn.MaxPool2d):
                body[first], body[second] = pool, relu
