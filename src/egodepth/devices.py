"""Which device to run on, in which precision, and how its memory is used."""

import ctypes
import functools
import platform
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Literal

import torch

from egodepth.errors import UserError

Precision = Literal["auto", "float32", "bfloat16"]
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_MMAP_MAX = -1, -3, -4
"""Settings of glibc's allocator."""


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


def beside(values: torch.Tensor | Sequence[float], like: torch.Tensor) -> torch.Tensor:
    """Values from the CPU, on the device of `like` and in its type. A plain copy would wait for all a GPU's work."""
    tensor = torch.as_tensor(values, dtype=like.dtype)
    return tensor.pin_memory().to(like.device, non_blocking=True) if like.is_cuda else tensor.to(like.device)


def has_bfloat16(device: torch.device) -> bool:
    """Whether the processor computes in bfloat16 itself. Emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def autocast(device: torch.device, precision: Precision = "auto") -> torch.autocast:
    """The context that networks run in. Geometry and losses stay outside it, in float32."""
    enabled = precision == "bfloat16" or (precision == "auto" and has_bfloat16(device))
    return torch.autocast(device.type, torch.bfloat16, enabled=enabled)


@contextmanager
def reusing_memory() -> Iterator[Callable[[], object]]:
    """Gives a function to call after each training step. From its first call on, freed memory stays in the process.

    glibc would hand large tensors back to the system, and every step would fault their pages in again. In the first
    step it does just that: what is made then stays for good, and between tensors it would break the heap up.
    """
    if platform.libc_ver()[0] != "glibc":
        yield lambda: None
        return
    libc = ctypes.CDLL(None)

    def tune(mapped_from: int, most_mapped: int, trimmed_from: int) -> None:
        libc.mallopt(M_MMAP_THRESHOLD, mapped_from)
        libc.mallopt(M_MMAP_MAX, most_mapped)
        libc.mallopt(M_TRIM_THRESHOLD, trimmed_from)

    tune(2**18, 2**16, 2**18)
    try:
        yield functools.cache(lambda: tune(2**25, 0, -1))
    finally:
        tune(2**25, 2**16, 2**26)  # Once set, the thresholds no longer adapt. They would have risen to these.
        libc.malloc_trim(0)
