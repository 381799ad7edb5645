"""Adam under a rate schedule, guarded against steps that are not finite."""

import torch
from torch import Tensor, nn

from egodepth.training.muon import muon_step, suits_muon
from egodepth.training.recipe import OptimiserSettings


def rate_factor(settings: OptimiserSettings, fraction: float) -> float:
    rising = min(1, 0.05 + fraction / settings.warmup) if settings.warmup else 1
    falling = min(1, (1 - fraction) / settings.cooldown) if settings.cooldown else 1
    return min(rising, falling) * 0.1 ** sum(fraction >= cut for cut in settings.cuts)


class Optimiser:
    def __init__(self, networks: nn.Module, settings: OptimiserSettings) -> None:
        self.settings = settings
        self.parameters = {name: value for name, value in networks.named_parameters() if value.requires_grad}
        self.momenta = {
            name: torch.zeros_like(parameter)
            for name, parameter in self.parameters.items()
            if settings.muon and suits_muon(parameter) and ".encoder." not in name
        }
        groups: dict[tuple[bool, bool], list[Tensor]] = {}
        for name, parameter in self.parameters.items():
            if name not in self.momenta:
                groups.setdefault((name.startswith("depth.encoder."), parameter.ndim > 1), []).append(parameter)
        self.adam = torch.optim.AdamW(
            [
                {
                    "params": parameters,
                    "peak": settings.rate * (settings.encoder_factor if in_encoder else 1),
                    "weight_decay": settings.weight_decay if is_matrix else 0,
                }
                for (in_encoder, is_matrix), parameters in groups.items()
            ],
            fused=True,
        )
        self.statistics = [buffer for name, buffer in networks.named_buffers() if ".running_" in name]
        self._before: Tensor | None = None

    def begin(self) -> None:
        """Call before the forward pass, which already moves the batch norms' statistics."""
        for parameter in self.parameters.values():
            parameter.grad = None
        self._before = torch.cat(self.statistics) if self.statistics else None

    def step(self, loss: Tensor, fraction: float, boost: float = 1) -> Tensor:
        """Descends `loss`, unless it or its gradient is not finite. Returns whether it did, without waiting to know."""
        loss.backward()
        norm = nn.utils.get_total_norm([p.grad for p in self.parameters.values() if p.grad is not None])
        finite = (norm + loss.detach()).isfinite()
        factor = boost * rate_factor(self.settings, fraction)
        excess = (norm / self.settings.clip).clamp(min=1) if self.settings.clip else torch.ones_like(norm)
        for name, momentum in self.momenta.items():
            if (gradient := self.parameters[name].grad) is not None:
                rate, decay = self.settings.rate * factor, self.settings.weight_decay
                muon_step(self.parameters[name], gradient / excess, momentum, rate, decay, finite)
        for group in self.adam.param_groups:
            group["lr"] = group["peak"] * factor
        # The hooks that GradScaler uses: fused Adam divides gradients by the one, and skips the step on the other.
        self.adam.grad_scale = excess if self.settings.clip else None  # type: ignore[attr-defined]
        self.adam.found_inf = (~finite).float()  # type: ignore[attr-defined]
        self.adam.step()
        if self._before is not None:
            kept = torch.where(finite, torch.cat(self.statistics), self._before)
            torch._foreach_copy_(self.statistics, kept.split([len(buffer) for buffer in self.statistics]))
        return finite

    def state_dict(self) -> dict[str, Tensor]:
        return {f"{name}/muon": momentum for name, momentum in self.momenta.items()} | {
            f"{name}/{key}": value
            for name, parameter in self.parameters.items()
            for key, value in self.adam.state.get(parameter, {}).items()
        }

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        for label, value in state.items():
            name, key = label.split("/")
            if key == "muon":
                self.momenta[name].copy_(value)
                continue
            parameter = self.parameters[name]
            # Fused Adam walks raw memory, so a moment must be laid out like its parameter.
            kept = value.to(parameter.device, copy=True) if key == "step" else torch.empty_like(parameter).copy_(value)
            self.adam.state[parameter][key] = kept
