"""A run's whole state in one safetensors file: tensors, with the rest as JSON. Nothing is pickled."""

import errno
import json
import os
import re
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from egodepth.errors import UserError
from egodepth.files import check_version
from egodepth.model.file import checksum
from egodepth.progress import notice

FORMAT = 1
KEPT = 2
DAMAGE = (SafetensorError, ValueError, KeyError, RecursionError)
"""What reading a damaged checkpoint raises."""


@dataclass(frozen=True)
class Checkpoint:
    tensors: dict[str, dict[str, Tensor]]
    """By owner, then by name."""
    state: dict[str, Any]


def checkpoint_path(folder: Path, step: int) -> Path:
    return folder / f"step-{step:09d}.safetensors"


def checkpoint_paths(folder: Path) -> list[Path]:
    """Newest first."""
    return sorted(folder.glob("step-" + "[0-9]" * 9 + ".safetensors"), reverse=True)


def save_checkpoint(checkpoint: Checkpoint, path: Path) -> None:
    tensors = {
        f"{owner}:{name}": tensor.detach().cpu().contiguous()
        for owner, group in checkpoint.tensors.items()
        for name, tensor in group.items()
    }
    state = json.dumps(checkpoint.state)
    header = {"format_version": str(FORMAT), "state": state, "crc32": str(checksum(tensors, state))}
    path.parent.mkdir(parents=True, exist_ok=True)
    # In a folder of ours, since `save_file` writes under a random name that would outlast a kill.
    with TemporaryDirectory(prefix=f".partial-{os.getpid()}-", dir=path.parent) as folder:
        try:
            save_file(tensors, scratch := Path(folder, "checkpoint"), header)
        except SafetensorError as error:
            stated = re.search(r"os error (\d+)", str(error))
            raise OSError(code := int(stated[1]) if stated else errno.EIO, os.strerror(code), str(path)) from error
        scratch.chmod(path.parent.stat().st_mode & 0o666)  # `save_file` leaves it readable by its owner alone.
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        scratch.replace(path)


def prune_checkpoints(newest: Path, needed: set[Path]) -> None:
    for old in [other for other in checkpoint_paths(newest.parent) if other <= newest][KEPT:]:
        if old not in needed:
            old.unlink()


def load_checkpoint(folder: Path) -> Checkpoint | None:
    """The newest one that is whole, or None if none was ever saved."""
    paths = checkpoint_paths(folder)
    for path in paths:
        try:
            return read_checkpoint(path)
        except DAMAGE:
            notice(f"The checkpoint {path} is damaged, and is passed over.")
    if paths:
        raise UserError(f"Every checkpoint in {folder} is damaged. Start again with --overwrite.")
    return None


def read_checkpoint(path: Path) -> Checkpoint:
    with safe_open(path, "pt") as file:
        header = file.metadata() or {}
        check_version(path, int(header["format_version"]), FORMAT)
        flat = {label: file.get_tensor(label) for label in file.keys()}  # noqa: SIM118 (not a dict)
    if str(checksum(flat, header["state"])) != header["crc32"]:
        raise ValueError("the checksum differs")
    tensors: dict[str, dict[str, Tensor]] = {}
    for label, tensor in flat.items():
        owner, name = label.split(":", 1)
        tensors.setdefault(owner, {})[name] = tensor
    return Checkpoint(tensors, json.loads(header["state"]))
