"""Bundle adjustment: the poses of a run of frames and the inverse depths of their corners, refined together."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float, Int
from scipy.spatial.transform import Rotation

from egodepth.data.calibration import Calibration
from egodepth.motion.corners import Corners
from egodepth.motion.two_view import Rays, to_rays, triangulate

Poses = Float[np.ndarray, "frames 4 4"]

LONGEST_TRACK = 6
"""Sightings of one corner that count as one point. A followed corner drifts, so it then starts afresh."""


@dataclass(frozen=True)
class Sightings:
    """Points, each on a ray of its home frame, and where later frames saw them. Sorted by pair of frames."""

    point: Int[np.ndarray, " n"]
    home: Int[np.ndarray, " n"]
    frame: Int[np.ndarray, " n"]
    ray: Rays
    """In the home frame."""
    seen: Rays

    @staticmethod
    def of(corners: Sequence[Corners], camera: Calibration, longest: int = LONGEST_TRACK) -> Sightings:
        """From the corners of consecutive frames."""
        ids = np.concatenate([each.ids for each in corners])
        order = np.argsort(ids, kind="stable")
        frame = np.repeat(np.arange(len(corners)), [len(each) for each in corners])[order]
        rays = to_rays(np.concatenate([each.pixels for each in corners])[order], camera)
        age = np.arange(len(ids)) - np.searchsorted(ids[order], ids[order])
        later = np.flatnonzero(age)
        first = later - 1 - (age[later] - 1) % longest
        by_pair = np.lexsort((frame[later], frame[first]))
        first, later = first[by_pair], later[by_pair]
        return Sightings(np.unique(first, return_inverse=True)[1], frame[first], frame[later], rays[first], rays[later])

    def per_point(self, values: Float[np.ndarray, " n"]) -> Float[np.ndarray, " points"]:
        """The sum over each point's sightings."""
        return np.bincount(self.point, values)


@dataclass(frozen=True)
class Bundle:
    camera_from_world: Poses
    inverse_depth: Float[np.ndarray, " n"]
    """Of each sighting's point, in its home frame."""
    error: Float[np.ndarray, " n"]
    """How far each sighting is from its point's image, in focal lengths."""


