"""The model file: safetensors, with the card in its metadata. Reading one runs no code and opens nothing else."""

import zlib
from collections.abc import Mapping
from pathlib import Path

import safetensors
import safetensors.torch
import torch
from pydantic import ValidationError
from torch import Tensor

from egodepth.errors import UserError
from egodepth.files import atomic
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
    # The file is for sharing, and needs nothing from the local files that training started from.
    settings = card.networks.model_copy(update={"weights": None, "pose_weights": None})
    card = card.model_copy(update={"networks": settings})
    metadata = {"format": FORMAT, "version": str(VERSION), "card": card.model_dump_json(), "crc32": _checksum(weights)}
    with atomic(path) as scratch:
        scratch.write_bytes(safetensors.torch.save(weights, metadata))


def read_model(path: Path) -> tuple[Networks, ModelCard]:
    """The networks, on the CPU, and the card of a model file or of the run folder that holds one."""
    path = model_file(path)
    if not path.is_file():
        raise UserError(f"There is no model at {path}. Give a folder that `egodepth train` wrote, or its {FILE_NAME}.")
    try:
        with safetensors.safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
            card = _card(path, metadata)
            weights = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (not a dict)
    except safetensors.SafetensorError as error:
        raise UserError(
            f"{path} is damaged, or is not a model file ({error}). Copy the run's {FILE_NAME} again; "
            "for Monodepth2's weights, use `egodepth import`."
        ) from error
    with torch.random.fork_rng(devices=[]):  # Loading a model must not shift the caller's random numbers.
        networks = build_networks(card.networks, pretrained=False)
    if faults := mismatches(networks.state_dict(), weights):
        raise _damaged(path, f"its weights don't fit its networks ({faults})")
    if metadata.get("crc32") != _checksum(weights):
        raise _damaged(path, "its weights don't match their checksum")
    networks.load_state_dict(weights)
    return networks.eval(), card


def _card(path: Path, metadata: Mapping[str, str]) -> ModelCard:
    if metadata.get("format") != FORMAT:
        raise UserError(f"{path} is not an egodepth model. Give a run folder, or the {FILE_NAME} in it.")
    version = metadata.get("version", "")
    if not version.isdecimal():
        raise _damaged(path, "it has no format version")
    if int(version) > VERSION:
        raise UserError(f"{path} has format version {version}, and this egodepth reads {VERSION}. Upgrade egodepth.")
    try:
        return ModelCard.model_validate_json(metadata.get("card", ""))
    except ValidationError as error:
        first = error.errors()[0]
        raise _damaged(path, f"{'.'.join(map(str, ('card', *first['loc'])))}: {first['msg']}") from error


def _checksum(weights: Mapping[str, Tensor]) -> str:
    total = 0
    for name in sorted(weights):
        total = zlib.crc32(weights[name].reshape(-1).view(torch.uint8).numpy().data, total)
    return f"{total:08x}"


def _damaged(path: Path, cause: str) -> UserError:
    return UserError(f"{path} is damaged: {cause}. Copy it again from the run that wrote it.")
