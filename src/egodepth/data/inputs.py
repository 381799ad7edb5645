"""From the paths that a user gives to footage. The kind of each is recognised, never declared."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePath

from egodepth.data.camera_checks import camera_from_fov
from egodepth.data.camera_files import read_camera
from egodepth.data.folders import walk
from egodepth.data.footage import Footage
from egodepth.data.images import IMAGE_SUFFIXES, UNREAD_SUFFIXES, Images, natural_order
from egodepth.data.kitti import KittiFrames, open_frames
from egodepth.data.limits import UnreadableError
from egodepth.data.names import separate_names
from egodepth.data.published import Purpose, published_lists
from egodepth.data.selection import Selection
from egodepth.data.splits import open_list
from egodepth.errors import UserError
from egodepth.progress import notice

__all__ = ["Selection", "open_inputs"]

LIST_SUFFIXES = frozenset({".txt", ".lst", ".list", ".csv", ".tsv"})
EVERYTHING = Selection()


def open_inputs(paths: Sequence[Path], selection: Selection = EVERYTHING, purpose: Purpose = "train") -> list[Footage]:
    """A footage for each video, folder of frames and KITTI camera. `purpose` picks a published split's list."""
    given = list(dict.fromkeys(map(Path, paths)))
    _check(given, selection)
    footages = _without_repeats(list(_open(given, selection, purpose)))
    for footage in footages:
        if isinstance(footage, Images):
            footage.select(selection)
    if selection.timed:
        footages = [footage for footage in footages if len(footage) and footage.listed != ()]
        if not footages:
            raise UserError("No frame lies between --start and --end. Both are seconds since a video's first frame.")
    separate_names(footages)
    _calibrate(footages, selection)
    return footages


def _check(paths: Sequence[Path], selection: Selection) -> None:
    if not paths:
        raise UserError("There is no input. Give a video, an image, a folder or a split list.")
    for path in paths:
        if not (path.is_file() or path.is_dir()):
            raise UserError(f"There is no file or folder {path}. Check the path; inputs must be on this machine.")
        if path.is_file() and path.suffix.lower() in UNREAD_SUFFIXES:
            raise UserError(f"{path} is in a format that can't be read. Convert it to JPEG or PNG.")
    if selection.split and not any(path.is_dir() for path in paths):
        raise UserError("--split picks frames from a KITTI root. Give that folder as the input, or leave --split out.")
    if selection.root and not selection.root.is_dir():
        raise UserError(f"--root {selection.root} is not a folder. Give the one where the list's paths start.")


def _open(paths: Sequence[Path], selection: Selection, purpose: Purpose) -> Iterator[Footage]:
    # Images of one folder, as a shell's wildcard gives them, are one run of frames.
    loose = defaultdict(list)
    for path in paths:
        if path.suffix.lower() in IMAGE_SUFFIXES and path.is_file():
            loose[path.parent].append(path)
    videos = [path for path in paths if path.is_file() and path.suffix.lower() not in IMAGE_SUFFIXES | LIST_SUFFIXES]
    for path in paths:
        if path.is_dir() and selection.split:
            for published in published_lists(selection.split, purpose):
                yield from open_list(published, path)
        elif path.is_dir():
            yield from _open_folder(path, selection, PurePath(path.resolve().name if len(paths) > 1 else ""))
        elif path.suffix.lower() in LIST_SUFFIXES:
            yield from open_list(path, selection.root or path.parent)
        elif path.suffix.lower() not in IMAGE_SUFFIXES:
            yield _open_video(path, selection, PurePath(), videos)
        elif path.parent in loose:
            yield open_frames(path.parent, natural_order(loose.pop(path.parent)))


def _open_folder(top: Path, selection: Selection, prefix: PurePath) -> list[Footage]:
    footages: list[Footage] = []
    unreadable = []
    for found in walk(top):
        here = prefix / found.folder.relative_to(top)
        if found.images:
            frames = open_frames(found.folder, found.images)
            frames.prefix = here
            footages.append(frames)
            if isinstance(frames, KittiFrames) and frames.missing:
                notice(f"{found.folder} lacks frames {frames.missing}.")
        if found.unread:
            notice(f"Leaving out pictures such as {found.unread[0]}, whose format can't be read. Convert them to JPEG.")
        for video in found.videos:
            try:
                footages.append(_open_video(video, selection, here, found.videos))
            except UnreadableError as error:  # A dashcam's card often ends with an empty file.
                unreadable.append(error)
    if unreadable and not footages:
        raise unreadable[0]
    for reason in unreadable:
        notice(f"Leaving out a file. {reason}")
    if not footages:
        raise UserError(f"There are no videos or images in {top}. Give a folder of MP4s, JPEGs, PNGs or the like.")
    return footages


def _open_video(path: Path, selection: Selection, prefix: PurePath, peers: Sequence[Path]) -> Footage:
    from egodepth.data.video import Video  # PyAV loads only when it is needed.

    video = Video(path, selection, peers)
    video.prefix = prefix / (path.stem.strip(".") or "video")
    return video


def _without_repeats(footages: list[Footage]) -> list[Footage]:
    """Footage that two inputs reach comes once, with the frames that either of them lists."""
    kept: dict[tuple[object, ...], Footage] = {}
    for footage in footages:
        names = [file.name for file in footage.files] if isinstance(footage, Images) else []
        first = kept.setdefault((footage.path.resolve(), *names), footage)
        whole = first.listed is None or footage.listed is None
        first.listed = None if whole else tuple(sorted({*(first.listed or ()), *(footage.listed or ())}))
    return list(kept.values())


def _calibrate(footages: Sequence[Footage], selection: Selection) -> None:
    """What the user says comes before what the dataset says."""
    for footage in footages:
        if selection.camera is not None:
            footage.calibration = read_camera(selection.camera, footage)
        elif selection.fov is not None:
            footage.calibration = camera_from_fov(footage.size, selection.fov)
        elif isinstance(footage, KittiFrames):
            footage.calibration = footage.camera.calibration(footage.size)
