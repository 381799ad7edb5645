"""A whole drive as one point cloud."""

import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile

import numpy as np
from jaxtyping import Bool, Float

from egodepth.data.calibration import Calibration
from egodepth.data.lens import Lens
from egodepth.export.cloud import VERTEX, near_depth, ply_header, surface, vertices
from egodepth.export.colour import Depth, Picture
from egodepth.export.voxels import Voxels
from egodepth.files import atomic

Pose = Float[np.ndarray, "4 4"]

# Lengths are in multiples of the scene's size, the depth of a picture's nearest quarter: about 8 m from a car.
SPACING = 0.2
VOXEL = 1 / 64
REACH = 3.0
TURN = np.radians(10)
PIXELS = 120_000
AGREEMENT = 0.1
"""How far a point's depth may be from what the view before saw there, as a fraction."""


def scene_size(depths: Iterable[Depth]) -> float:
    return float(np.median([near_depth(depth) for depth in depths]))


def spaced(world_from_camera: Float[np.ndarray, "n 4 4"], scene: float) -> list[int]:
    """The frames worth fusing: each has moved or turned away from the one before, so a stop adds nothing."""
    chosen = [0]
    for index, pose in enumerate(world_from_camera):
        last = world_from_camera[chosen[-1]]
        if np.linalg.norm(pose[:3, 3] - last[:3, 3]) >= SPACING * scene or pose[:3, 2] @ last[:3, 2] < np.cos(TURN):
            chosen.append(index)
    return chosen


@contextmanager
def fused_cloud(
    path: Path, camera: Calibration, scene: float, units: str
) -> Iterator[Callable[[Picture, Depth, Pose], None]]:
    """Gives a function to call with each view in turn. Finished points wait on disk for the header's count."""
    zoom = min(1, (PIXELS / (camera.width * camera.height)) ** 0.5)
    lens = Lens(camera, (round(camera.width * zoom), round(camera.height * zoom)))
    voxels = Voxels(VOXEL * scene)
    before: tuple[Depth, Pose] | None = None

    with atomic(path) as scratch, TemporaryFile(dir=path.parent) as spool:

        def add(rgb: Picture, depth: Depth, world_from_camera: Pose) -> None:
            nonlocal before
            rgb, depth = lens.undistort(rgb), 1 / lens.undistort(1 / depth).clip(1e-3 / scene)
            points, colours = surface(rgb, depth, lens.pinhole, REACH * scene)
            world = points @ world_from_camera[:3, :3].T + world_from_camera[:3, 3]
            keep = np.ones(len(world), bool) if before is None else _agrees(world, *before, lens.pinhole)
            # Depth's error grows with depth, so near views count for more.
            finished = voxels.add(np.hstack([world, colours])[keep], points[keep, 2].astype(float) ** -2)
            spool.write(vertices(finished[:, :3], finished[:, 3:].round()).tobytes())
            before = depth, world_from_camera

        yield add
        rest = voxels.finish()
        spool.write(vertices(rest[:, :3], rest[:, 3:].round()).tobytes())
        with scratch.open("wb") as file:
            file.write(
                ply_header(spool.tell() // VERTEX.itemsize, units, "the first camera", f"voxel: {voxels.side:.6g}")
            )
            spool.seek(0)
            shutil.copyfileobj(spool, file)


def _agrees(
    world: Float[np.ndarray, "n 3"], depth: Depth, world_from_camera: Pose, camera: Calibration
) -> Bool[np.ndarray, " n"]:
    """Whether another view saw each point where it is, or could not see it. Traffic and the bonnet have moved on."""
    points = (world - world_from_camera[:3, 3]) @ world_from_camera[:3, :3]
    z = points[:, 2].clip(1e-9)
    column, row = (np.rint(points[:, :2] / z[:, None] * (camera.fx, camera.fy) + (camera.cx, camera.cy))).T
    inside = (column >= 0) & (column < camera.width) & (row >= 0) & (row < camera.height)
    seen = depth[np.where(inside, row, 0).astype(int), np.where(inside, column, 0).astype(int)]
    return ~inside | (np.abs(seen / z - 1) < AGREEMENT)
