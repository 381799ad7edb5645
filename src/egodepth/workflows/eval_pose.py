"""Scoring a camera path against the true one."""

from pathlib import Path

from egodepth.data.poses import read_trajectory
from egodepth.data.true_poses import true_trajectory
from egodepth.evaluation.pose import evaluate_pose


def eval_pose(predicted: Path, true: Path, align: str = "7dof", snippet: int = 5) -> dict[str, float | None]:
    """`true` is a trajectory file, a raw drive, an odometry sequence, or an odometry root with `predicted`'s name."""
    return evaluate_pose(read_trajectory(predicted), true_trajectory(true, predicted.stem), align, snippet)
