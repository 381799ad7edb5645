"""The tests that every run of a study sits."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from statistics import fmean

import numpy as np

from egodepth.data.cache import Cache, key_of
from egodepth.data.footage import Footage
from egodepth.data.kitti import LEFT, KittiFrames
from egodepth.data.poses import Trajectory
from egodepth.data.true_poses import true_trajectory
from egodepth.errors import UserError
from egodepth.evaluation.depth import METRICS, Sample, Scores, has_scans, samples, score, summarise
from egodepth.evaluation.pose import evaluate_pose
from egodepth.evaluation.weather_sets import cases, clean_frame
from egodepth.export.paths import follow_recording
from egodepth.model import Model
from egodepth.prepare import prepare
from egodepth.report.study_results import POSE_METRICS, Figures, Test
from egodepth.training.judge import Reference, sure_samples
from egodepth.training.material import Material
from egodepth.training.recipe import Recipe

MOST_WITHOUT_LIDAR = 100


@dataclass(frozen=True)
class Course:
    """A recording with its true path."""

    footage: Footage
    truth: Trajectory

    @staticmethod
    def of(footages: Sequence[Footage]) -> Course:
        kitti = [each for each in footages if isinstance(each, KittiFrames)]
        if len({each.camera.drive for each in kitti}) != 1:
            raise UserError("--pose-test needs true poses. Give one KITTI drive with oxts, or one odometry sequence.")
        footage = min(kitti, key=lambda each: each.camera.index != LEFT)
        course = Course(footage, true_trajectory(footage.path, ""))
        numbers = np.array([footage.number(position) for position in footage.wanted])
        course.errors(Trajectory(np.tile(np.eye(4), (len(numbers), 1, 1)), numbers))
        return course

    def errors(self, path: Trajectory) -> Figures:
        figures = evaluate_pose(path, self.truth)
        if figures["snippet_ate_mean"] is None:
            raise UserError(f"{self.footage.path} has under five frames with true poses. Give a longer --pose-test.")
        return {name: float(figures[name] or 0) for name in POSE_METRICS}


@dataclass(frozen=True)
class Exam:
    scanned: Sequence[Footage]
    """Footage with LiDAR, which is read a frame at a time; or else"""
    measured: list[Sample]
    """frames with depth from geometry."""
    course: Course | None
    cache_gb: float

    @staticmethod
    def of(tested: Sequence[Footage], course: Course | None, recipe: Recipe, materials: Sequence[Material]) -> Exam:
        """With no `tested` footage, it is of the frames that the runs hold out."""
        if has_scans(tested):
            return Exam(tested, [], course, recipe.prepare.cache_gb)
        if tested:
            prepared = prepare(tested, recipe.prepare.model_copy(update={"faithful": False}), recipe.size)
            measured = sure_samples(prepared, np.flatnonzero(prepared.hinted), MOST_WITHOUT_LIDAR)
            if not measured:
                raise UserError("No depth could be measured in --test. Give sharp footage from a travelling camera.")
        else:
            held = [each.judge.clean if each.judge else [] for each in materials]
            measured = held[0]
            if not measured or len({tuple(sample.name for sample in each) for each in held}) > 1:
                raise UserError("These rows hold out no common frames to be scored on. Give other footage as --test.")
        return Exam((), measured, course, recipe.prepare.cache_gb)

    @property
    def reference(self) -> Reference:
        return "LiDAR" if self.scanned else "geometry"

    def frames(self) -> Iterable[Sample]:
        return samples(self.scanned) if self.scanned else self.measured

    def constant(self) -> dict[str, float]:
        """The figures of one depth for every pixel."""
        return summarise([score(sample, np.ones_like(sample.truth)) for sample in self.frames()])

    def sit(self, model: Model, test: Test) -> Figures:
        """As `egodepth eval` has them. Raises UserError if the model's depth is not a positive number."""
        if test == "pose":
            assert self.course
            journey = follow_recording(model, [self.course.footage])
            return self.course.errors(Trajectory(journey.track.world_from_camera, np.array(journey.numbers)))
        cache, by_kind = Cache(1e9 * self.cache_gb), dict[str, list[Scores]]()
        for sample in self.frames():
            pictures = {"clean": sample.rgb} if test == "clean" else _damaged(sample.rgb, test, cache)
            depths = model.depths((rgb, sample.calibration) for rgb in pictures.values())
            for kind, depth in zip(pictures, depths, strict=True):
                by_kind.setdefault(kind, []).append(score(sample, depth))
        kinds = [summarise(scores) for scores in by_kind.values()]
        return {metric: fmean(figures[metric] for figures in kinds) for metric in METRICS} if kinds else {}


def _damaged(rgb: np.ndarray, test: Test, cache: Cache) -> dict[str, np.ndarray]:
    """Making these costs more than scoring on them, so all runs and studies share them."""

    def make() -> dict[str, np.ndarray]:
        return {case.kind: case.rgb for case in cases(clean_frame(rgb, test), test) if case.kept}

    key = key_of("weather", version("egodepth"), test, rgb.shape, hashlib.sha256(rgb.tobytes()).hexdigest())
    with cache.fetch(key, make).open() as file:
        return {kind: file.get_tensor(kind) for kind in sorted(file.keys())}
