"""Bundle adjustment of a lens: one focal length and one radial distortion, shared by several runs of frames."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

import numpy as np
from jaxtyping import Float
from scipy.spatial.transform import Rotation

from egodepth.data.calibration import Calibration, Size
from egodepth.data.lens import WIDEST_RAY, rays, with_profile
from egodepth.motion.bundle import Poses, Problem, Sightings, adjust, cauchy_root
from egodepth.motion.corners import Corners
from egodepth.motion.reconstruction import NOISE

Values = Float[np.ndarray, " 5"]
"""The log of the focal length, the division model's two terms, and the centre's offset: all in half diagonals.

In those units distortion does not depend on the focal length, so either can be known without the other.
"""
Run = tuple[Sequence[Corners], Poses]

ZOOMS = np.geomspace(0.4, 5, 7)
"""Factors by which the first guess at the focal length may be off."""
PRIOR = np.array([3, 0.5, 0.1, 0.02, 0.02])
"""How far each value strays, among real cameras, from the guess."""
STRAIGHT = PRIOR * (1, 1e-4, 1e-4, 1, 1)
"""The same for a lens that is known not to bend."""
ITERATIONS = 35
LARGEST_STEP = np.array([0.2, 0.15, 0.1, 0.03, 0.03])
LEAST_BEND = 0.01
"""Less is not worth resampling the pictures for."""
BIAS = 0.015
"""What is left of the focal length's error however much footage there is, since tracking is not perfect."""
WIDTH = 2.5
"""Of the Cauchy loss, in median residuals."""
OPTIMISM = 4
"""A followed corner's errors add up along its track, so the textbook deviation is too small by about this factor."""
UNMODELLED = 8e-4
"""Half diagonals by which a rolling shutter or a stabiliser bends a turning picture. Unlike noise, it never cancels."""


@dataclass(frozen=True)
class LensFit:
    values: Values
    covariance: Float[np.ndarray, "5 5"]

    @property
    def focal_error(self) -> float:
        """A standard deviation, as a share of the focal length."""
        return float(np.sqrt(self.covariance[0, 0] + BIAS**2))

    @property
    def bend(self) -> tuple[float, float]:
        """The share by which the lens moves a point at 0.8 of the way to a corner, and its standard deviation."""
        powers = np.array([0, 0.8**2, 0.8**4, 0, 0])
        return float(powers @ self.values), float(np.sqrt(powers @ self.covariance @ powers))

    def allows(self, camera: Calibration) -> bool:
        """Whether this camera's distortion could be the one that was measured."""
        (bend, error), reach = self.bend, 0.8 * np.array(camera.size) / 2
        x, y = rays(camera, *np.add(reach, (camera.cx, camera.cy))[:, None])
        theirs = np.hypot(*reach / (camera.fx, camera.fy)) / np.hypot(x, y)[0] - 1
        return bool(abs(theirs - bend) < 4 * (error + LEAST_BEND))

    def calibration(self, size: Size, focal: float | None = None) -> Calibration:
        """A centred camera, since so little footage can't tell an offset from the way that the camera points."""
        half, (width, height) = float(np.hypot(*size)) / 2, size
        focal = focal or half * float(np.exp(self.values[0]))
        camera = Calibration(width=width, height=height, fx=focal, fy=focal, cx=(width - 1) / 2, cy=(height - 1) / 2)
        bend, error = self.bend
        if abs(bend) < max(LEAST_BEND, 3 * error):
            return camera
        radii = np.linspace(0, 1, 100)
        straight = radii * half / focal / _shrink(self.values, radii**2)[0]
        near = straight < WIDEST_RAY
        return with_profile(camera, straight[near], radii[near] * half / focal)


UNKNOWN = LensFit(np.zeros(5), np.diag(PRIOR**2))


