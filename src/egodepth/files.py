"""Reading users' text within stated limits, and writing files whole or not at all."""

import os
import re
import reprlib
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from platformdirs import user_cache_path

from egodepth.errors import UserError

SETTINGS_MB, TABLE_MB = 4, 256
"""The largest file of settings (a recipe, a schedule, a camera), and of rows (a list, a log, a trajectory)."""
MAX_NESTING = 32


def cache_root() -> Path:
    return Path(os.environ.get("EGODEPTH_CACHE") or user_cache_path("egodepth")).absolute()


@contextmanager
def open_text(path: Path, megabytes: int = TABLE_MB) -> Iterator[TextIO]:
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):  # A pipe or a device might never end.
            kind = "a folder" if path.is_dir() else "a pipe or a device"
            raise UserError(f"{path} is {kind}, where a text file is expected. Name a saved file.")
        if status.st_size > megabytes * 2**20:
            raise UserError(f"{path} is over {megabytes} MB, too large for its kind. Check that it is the right file.")
        with path.open(encoding="utf-8-sig") as file:
            yield file
    except OSError as error:
        raise UserError(f"Can't read {path}: {error.strerror}. Check the path and its permissions.") from error
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text. Check that it is the right file, and save it as UTF-8.") from error


def read_text(path: Path, megabytes: int = TABLE_MB) -> str:
    with open_text(path, megabytes) as file:
        return file.read()


def read_settings(path: Path, language: str, parse: Callable[[str], Any]) -> dict[Any, Any]:
    """The keys and values that `parse` finds in a file. It raises ValueError for text that is not in its `language`."""
    too_deep = UserError(f"{path} is nested over {MAX_NESTING} levels deep. Check that it is the right file.")
    if not (text := read_text(path, SETTINGS_MB)).strip():
        raise UserError(f"{path} is empty. Check that it is the right file, and that it was saved.")
    try:
        tree = parse(text)
    except RecursionError:
        raise too_deep from None
    except ValueError as error:
        cause = " ".join(str(error).split())[:300]
        raise UserError(f"{path} is not valid {language}: {cause}. Correct it, and check that it is whole.") from error
    if not isinstance(tree, dict):
        raise UserError(f"{path} holds no {language} keys and values. Check that it is the right file.")
    level: list[Any] = [tree]
    for _ in range(MAX_NESTING):
        children = (child for node in level for child in (node.values() if isinstance(node, dict) else node))
        # By identity, since YAML can name one list many times.
        level = list({id(child): child for child in children if isinstance(child, dict | list)}.values())
    if level:
        raise too_deep
    return tree


def check_version(path: Path, stated: object, newest: int) -> None:
    """Call it before anything else in a stored file is judged: a newer format may differ in any way."""
    if not (whole := re.fullmatch(r"([1-9][0-9]{0,8})(\.0)?", str(stated))):
        raise UserError(f"{path} is damaged: its format version is {reprlib.repr(stated)}. Copy it again.")
    if int(whole[1]) > newest:
        raise UserError(f"{path} has format version {stated}, and this egodepth reads {newest}. Upgrade egodepth.")


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """A scratch path to write to, which replaces `path` only if the block ends well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".partial-{os.getpid()}-{path.name}")
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)
