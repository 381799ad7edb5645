"""Which device to run on, and in which precision."""

from typing import Literal

import torch

from egodepth.errors import UserError

Precision = Literal["auto", "float32", "bfloat16"]


def pick_device(name: str | torch.device | None = None) -> torch.device:
    """The device called `name`, or the fastest that is present."""
    present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    kinds = [kind for kind, there in present.items() if there]
    if name in (None, "auto"):
        return torch.device(kinds[0])
    kind, _, index = str(name).partition(":")
    count = torch.cuda.device_count() if kind == "cuda" else 1
    if kind not in kinds or (index and not (index.isdecimal() and int(index) < count)):
        raise UserError(f"There is no device {str(name)!r} here. Choose from: {', '.join(kinds)}.")
    return torch.device(str(name))


def has_bfloat16(device: torch.device) -> bool:
    """Whether the processor computes in bfloat16 itself. Emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def autocast(device: torch.device, precision: Precision = "auto") -> torch.autocast:
    """The context that networks run in. Geometry and losses stay outside it, in float32."""
    enabled = precision == "bfloat16" or (precision == "auto" and has_bfloat16(device))
    return torch.autocast(device.type, torch.bfloat16, enabled=enabled)
