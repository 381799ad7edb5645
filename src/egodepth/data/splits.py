"""Split lists: text files that name frames."""

import re
import reprlib
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path, PurePath, PurePosixPath

from egodepth.data import text
from egodepth.data.folders import contents
from egodepth.data.images import IMAGE_SUFFIXES, Images
from egodepth.data.kitti import LEFT, RIGHT, open_frames
from egodepth.errors import UserError

Key = int | str | None
"""A frame's number, its file's name, or None for every frame of a folder."""

GAP = r"[\s,;]+"
DRIVE = r"(?P<drive>(?P<day>\d{4}_\d\d_\d\d)_drive_\d{4})"
FRAME = r"(?P<frame>\d{1,10})"
SIDE = rf"(?:{GAP}(?P<side>[lr23]))?"
ODOMETRY_LINE = re.compile(rf"(?:sequences/)?(?P<sequence>\d\d?){GAP}{FRAME}{SIDE}", re.I)
RAW_LINES = [
    re.compile(rf"(?:\d{{4}}_\d\d_\d\d[/\s,;]+)?{DRIVE}_sync(?:_0(?P<side>[23])){GAP}{FRAME}", re.I),
    re.compile(rf"(?:\d{{4}}_\d\d_\d\d[/\s,;]+)?{DRIVE}(?:_sync)?/?(?:{GAP}{FRAME}{SIDE})?", re.I),
]
FOLDER_LINE = re.compile(rf"(?P<folder>.*?[^\s,;]){GAP}{FRAME}{GAP}(?P<side>[lr23])", re.I)
MAX_LINE, MAX_NAME = 1024, 255


def parse_line(line: str) -> tuple[PurePath, Key] | None:
    """The folder of frames that a line names, and the frame in it."""
    line = line.replace("\\", "/").replace('"', "")
    path = PurePosixPath(line)
    if len(line) > MAX_LINE or any(len(name.encode()) > MAX_NAME for name in path.parts):
        return None
    if path.suffix.lower() in IMAGE_SUFFIXES:
        return PurePath(path.parent), path.name
    for pattern in (ODOMETRY_LINE, *RAW_LINES, FOLDER_LINE):
        if match := pattern.fullmatch(line):
            camera = RIGHT if (match["side"] or "l").lower() in "r3" else LEFT
            frame = int(match["frame"]) if match["frame"] else None
            if pattern is ODOMETRY_LINE:
                return PurePath(f"sequences/{int(match['sequence']):02d}/image_{camera}"), frame
            drive = match["folder"] if pattern is FOLDER_LINE else f"{match['day']}/{match['drive'].lower()}_sync"
            return PurePath(drive, f"image_0{camera}/data"), frame
    return None


def _entries(path: Path) -> dict[PurePath, dict[Key, int]]:
    """For each folder, its listed frames and their lines."""
    folders: dict[PurePath, dict[Key, int]] = defaultdict(dict)
    for number, line in text.lines(path):
        entry = parse_line(line)
        if entry is not None:
            folders[entry[0]].setdefault(entry[1], number)
        elif folders or re.search(r"[/\\]|_drive_|^\d", line):  # Anything else above the first entry is a title.
            raise UserError(
                f"{path}, line {number}: {reprlib.repr(line)} names no frame. "
                "A line is an image's path, or like '2011_09_26/2011_09_26_drive_0001_sync 5 l'."
            )
    if not folders:
        raise UserError(f"{path} lists no frames. Give a split list, a video, an image or a folder.")
    return folders


def open_list(path: Path, root: Path) -> Sequence[Images]:
    """Each folder that the list touches, whole, with the list's frames as its `listed`."""
    footages = []
    for relative, lines in _entries(path).items():
        folder = root / relative
        files = contents(folder).images if folder.is_dir() else []
        if not files:
            raise UserError(
                f"{path}, line {min(lines.values())}: there are no frames in {folder}. "
                "Say where the list's paths start with --root, or fetch that drive."
            )
        footage = open_frames(folder, files)
        positions = _positions(footage)
        missing = [key for key in lines if key is not None and _find(key, positions) is None]
        if missing:
            numbers = sorted(key for key in missing if isinstance(key, int))
            names = text.spans(numbers) if numbers else ", ".join(map(str, missing[:8]))
            raise UserError(
                f"{path}, line {lines[missing[0]]}: {folder} has no frame {names}. "
                "Fetch what is missing, or take it off the list."
            )
        found = {position for key in lines if (position := _find(key, positions)) is not None}
        footage.listed = tuple(range(len(footage)) if None in lines else sorted(found))
        # Names must stay inside the output folder, whatever the list says.
        inside = relative.relative_to(root.absolute() if relative.is_relative_to(root.absolute()) else relative.anchor)
        footage.prefix = PurePath(*(part for part in inside.parts if part != ".."))
        footages.append(footage)
    return footages


def _positions(footage: Images) -> dict[Key, int]:
    positions: dict[Key, int] = {}
    for position, file in enumerate(footage.files):
        positions[file.name] = positions[file.stem] = position
        if file.stem.isdecimal():
            positions[int(file.stem)] = position
    return positions


def _find(key: Key, positions: dict[Key, int]) -> int | None:
    """Lists say .png where many people have converted the frames to JPEG, so the stem is enough."""
    if isinstance(key, str) and key not in positions:
        key = PurePath(key).stem
    return positions.get(key)