class Problem:
    """The unknowns of a run of frames, and the linear algebra of a step. The first pose stays; scale is free."""

    def __init__(self, sightings: Sightings, camera_from_world: Poses) -> None:
        self.sightings, self.poses = sightings, camera_from_world
        pairs = sightings.home * len(self.poses) + sightings.frame
        _, self._starts, self._pair = np.unique(pairs, return_index=True, return_inverse=True)
        self._homes, self._frames = sightings.home[self._starts], sightings.frame[self._starts]
        each, leverage = triangulate(sightings.ray, sightings.seen, self._relative()[self._pair])
        self.inverse_depth = sightings.per_point(each * leverage**2) / sightings.per_point(leverage**2)

    def _relative(self) -> Poses:
        return self.poses[self._frames] @ np.linalg.inv(self.poses)[self._homes]

    def linearise(self, sightings: Sightings | None = None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """See `_linearise`. `sightings` may be the same ones through another lens."""
        seen = sightings or self.sightings
        return _linearise(seen, self._relative()[self._pair], self.inverse_depth[seen.point])

    def cancel(
        self, columns: Float[np.ndarray, "n 2 m"], by_pose: np.ndarray, by_depth: np.ndarray
    ) -> tuple[Float[np.ndarray, "unknowns m"], Float[np.ndarray, "m m"]]:
        """The step that best cancels each column of residuals, and the products of what is then left of them."""
        sightings, point, pairs, count = self.sightings, self.sightings.point, len(self._starts), len(self.poses)
        # A pair's motion changes by its frame's step, less its home's step carried over.
        carry = -_adjoint(self._relative())
        lift: np.ndarray = np.zeros((pairs, 6, count, 6))
        lift[np.arange(pairs), :, self._frames] = np.eye(6)
        lift[np.arange(pairs), :, self._homes] = carry
        lift = lift.reshape(pairs, 6, -1)
        blocks = np.split(np.concatenate([by_pose, columns], 2).reshape(2 * len(point), -1), 2 * self._starts[1:])
        normal = np.stack([block.T @ block for block in blocks])
        flat = lift.reshape(-1, lift.shape[2])
        hessian = flat.T @ (normal[:, :6, :6] @ lift).reshape(flat.shape)
        gradient = flat.T @ normal[:, :6, 6:].reshape(len(flat), -1)

        # Schur's complement takes the depths out.
        mixed = np.einsum("nij,ni->nj", by_pose, by_depth)
        coupling: np.ndarray = np.zeros((len(self.inverse_depth), count, 6))
        coupling[point, sightings.frame] = mixed
        np.add.at(coupling, (point, sightings.home), np.einsum("ni,nij->nj", mixed, carry[self._pair]))
        stiffness = sightings.per_point(np.square(by_depth).sum(1))[:, None]
        stiffness += 1e-5 * np.median(stiffness) + 1e-18
        pull = np.stack([sightings.per_point(each) for each in np.einsum("ni,nim->mn", by_depth, columns)], 1)
        coupling = coupling.reshape(len(stiffness), -1)
        whitened = coupling / np.sqrt(stiffness)
        reduced = hessian - whitened.T @ whitened + np.diag(1e-5 * hessian.diagonal() + 1e-12)
        steps = np.zeros(gradient.shape)
        steps[6:] = -np.linalg.solve(reduced[6:, 6:], (gradient - coupling.T @ (pull / stiffness))[6:])
        steps = np.vstack([steps, -(pull + coupling @ steps) / stiffness])
        return steps, normal[:, 6:, 6:].sum(0) + np.vstack([gradient, pull]).T @ steps

    def move(self, step: Float[np.ndarray, " unknowns"]) -> None:
        poses, depths = np.split(step, [6 * len(self.poses)])
        self.poses, self.inverse_depth = _exponential(poses.reshape(-1, 6)) @ self.poses, self.inverse_depth + depths


def cauchy_root(residual: Float[np.ndarray, "n 2"], width: float) -> Float[np.ndarray, "n 1"]:
    """The factor on each residual that turns a squared loss into Cauchy's."""
    return (1 + np.square(residual).sum(1, keepdims=True) / width**2) ** -0.5


def adjust(sightings: Sightings, camera_from_world: Poses, noise: float, iterations: int = 6) -> Bundle:
    """Gauss-Newton under a Cauchy loss of width `noise`, in focal lengths."""
    problem = Problem(sightings, camera_from_world)
    for iteration in range(iterations):
        residual, by_pose, by_depth = problem.linearise()
        # The loss starts wide, so that a poor first guess does not make outliers of good points.
        root = cauchy_root(residual, noise * max(1, 4 / 2**iteration))
        steps, _ = problem.cancel((residual * root)[..., None], by_pose * root[..., None], by_depth * root)
        problem.move(steps[:, 0])
    error = np.linalg.norm(problem.linearise()[0], axis=1)
    return Bundle(problem.poses, problem.inverse_depth[sightings.point], error)


def _linearise(
    sightings: Sightings, frame_from_home: np.ndarray, inverse_depth: np.ndarray
) -> tuple[Float[np.ndarray, "n 2"], Float[np.ndarray, "n 2 6"], Float[np.ndarray, "n 2"]]:
    """Residuals, and their derivatives by the pair's motion (translation, then rotation) and by inverse depth."""
    step = frame_from_home[:, :3, 3]
    moved = np.einsum("nij,nj->ni", frame_from_home[:, :3, :3], sightings.ray) + step * inverse_depth[:, None]
    z = np.maximum(moved[:, 2:], 0.05)
    image = moved[:, :2] / z
    (x, y), near, zero = image.T, inverse_depth / z[:, 0], np.zeros(len(z))
    by_pose = np.array(
        [[near, zero, -near * x, -x * y, 1 + x * x, -y], [zero, near, -near * y, -1 - y * y, x * y, x]]
    ).transpose(2, 0, 1)
    return image - sightings.seen[:, :2], by_pose, (step[:, :2] - image * step[:, 2:]) / z


def _adjoint(poses: Poses) -> Float[np.ndarray, "frames 6 6"]:
    rotation = poses[:, :3, :3]
    adjoint = np.zeros((len(poses), 6, 6))
    adjoint[:, :3, :3] = adjoint[:, 3:, 3:] = rotation
    adjoint[:, :3, 3:] = np.cross(poses[:, :3, 3:], rotation, axis=1)
    return adjoint


def _exponential(steps: Float[np.ndarray, "frames 6"]) -> Poses:
    poses = np.tile(np.eye(4), (len(steps), 1, 1))
    poses[:, :3, :3], poses[:, :3, 3] = Rotation.from_rotvec(steps[:, 3:]).as_matrix(), steps[:, :3]
    return poses