def fit_lens(runs: Sequence[Run], guess: Calibration) -> LensFit:
    if not runs:
        return UNKNOWN
    problem = _LensProblem(runs, guess)
    try:
        free = problem.solve(PRIOR)
        bend, error = free.bend
        # Focal length and distortion trade against each other, so a lens that seems straight is best fitted as one.
        straight = abs(bend) < 2 * error and free.focal_error < 1
        values = problem.solve(STRAIGHT).values if straight else free.values
    except np.linalg.LinAlgError:
        return UNKNOWN
    sound = np.isfinite(free.covariance).all() and abs(values[0]) < PRIOR[0]
    unmodelled = np.diag([min(PRIOR[0], UNMODELLED / (problem.foreshortening + 1e-9)) ** 2, 0, 0, 0, 0])
    return LensFit(values, free.covariance + unmodelled) if sound else UNKNOWN


class _LensProblem:
    """Starts from poses that were found through the centred pinhole `guess`, however wrong its focal length."""

    def __init__(self, runs: Sequence[Run], guess: Calibration) -> None:
        self._half = float(np.hypot(*guess.size)) / 2
        zoom = min(ZOOMS, key=lambda zoom: sum(_misfit(run, guess, zoom) for run in runs[:3]))
        self._first = np.array([np.log(guess.fx * zoom / self._half), 0, 0, 0, 0])
        self._values = self._first
        self._seen = [Sightings.of(corners, _with_focal(guess, self._half), len(corners)) for corners, _ in runs]
        self._problems = [
            Problem(_through(self._values, seen), _zoomed(poses, zoom))
            for seen, (_, poses) in zip(self._seen, runs, strict=True)
        ]
        self._slack, self._noise = 8 * NOISE, NOISE

    @property
    def foreshortening(self) -> float:
        """How far the runs' turns move a corner from where a plain shift would, in half diagonals.

        It is the only sign of the focal length, and a long lens shows little of it.
        """
        turns = (each.poses[:, :3, :3] @ each.poses[0, :3, :3].T for each in self._problems)
        pans = [np.linalg.norm(Rotation.from_matrix(turn).as_rotvec()[:, :2], axis=1).max() for turn in turns]
        return float(np.linalg.norm(pans) / np.exp(self._values[0]))

    def solve(self, prior: Values) -> LensFit:
        for _ in range(ITERATIONS):
            width = max(self._slack, WIDTH * self._noise)
            steps, normals, errors = zip(
                *(self._linearise(index, width) for index in range(len(self._seen))), strict=True
            )
            self._noise = max(0.01, float(np.median(np.concatenate(errors))))
            stiffness = np.diag((OPTIMISM * self._noise / prior) ** 2)
            total = np.sum(normals, 0)
            hessian, gradient = total[1:, 1:] + stiffness, total[1:, 0] + stiffness @ (self._values - self._first)
            noise = np.linalg.inv(hessian) * (OPTIMISM * self._noise) ** 2
            change = -np.linalg.solve(hessian, gradient)
            taken = change / max(1, np.abs(change / LARGEST_STEP).max())
            self._values = self._values + taken
            for problem, step in zip(self._problems, steps, strict=True):
                problem.move(step @ np.r_[1, taken])
            if width > self._slack and np.abs(change).max() < max(1e-3, 0.05 * np.sqrt(noise[0, 0])):
                break
            # A narrow loss holds on to where it is, so it narrows only as the values settle.
            self._slack *= 0.4 if np.abs(change).max() < 0.03 else 0.9
        # Where leaving out a run changes the answer by more than noise explains, the doubt grows to match.
        others = np.array([np.linalg.inv(hessian - each[1:, 1:]) for each in normals])
        shifts = np.einsum("nij,nj->ni", others, np.array(normals)[:, 1:] @ np.r_[1, change])
        without = others.diagonal(axis1=1, axis2=2) * (OPTIMISM * self._noise) ** 2
        excess = (shifts**2 / without).sum(0) / (1 - noise.diagonal() / without + 1e-9).sum(0)
        growth = np.sqrt(np.maximum(1, excess))
        return LensFit(self._values, noise * np.outer(growth, growth) + 4 * np.outer(change, change))

    def _linearise(self, index: int, width: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """`Problem.cancel` for a run's residuals and their derivatives by the lens's values; and their sizes.

        Residuals are in the real picture's pixels. In any other unit, a lens could win by shrinking them.
        """
        problem, seen, tiny = self._problems[index], self._seen[index], 1e-6

        def in_pixels(values: Values) -> list[np.ndarray]:
            return list(problem.linearise(_through(values, seen)))

        def residuals(values: Values, flat: np.ndarray) -> np.ndarray:
            return np.einsum("nij,nj->ni", self._half * _magnification(values, seen.seen), flat)

        flat, by_pose, by_depth = in_pixels(self._values)
        residual = residuals(self._values, flat)
        nudged = self._values + tiny * np.eye(5)
        by_lens = [(residuals(values, in_pixels(values)[0]) - residual) / tiny for values in nudged]
        root = cauchy_root(residual, width)[..., None]
        scale = root * self._half * _magnification(self._values, seen.seen)
        columns = np.stack([residual, *by_lens], 2) * root
        steps, normal = problem.cancel(columns, scale @ by_pose, np.einsum("nij,nj->ni", scale, by_depth))
        return steps, normal, np.linalg.norm(residual, axis=1)


def _shrink(values: Values, square: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How much the lens shrinks the picture at these squared radii: along a circle, and along a radius."""
    around = np.maximum(1 + square * (values[1] + square * values[2]), 0.1)
    return around, around**2 / np.maximum(1 - square * (values[1] + 3 * square * values[2]), 0.1)


def _through(values: Values, seen: Sightings) -> Sightings:
    """Sightings in half diagonals, as rays."""

    def straightened(points: np.ndarray) -> np.ndarray:
        x, y = points[:, 0] - values[3], points[:, 1] - values[4]
        focal = np.exp(values[0]) * _shrink(values, x * x + y * y)[0]
        return np.stack([x / focal, y / focal, points[:, 2]], 1)

    return replace(seen, ray=straightened(seen.ray), seen=straightened(seen.seen))


def _magnification(values: Values, points: np.ndarray) -> Float[np.ndarray, "n 2 2"]:
    """The derivative of these places in the picture by their rays."""
    x, y = points[:, 0] - values[3], points[:, 1] - values[4]
    square = x * x + y * y + 1e-12
    around, along = _shrink(values, square)
    extra = (along - around) / square
    entries = [around + extra * x * x, extra * x * y, extra * x * y, around + extra * y * y]
    return np.exp(values[0]) * np.stack(entries, 1).reshape(-1, 2, 2)


def _with_focal(camera: Calibration, focal: float) -> Calibration:
    return camera.model_copy(update={"fx": focal, "fy": focal})


def _zoomed(camera_from_world: Poses, zoom: float) -> Poses:
    """The poses that move the picture in nearly the same way for a focal length `zoom` times as long."""
    steps = camera_from_world[1:] @ np.linalg.inv(camera_from_world[:-1])
    turns = Rotation.from_matrix(steps[:, :3, :3]).as_rotvec() / (zoom, zoom, 1)
    steps[:, :3, :3] = Rotation.from_rotvec(turns).as_matrix()
    steps[:, 2, 3] *= zoom
    return np.stack(list(accumulate(steps, lambda pose, step: step @ pose, initial=np.eye(4))))


def _misfit(run: Run, guess: Calibration, zoom: float) -> float:
    trial = _with_focal(guess, guess.fx * zoom)
    some = [each[each.ids % 2 == 0] for each in run[0]]
    bundle = adjust(Sightings.of(some, trial), _zoomed(run[1], zoom), NOISE / trial.fx, 4)
    # A point can't be behind the camera, however well it would fit there.
    return float(np.mean(np.log1p(np.square(bundle.error * trial.fx / NOISE)) + (bundle.inverse_depth < 0)))
