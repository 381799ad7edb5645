"""Finding footage in a tree of folders."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from egodepth.data.images import IMAGE_SUFFIXES, UNREAD_SUFFIXES, natural_order
from egodepth.data.kitti import LEFT, KittiCamera
from egodepth.errors import UserError
from egodepth.progress import notice

VIDEO_SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".ts", ".mts", ".m2ts", ".mpg", ".mpeg", ".wmv", ".flv", ".3gp"}
    | {".ogv", ".mxf", ".h264", ".264", ".h265", ".hevc", ".y4m"}
)
SKIPPED_FOLDERS = frozenset({"__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information", "lost+found"}) | {
    "oxts",
    "proj_depth",
    "velodyne",
    "velodyne_points",
}
"""What operating systems leave behind, and the parts of KITTI that are not footage."""
OUTPUT_MARKS = ("recipe.json", "depth.json")
"""Files of a run and of a folder of predictions, whose pictures are no footage."""
MAX_NESTING = 32


@dataclass(frozen=True)
class Contents:
    folder: Path
    images: list[Path]
    videos: list[Path]
    folders: list[Path]
    unread: list[Path]
    """Pictures in formats that we can't read."""


def contents(folder: Path) -> Contents:
    """What a folder holds, in natural order and without hidden files."""
    try:
        with os.scandir(folder) as scan:
            entries = [(folder / entry.name, entry.is_dir()) for entry in scan if not entry.name.startswith(".")]
    except OSError as error:
        raise UserError(f"Can't read the folder {folder}: {error.strerror}. Check its permissions.") from error
    files = [path for path, is_folder in entries if not is_folder]
    return Contents(
        folder,
        natural_order(file for file in files if file.suffix.lower() in IMAGE_SUFFIXES),
        natural_order(file for file in files if file.suffix.lower() in VIDEO_SUFFIXES),
        natural_order(path for path, is_folder in entries if is_folder and path.name not in SKIPPED_FOLDERS),
        natural_order(file for file in files if file.suffix.lower() in UNREAD_SUFFIXES),
    )


def walk(folder: Path, visited: set[Path] | None = None, nesting: int = 0) -> Iterator[Contents]:
    """The folder and all below it. Links are followed, but no folder comes twice."""
    visited = set() if visited is None else visited
    if folder.resolve() in visited:
        return
    if nesting > MAX_NESTING:
        raise UserError(f"{folder} lies over {MAX_NESTING} folders deep. Give a folder nearer to the footage.")
    visited.add(folder.resolve())
    found = contents(folder)
    yield found
    for child in found.folders:
        if any((child / mark).exists() for mark in OUTPUT_MARKS):
            notice(f"Leaving out {child}, which holds egodepth's own output.")
        elif not _repeats_colour(child):
            yield from walk(child, visited, nesting + 1)


def _repeats_colour(folder: Path) -> bool:
    """Whether this is one of KITTI's grey cameras, beside a colour one that sees the same."""
    camera = KittiCamera.at(folder / "data" if len(folder.name) == len("image_00") else folder)
    return camera is not None and camera.index < LEFT and replace(camera, index=camera.index + LEFT).folder.is_dir()
