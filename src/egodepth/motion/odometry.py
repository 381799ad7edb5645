"""The camera's path through footage of any length."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby

import cv2
import numpy as np
from jaxtyping import Float
from scipy.spatial.transform import Rotation

from egodepth.data.calibration import Calibration
from egodepth.motion.bundle import Poses
from egodepth.motion.corners import Corners
from egodepth.motion.links import Link, Picture, View, links
from egodepth.motion.reconstruction import NOISE
from egodepth.motion.two_view import FEWEST_POINTS, Pose, to_rays, triangulate

DepthOf = Callable[[Picture], Float[np.ndarray, "h w"]]


@dataclass(frozen=True)
class Stride:
    """What is kept of a link once its pictures are gone. Poses are `frame_from_start`, the end's last."""

    positions: list[int]
    poses: Poses

    @staticmethod
    def of(link: Link, camera: Calibration) -> Stride:
        """From the link's corners alone, with a length of 1."""
        assert link.step is not None
        poses = []
        if link.between:
            first, second = link.start.corners.shared(link.end.corners)
            rays = to_rays(first.pixels, camera)
            inverse, _ = triangulate(rays, to_rays(second.pixels, camera), link.step)
            points = rays / np.maximum(inverse, 1e-4)[:, None]
            poses = _resect(first, points, link.between.values(), camera)
        return Stride([*link.between, link.end.position], np.stack([*poses, link.step]))

    def ending_at(self, end_from_start: Pose) -> Stride:
        """Scaled and bent to a better estimate of the whole motion."""
        poses, length = self.poses.copy(), np.linalg.norm(end_from_start[:3, 3])
        share = np.linalg.norm(poses[:, :3, 3], axis=1, keepdims=True).clip(max=1)
        turn = Rotation.from_matrix(end_from_start[:3, :3] @ poses[-1, :3, :3].T).as_rotvec()
        poses[:, :3, :3] = Rotation.from_rotvec(share * turn).as_matrix() @ poses[:, :3, :3]
        poses[:, :3, 3] = length * poses[:, :3, 3] + share * (end_from_start[:3, 3] - length * poses[-1, :3, 3])
        return Stride(self.positions, poses)


Measure = Callable[[Iterator[Link]], Iterable[Stride]]
"""Gives the true strides of a run of links, each of which has parallax and starts where the last one ended."""


@dataclass(frozen=True)
class Track:
    world_from_camera: Poses
    """One for each frame. The first camera is the world."""
    cuts: list[int]
    """The frames into which nothing could be followed. Each has the pose of the one before it."""


def follow_camera(frames: Iterable[Picture], camera: Calibration, depth_of: DepthOf, measure: Measure) -> Track:
    """Takes a pinhole camera's pictures, of which it holds only a few at a time."""
    count, cuts = 0, list[int]()

    def counted() -> Iterator[Picture]:
        nonlocal count
        for frame in frames:
            count += 1
            yield frame

    moved = {0: np.eye(4)}
    here = moved[0]
    for (_, has_parallax), run in groupby(links(counted(), camera, cuts), _run_labels()):
        for stride in measure(run) if has_parallax else (_from_depth(link, camera, depth_of) for link in run):
            poses = here @ np.linalg.inv(stride.poses)
            moved.update(zip(stride.positions, poses, strict=True))
            here = poses[-1]
    latest = np.searchsorted(list(moved), np.arange(count), "right") - 1
    return Track(np.stack(list(moved.values()))[latest], cuts)


def corner_depths(view: View, corners: Corners, depth_of: DepthOf) -> Float[np.ndarray, " n"]:
    """The learned depth at these corners of the view. The sky is merely very far."""
    column, row = np.rint(corners.pixels).astype(int).T
    depth = depth_of(view.rgb)[row, column].astype(float)
    return np.minimum(depth, 100 * np.quantile(depth, 0.25, method="lower"))


def _run_labels() -> Callable[[Link], tuple[int, bool]]:
    """A key that changes wherever a link does not start at the last one's end, or parallax comes or goes."""
    breaks, end = 0, 0

    def label(link: Link) -> tuple[int, bool]:
        nonlocal breaks, end
        breaks, end = breaks + (link.start.position != end), link.end.position
        return breaks, link.step is not None

    return label


def _from_depth(link: Link, camera: Calibration, depth_of: DepthOf) -> Stride:
    """Without parallax the corners can't be triangulated, but then a rough depth is enough."""
    corners = link.start.corners
    points = to_rays(corners.pixels, camera) * corner_depths(link.start, corners, depth_of)[:, None]
    poses = _resect(corners, points, [*link.between.values(), link.end.corners], camera)
    return Stride([*link.between, link.end.position], np.stack(poses))


def _resect(
    corners: Corners, points: Float[np.ndarray, "n 3"], later: Iterable[Corners], camera: Calibration
) -> list[Pose]:
    """The pose from which each later frame sees the corners, which lie at `points`. Each starts from the last."""
    turn: np.ndarray = np.zeros((3, 1))
    shift, matrix, poses = turn.copy(), camera.matrix(), []
    for seen in later:
        known, seen = corners.shared(seen)
        world, pixels = points[np.searchsorted(corners.ids, known.ids)], seen.pixels.astype(float)
        for _ in range(3):
            error = np.linalg.norm(cv2.projectPoints(world, turn, shift, matrix, None)[0][:, 0] - pixels, axis=1)
            fits = error <= max(2 * np.median(error), NOISE, np.sort(error)[:FEWEST_POINTS][-1])
            turn, shift = cv2.solvePnPRefineLM(world[fits], pixels[fits], matrix, None, turn, shift)
        poses.append(np.block([[cv2.Rodrigues(turn)[0], shift], [np.eye(4)[3]]]))
    return poses
