"""The model file: safetensors, with the card in its metadata. Reading one runs no code and opens nothing else."""

import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch
from pydantic import ValidationError
from torch import Tensor

from egodepth.errors import UserError
from egodepth.files import SETTINGS_MB, atomic, check_version
from egodepth.model.card import ModelCard
from egodepth.networks import Networks, build_networks
from egodepth.networks.pretrained import mismatches

FILE_NAME = "model.safetensors"
FORMAT = "egodepth-model"
VERSION = 1


def model_file(path: Path) -> Path:
    return path / FILE_NAME if path.is_dir() else path


def write_model(path: Path, networks: Networks, card: ModelCard) -> None:
    weights = {name: tensor.cpu().contiguous() for name, tensor in networks.state_dict().items()}
    metadata = {
        "format": FORMAT,
        "version": str(VERSION),
        "card": _portable(card).model_dump_json(),
        "crc32": f"{checksum(weights):08x}",
    }
    with atomic(path) as scratch:
        scratch.write_bytes(safetensors.torch.save(weights, metadata))


def read_card(path: Path) -> ModelCard:
    """Of a model file or of the run folder that holds one. No weights are read."""
    with _opened(path := model_file(path)) as file:
        return _card(path, file.metadata() or {})


def read_model(path: Path) -> tuple[Networks, ModelCard]:
    """The networks, on the CPU, and the card of a model file or of the run folder that holds one."""
    with _opened(path := model_file(path)) as file:
        metadata = file.metadata() or {}
        card = _card(path, metadata)
        weights = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (not a dict)
    # A card can name networks of many gigabytes. They get no memory until the file is seen to hold their weights.
    try:
        with torch.device("meta"):
            shapes = build_networks(card.networks, pretrained=False).state_dict()
    except UserError as error:
        raise UserError(f"{path} names networks that can't be built. {error}") from error
    if faults := mismatches(shapes, weights):
        raise _damaged(path, f"its weights don't fit its networks ({faults})")
    if metadata.get("crc32") != f"{checksum(weights):08x}":
        raise _damaged(path, "its weights don't match their checksum")
    with torch.random.fork_rng(devices=[]):  # Loading a model must not shift the caller's random numbers.
        networks = build_networks(card.networks, pretrained=False)
    networks.load_state_dict(weights)
    return networks.eval(), card


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    if not path.is_file():
        raise UserError(f"There is no model at {path}. Give a folder that `egodepth train` wrote, or its {FILE_NAME}.")
    try:
        with safetensors.safe_open(path, "pt") as file:
            yield file
    except safetensors.SafetensorError as error:
        raise UserError(
            f"{path} is damaged, or is not a model file ({error}). Copy the run's {FILE_NAME} again; "
            "for Monodepth2's weights, use `egodepth import`."
        ) from error


def _card(path: Path, metadata: Mapping[str, str]) -> ModelCard:
    if metadata.get("format") != FORMAT:
        raise UserError(f"{path} is not an egodepth model. Give a run folder, or the {FILE_NAME} in it.")
    check_version(path, metadata.get("version"), VERSION)
    if len(card := metadata.get("card", "")) > SETTINGS_MB * 2**20:
        raise _damaged(path, f"its card is over {SETTINGS_MB} MB")
    try:
        return _portable(ModelCard.model_validate_json(card))
    except ValidationError as error:
        first = error.errors()[0]
        raise _damaged(path, f"{'.'.join(map(str, ('card', *first['loc'])))}: {first['msg']}") from error


def _portable(card: ModelCard) -> ModelCard:
    """Without the local files that training started from. A model needs none, and may not send its reader to any."""
    settings = card.networks.model_copy(update={"weights": None, "pose_weights": None})
    return card.model_copy(update={"networks": settings})


def checksum(tensors: Mapping[str, Tensor], text: str = "") -> int:
    """The CRC-32 of the text, and then of the tensors' bytes in the order of their names."""
    total = zlib.crc32(text.encode())
    for name in sorted(tensors):
        total = zlib.crc32(tensors[name].reshape(-1).view(torch.uint8).numpy().data, total)
    return total


def _damaged(path: Path, cause: str) -> UserError:
    return UserError(f"{path} is damaged: {cause}. Copy it again from the run that wrote it.")
