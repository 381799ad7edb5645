"""Errors of a camera path: over short snippets, over the whole path, and as drift."""

from typing import Literal, get_args

import numpy as np
from jaxtyping import Float, Int

from egodepth.data.poses import Trajectory
from egodepth.errors import UserError, unknown
from egodepth.evaluation.matching import shared_rows

Poses = Float[np.ndarray, "n 4 4"]
Alignment = Literal["none", "scale", "6dof", "7dof"]

SEGMENT_METRES = np.arange(100, 900, 100)
SEGMENT_STRIDE = 10


def evaluate_pose(
    predicted: Trajectory, true: Trajectory, align: str = "7dof", snippet: int = 5
) -> dict[str, float | None]:
    """A figure is None where the path is too short to have it."""
    if align not in get_args(Alignment):
        raise unknown("alignment", align, get_args(Alignment))
    if snippet < 2:
        raise UserError(f"A snippet of {snippet} frames has no motion. Give 2 or more; the usual length is 5.")
    ours, theirs = shared_rows(predicted, true)
    path, truth = (_rebased(poses) for poses in (predicted.world_from_camera[ours], true.world_from_camera[theirs]))
    snippets = snippet_errors(path, truth, snippet)
    path = aligned(path, truth, align)
    # KITTI's segments start on the truth's every tenth frame. A thinned path may have none of those.
    unbroken = (np.diff(theirs) == 1).all()
    t_err, r_err = drift(
        path, truth, np.flatnonzero((theirs if unbroken else np.arange(len(path))) % SEGMENT_STRIDE == 0)
    )
    return {
        "ate_rmse": float(np.sqrt(np.square(path[:, :3, 3] - truth[:, :3, 3]).sum(1).mean())),
        "t_err": t_err,
        "r_err": r_err,
        "snippet_ate_mean": float(snippets.mean()) if len(snippets) else None,
        "snippet_ate_std": float(snippets.std()) if len(snippets) else None,
        "frames": len(path),
        "path_length": float(_travelled(truth)[-1]),
    }


def snippet_errors(path: Poses, truth: Poses, length: int) -> Float[np.ndarray, " windows"]:
    """SfMLearner's ATE of each window, with its own scale. It divides the root by the length, so it is no RMSE."""
    if length > len(path):
        return np.empty(0)
    windows = np.lib.stride_tricks.sliding_window_view(np.arange(len(path)), length)
    ours, theirs = ((np.linalg.inv(p[windows[:, 0]]) @ p[:, :, 3][windows].mT)[:, :3] for p in (path, truth))
    return np.linalg.norm(_best_scale(ours, theirs)[:, None, None] * ours - theirs, axis=(1, 2)) / length


def aligned(path: Poses, truth: Poses, align: str) -> Poses:
    """The path, moved and scaled to fit the true positions in least squares (Umeyama's method)."""
    path = path.copy()
    ours, theirs = path[:, :3, 3], truth[:, :3, 3]
    if align == "scale":
        ours *= _best_scale(ours, theirs)
    elif align != "none":
        centred, true_centred = ours - ours.mean(0), theirs - theirs.mean(0)
        u, _, vt = np.linalg.svd(true_centred.T @ centred)
        fit = np.eye(4)
        fit[:3, :3] = rotation = u * [1, 1, np.sign(np.linalg.det(u @ vt))] @ vt
        if align == "7dof":
            ours *= _best_scale(centred @ rotation.T, true_centred)
        fit[:3, 3] = theirs.mean(0) - rotation @ ours.mean(0)
        path = fit @ path
    return path


def drift(path: Poses, truth: Poses, starts: Int[np.ndarray, " k"]) -> tuple[float, float] | tuple[None, None]:
    """KITTI's mean error over segments of 100 to 800 m: in percent of their length, and in degrees per 100 m."""
    travelled = _travelled(truth)
    first, metres = (grid.ravel() for grid in np.meshgrid(starts, SEGMENT_METRES))
    last = travelled.searchsorted(travelled[first] + metres, "right")
    whole = last < len(truth)
    if not whole.any():
        return None, None
    first, last, metres = first[whole], last[whole], metres[whole]
    ours, theirs = (np.linalg.inv(poses[first]) @ poses[last] for poses in (path, truth))
    error = np.linalg.inv(ours) @ theirs
    angle = np.arccos(((np.linalg.trace(error[:, :3, :3]) - 1) / 2).clip(-1, 1))
    offset = np.linalg.norm(error[:, :3, 3], axis=1)
    return 100 * float(np.mean(offset / metres)), 100 * float(np.mean(np.degrees(angle) / metres))


def _rebased(poses: Poses) -> Poses:
    return np.linalg.inv(poses[0]) @ poses


def _travelled(poses: Poses) -> Float[np.ndarray, " n"]:
    return np.r_[0, np.linalg.norm(np.diff(poses[:, :3, 3], axis=0), axis=1).cumsum()]


def _best_scale(ours: Float[np.ndarray, "*b i j"], theirs: Float[np.ndarray, "*b i j"]) -> Float[np.ndarray, "*b"]:
    """The factor that takes ours nearest to theirs; 0 if ours never moves."""
    size = np.square(ours).sum((-2, -1))
    return (ours * theirs).sum((-2, -1)) / np.where(size > 1e-20, size, np.inf)
