"""What makes several processes' step equal to one process's step on their joined batch."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel
from torch.overrides import TorchFunctionMode

from egodepth.training.team import Team

Figures = dict[str, Tensor]
Forward = Callable[[], tuple[Tensor, Figures]]


class JointLoss:
    """Runs a forward pass so that its loss has the joined batch's gradient, and its figures that batch's values."""

    def __init__(self, networks: nn.Module, team: Team) -> None:
        self.team = team
        # The stable start leaves the coarse heads and the explainability mask without a gradient.
        self.parallel = DistributedDataParallel(
            _Learner(networks), process_group=team.group, find_unused_parameters=True
        )

    def __call__(self, forward: Forward) -> tuple[Tensor, Figures]:
        loss, own = self.parallel(forward)
        figures = dict(zip(own, self.team.mean(torch.stack(list(own.values()))), strict=True))
        # A constant that changes no gradient. If one process's loss is not finite, all of them skip the step.
        return loss + figures["loss"], figures


class JointLayers(TorchFunctionMode):
    """Inside this, batch norms and dropout act on the joined batch.

    torch's SyncBatchNorm refuses a CPU, and would replace timm's own norms in the networks that are saved.
    """

    def __init__(self, team: Team) -> None:
        super().__init__()
        self.team = team

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func is F.batch_norm and kwargs["training"]:
            return self._batch_norm(*args, **kwargs)
        if func is F.dropout2d and kwargs["training"]:
            kept = func(args[0].new_ones(self.team.size * len(args[0]), args[0].shape[1], 1, 1), **kwargs)
            return args[0] * kept[self.team.part(len(kept))]
        return func(*args, **kwargs)

    def _batch_norm(self, x: Tensor, running_mean: Tensor, running_var: Tensor, **layer: Any) -> Tensor:
        axes, shape = (0, *range(2, x.ndim)), (-1, *[1] * (x.ndim - 2))
        own_mean = x.mean(axes, dtype=torch.float32)
        centred = x - own_mean.view(shape)
        # In double precision, since a variance is then found as a small difference of squares.
        moments = torch.stack([own_mean.double(), centred.square().mean(axes).double() + own_mean.double().square()])
        mean, square = _Mean.apply(moments, self.team)
        mean, variance = mean.float(), (square - mean.square()).clamp(min=0).float()
        count = self.team.size * x.numel() // x.shape[1]
        running_mean.lerp_(mean.detach(), layer["momentum"])
        running_var.lerp_(variance.detach() * count / (count - 1), layer["momentum"])
        scale = layer["weight"] * (variance + layer["eps"]).rsqrt()
        shift = layer["bias"] + (own_mean - mean) * scale
        return torch.addcmul(shift.view(shape), centred, scale.view(shape)).to(x.dtype)


class _Learner(nn.Module):
    """The parameters that learn, as the module that DistributedDataParallel expects."""

    def __init__(self, networks: nn.Module) -> None:
        super().__init__()
        self.learning = nn.ParameterList(each for each in networks.parameters() if each.requires_grad)
        # Never used. Without one such, every process would warn that looking for them is needless.
        self.spare = nn.Parameter(self.learning[0].new_zeros(1))

    def forward(self, forward: Forward) -> tuple[Tensor, Figures]:
        return forward()


class _Mean(torch.autograd.Function):
    """A mean over the processes. Each one's loss depends on it, so its gradient is such a mean too."""

    @staticmethod
    def forward(ctx: Any, tensor: Tensor, team: Team) -> Tensor:
        ctx.team = team
        return team.mean(tensor)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return ctx.team.mean(gradient), None
