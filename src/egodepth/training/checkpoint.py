"""A run's whole state in one safetensors file: tensors, with the rest as JSON. Nothing is pickled."""

import json
import os
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from egodepth.errors import UserError
from egodepth.files import atomic
from egodepth.progress import notice

FORMAT = 1
KEPT = 2


@dataclass(frozen=True)
class Checkpoint:
    tensors: dict[str, dict[str, Tensor]]
    """By owner, then by name."""
    state: dict[str, Any]


def checkpoint_paths(folder: Path) -> list[Path]:
    """Newest first."""
    return sorted(folder.glob("step-" + "[0-9]" * 9 + ".safetensors"), reverse=True)


def save_checkpoint(checkpoint: Checkpoint, folder: Path, step: int) -> None:
    tensors = {
        f"{owner}:{name}": tensor.detach().cpu().contiguous()
        for owner, group in checkpoint.tensors.items()
        for name, tensor in group.items()
    }
    state, path = json.dumps(checkpoint.state), folder / f"step-{step:09d}.safetensors"
    with atomic(path) as scratch:
        try:
            save_file(tensors, scratch, {"format_version": str(FORMAT), "state": state, "crc32": _crc(tensors, state)})
        except SafetensorError as error:
            raise UserError(f"Can't write {path}: {error}. Free some disk space, then use --resume.") from error
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
    for old in [other for other in checkpoint_paths(folder) if other <= path][KEPT:]:
        old.unlink()


def load_checkpoint(folder: Path) -> Checkpoint | None:
    """The newest one that is whole, or None if none was ever saved."""
    paths = checkpoint_paths(folder)
    for path in paths:
        try:
            return _read(path)
        except (SafetensorError, ValueError, KeyError):
            notice(f"The checkpoint {path} is damaged, and is passed over.")
    if paths:
        raise UserError(f"Every checkpoint in {folder} is damaged. Start again with --overwrite.")
    return None


def _read(path: Path) -> Checkpoint:
    with safe_open(path, "pt") as file:
        header = file.metadata() or {}
        if int(header["format_version"]) > FORMAT:
            raise UserError(f"{path} was written by a newer egodepth. Upgrade egodepth to resume it.")
        flat = {label: file.get_tensor(label) for label in file.keys()}  # noqa: SIM118 (not a dict)
    if _crc(flat, header["state"]) != header["crc32"]:
        raise ValueError("the checksum differs")
    tensors: dict[str, dict[str, Tensor]] = {}
    for label, tensor in flat.items():
        owner, name = label.split(":", 1)
        tensors.setdefault(owner, {})[name] = tensor
    return Checkpoint(tensors, json.loads(header["state"]))


def _crc(tensors: dict[str, Tensor], state: str) -> str:
    crc = zlib.crc32(state.encode())
    for label in sorted(tensors):
        crc = zlib.crc32(tensors[label].flatten().view(torch.uint8).numpy().data, crc)
    return str(crc)
