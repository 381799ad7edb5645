"""The check that comes before anything is written."""

from collections.abc import Iterable
from pathlib import Path

from egodepth.data.footage import Footage
from egodepth.data.images import Images
from egodepth.errors import UserError


def source_files(footages: Iterable[Footage]) -> list[Path]:
    return [file for each in footages for file in (each.files if isinstance(each, Images) else [each.path])]


def check_targets(targets: Iterable[Path], sources: Iterable[Path | None], overwrite: bool) -> None:
    """Refuses to replace an input, whatever name leads to it, and to replace anything else without `overwrite`."""
    inputs = {_identity(source) for source in sources if source is not None and source.exists()}
    seen, taken = set(), []
    for target in targets:
        if target in seen:
            raise UserError(f"Two outputs would both be {target}. Rename one input, or write one format at a time.")
        seen.add(target)
        if target.is_dir():
            raise UserError(f"{target} is a folder, where a file is to be written. Choose another place with -o.")
        if target.exists():
            if _identity(target) in inputs:
                raise UserError(f"{target} is an input, and would be replaced. Choose another place with -o.")
            taken.append(target)
    if taken and not overwrite:
        what = f"{taken[0]} and {len(taken) - 1} more already exist" if taken[1:] else f"{taken[0]} already exists"
        raise UserError(f"{what}. Choose another place with -o, or pass --overwrite.")
    for folder in {folder for target in {target.parent for target in seen} for folder in (target, *target.parents)}:
        if folder.is_file():
            raise UserError(f"{folder} is a file, where a folder is needed. Choose another place with -o.")


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino
