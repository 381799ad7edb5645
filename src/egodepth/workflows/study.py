"""From footage and a study file to tables with error bars."""

import time
from collections.abc import Mapping, Sequence
from functools import partial
from os import PathLike, fspath
from pathlib import Path
from typing import Any

import torch

from egodepth.data.footage import Footage
from egodepth.data.inputs import open_inputs
from egodepth.errors import UserError
from egodepth.population.cluster import check_cluster, cluster
from egodepth.population.study.conduct import Conductor
from egodepth.population.study.definition import read_study
from egodepth.population.study.exam import Course
from egodepth.population.study.folder import StudyFolder
from egodepth.population.study.plan import Choices, Inputs, plan_study
from egodepth.progress import notice
from egodepth.report.study import write_study_page
from egodepth.report.study_results import Results
from egodepth.training.team import refuse_torchrun
from egodepth.workflows.request import AnyPath, Request, check_mode


def study(
    name: AnyPath,
    inputs: AnyPath | Sequence[AnyPath],
    output: AnyPath,
    *,
    test: AnyPath | None = None,
    pose_test: AnyPath | None = None,
    seeds: int | None = None,
    rows: str | Sequence[str] = (),
    reuse: AnyPath | Sequence[AnyPath] = (),
    new_searches: bool = False,
    address: str | None = None,
    config: AnyPath | None = None,
    settings: Mapping[str, Any] | None = None,
    val: AnyPath | None = None,
    device: str | None = None,
    resume: bool = False,
    overwrite: bool = False,
    started: float | None = None,
    **options: Any,
) -> Results:
    """Trains every row of a built-in study or a study file on `inputs`, and writes its tables into `output`.

    Args:
        test: Footage to score depth on, by LiDAR if it has some. By default `val`, or else frames that are held out.
        pose_test: A KITTI drive or odometry sequence to score the pose networks on.
        seeds: How many runs each row has. By default three.
        rows: The names of the only rows to run now.
        reuse: Folders of searches and studies, whose finished work is not done again.
        new_searches: Whether rows that have a published schedule learn their own.

    The arguments after `address` are those of `train`. `minutes` is for all the runs together, and `steps` and `epochs`
    are for each. The searches' settings are named `search.*`.
    """
    refuse_torchrun("study")
    started = time.monotonic() if started is None else started
    title, definition = read_study(fspath(name))
    request, folder = Request.of(inputs, config, settings, options), StudyFolder(Path(output))
    reused = [Path(path) for path in ([reuse] if isinstance(reuse, str | PathLike) else reuse)]
    choices = Choices(seeds, [rows] if isinstance(rows, str) else rows, reused, new_searches)
    check_mode(resume, overwrite)
    _check_folder(folder, reused, resume, overwrite)
    check_cluster(address, device)
    course = Course.of(request.other(pose_test)) if pose_test else None
    given = Inputs(request.footages(), request.other(val), _test_footage(request, test), course)
    with folder.claimed(), torch.random.fork_rng([]):
        before = Results.read(folder.results) if resume and folder.results.exists() else None
        plan = plan_study(definition, request.wishes, choices, given, folder, before)
        try:
            results = Conductor(title, plan, given, folder, before, device, started).conduct(partial(cluster, address))
        except KeyboardInterrupt:
            notice("Stopped. --resume skips the finished runs, and goes on with the others.")
            raise
        if plan.jobs[0].recipe.report:
            write_study_page(folder.folder, folder.report)
    return results


def _test_footage(request: Request, test: AnyPath | None) -> list[Footage]:
    """The KITTI root that a published split trains on stands for the split's test list."""
    if test and request.selection.split and Path(test).resolve() in [path.resolve() for path in request.inputs]:
        return open_inputs([Path(test)], request.selection, "test")
    return request.other(test)


def _check_folder(folder: StudyFolder, reused: Sequence[Path], resume: bool, overwrite: bool) -> None:
    if folder.recipe.exists():
        raise UserError(f"{folder.folder} holds a run or a search, not a study. Choose another folder.")
    if not (overwrite or (resume and folder.results.exists())):
        folder.check_free()
    if overwrite and any(path.resolve().is_relative_to(folder.folder.resolve()) for path in reused):
        raise UserError(f"--overwrite would clear what --reuse names in {folder.folder}. Choose another folder.")
