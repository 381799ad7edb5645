"""A model's depth for some footage, as files."""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from itertools import chain, count
from pathlib import Path, PurePath

from egodepth.data.footage import Footage
from egodepth.data.images import Images
from egodepth.data.selection import Selection
from egodepth.export.colour import Depth, brightest_depth
from egodepth.export.formats import LEGEND, SUFFIXES, WHOLE_SUFFIXES, DepthWriter, legend
from egodepth.export.fusion import Pose, fused_cloud, scene_size, spaced
from egodepth.export.overlap import WAITING, in_background, room_for
from egodepth.export.paths import follow_recording
from egodepth.export.stream import Predicted, predicted, spread
from egodepth.export.targets import check_targets, source_files
from egodepth.export.video import depth_video
from egodepth.files import atomic
from egodepth.model import Model
from egodepth.model.tracking import describe_cuts
from egodepth.progress import bar, notice


@dataclass(frozen=True)
class Written:
    folder: Path
    frames: int
    formats: tuple[str, ...]
    units: str


@dataclass(frozen=True)
class Job:
    """What is to be written for one recording."""

    footage: Footage
    each_frame: tuple[str, ...]
    whole: dict[str, Path]


def _jobs(footages: Sequence[Footage], folder: Path, formats: Sequence[str]) -> list[Job]:
    """A recording's file gets a number where its name is taken, as a.mp4's cloud's is by that of a picture a.jpg."""
    jobs = []
    for footage in footages:
        # A video's cloud is of the whole drive. A folder's pictures may be unrelated, so each gets its own.
        kinds = ["fused" if kind == "ply" and not isinstance(footage, Images) else kind for kind in formats]
        jobs.append((footage, kinds, tuple(kind for kind in kinds if kind in SUFFIXES)))
    taken = {f"{each.name(at)}.ply".casefold() for each, kinds, _ in jobs if "ply" in kinds for at in each.wanted}

    def free_path(footage: Footage, suffix: str) -> Path:
        stem = footage.prefix if footage.prefix != PurePath() else footage.path.resolve().name or "frames"
        names = chain([f"{stem}{suffix}"], (f"{stem}_{number}{suffix}" for number in count(2)))
        name = next(name for name in names if name.casefold() not in taken)
        taken.add(name.casefold())
        return folder / name

    return [
        Job(each, each_frame, {kind: free_path(each, end) for kind, end in WHOLE_SUFFIXES.items() if kind in kinds})
        for each, kinds, each_frame in jobs
    ]


def write_predictions(
    model: Model,
    footages: Sequence[Footage],
    selection: Selection,
    folder: Path,
    formats: tuple[str, ...],
    overwrite: bool,
) -> Written:
    jobs = _jobs(footages, folder, formats)
    targets = []
    for job in jobs:
        paths, names = DepthWriter(folder, job.each_frame, model.units).paths, map(job.footage.name, job.footage.wanted)
        targets += [*job.whole.values(), *(path for name in names for path in paths(name).values())]
    key, meaning = folder / LEGEND, legend(model.units)
    if not (key.is_file() and key.read_bytes() == meaning):
        targets.append(key)
    check_targets(targets, [*source_files(footages), selection.camera], overwrite)

    brightest = scene = 1.0
    if "color" in formats or any(job.whole for job in jobs):
        chosen = spread([(job.footage, job.footage.wanted) for job in jobs])
        samples = [_thinned(depth) for _, _, depth in predicted(model, chosen, selection)]
        brightest, scene = brightest_depth(samples), scene_size(samples)
    with atomic(key) as scratch:
        scratch.write_bytes(meaning)
    for job in jobs:
        _write(job, model, selection, DepthWriter(folder, job.each_frame, model.units, brightest), scene)
    return Written(folder, sum(len(job.footage.wanted) for job in jobs), formats, model.units)


def _thinned(depth: Depth) -> Depth:
    """Enough of a large map for its percentiles."""
    step = 1 + max(depth.shape) // 2000
    return depth[::step, ::step].copy()


def _write(job: Job, model: Model, selection: Selection, writer: DepthWriter, scene: float) -> None:
    """One pass of the network serves every format. For a fused cloud alone, it sees only the frames that are fused."""
    footage, video, cloud = job.footage, job.whole.get("video"), job.whole.get("fused")
    poses = _views_to_fuse(job, model, scene) if cloud else {}
    positions = job.footage.wanted if video or job.each_frame else list(poses)
    with ExitStack() as files, bar("Predicting", len(positions)) as progress:
        if video:
            seconds = footage.times()[list(positions)]
            show = files.enter_context(depth_video(video, footage.size, seconds, writer.brightest, model.units))
        if cloud:
            lens = model.card.camera_for(footage.size, footage.calibration)
            fuse = files.enter_context(fused_cloud(cloud, lens, scene, model.units))

        def in_any_order(result: Predicted) -> Predicted:
            frame, camera, depth = result
            writer.write(frame.name, frame.rgb, depth, camera)
            return result

        def in_turn(result: Predicted) -> None:
            frame, _, depth = result
            if video:
                show(frame.rgb, depth)
            if frame.position in poses:
                fuse(frame.rgb, depth, poses[frame.position])

        room = room_for(footage.size)
        results = in_background(in_any_order, predicted(model, [(footage, positions)], selection), WAITING, room)
        # Closed before the files are, so that no thread still writes to them after an error.
        for _ in files.enter_context(closing(in_background(in_turn, results, threads=1, room=room))):
            progress.advance()


def _views_to_fuse(job: Job, model: Model, scene: float) -> dict[int, Pose]:
    """`world_from_camera` by position."""
    journey = follow_recording(model, [job.footage])
    if journey.track.cuts:
        notice(f"{job.footage.path}: {describe_cuts([journey.numbers[cut] for cut in journey.track.cuts])}")
    poses = journey.track.world_from_camera
    return {job.footage.wanted[index]: poses[index] for index in spaced(poses, scene)}
