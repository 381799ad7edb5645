"""A folder of pictures with a manifest, as `augment` and `weather` write."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePath
from typing import Any

import numpy as np
from PIL import Image

from egodepth.data.footage import Footage
from egodepth.errors import UserError
from egodepth.files import atomic, read_text

MANIFEST = "manifest.json"


def chosen(footage: Footage) -> Sequence[int]:
    return footage.wanted


def check_folder(output: Path, footages: Sequence[Footage], overwrite: bool) -> None:
    for footage in footages:
        if footage.path.is_dir() and footage.path.resolve().is_relative_to(output.resolve()):
            raise UserError(f"{output} holds the input {footage.path}. Give -o a folder of its own.")
    if output.is_file():
        raise UserError(f"{output} is a file. Give -o a folder.")
    if output.is_dir() and any(output.iterdir()) and not overwrite:
        raise UserError(f"{output} is not empty. Give -o another folder, or pass --overwrite.")


def save_png(rgb: np.ndarray, output: Path, name: PurePath) -> str:
    """Returns the file's path from the folder."""
    file = f"{name.as_posix()}.png"
    with atomic(output / file) as scratch:
        Image.fromarray(rgb).save(scratch, compress_level=1)
    return file


def _files(text: str) -> set[str]:
    """The pictures that a manifest names."""
    named: list[Any] = []
    json.loads(text, object_hook=lambda entry: named.append(entry.get("file")))
    return {file for file in named if isinstance(file, str) and file.endswith(".png")}


def save_manifest(manifest: Mapping[str, Any], output: Path) -> None:
    """Also removes the pictures that only an earlier manifest names, so that two sets never mix."""
    text, path = json.dumps(manifest, indent=2) + "\n", output / MANIFEST
    try:
        stale = _files(read_text(path)) - _files(text)
    except UserError, ValueError:  # There is none, or it is not ours.
        stale = set()
    for file in stale:
        if (output / file).resolve().is_relative_to(output.resolve()):
            (output / file).unlink(missing_ok=True)
    with atomic(path) as scratch:
        scratch.write_text(text, encoding="utf-8")
