import re

import numpy as np
import pytest
from evo.core import metrics
from evo.tools import file_interface
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from egodepth.data import text
from egodepth.data.poses import Trajectory, homogeneous, read_trajectory, write_trajectory
from egodepth.data.true_poses import true_trajectory
from egodepth.evaluation.pose import evaluate_pose

SECONDS = np.arange(150) / 10


def chained(turns, steps):
    poses = [np.eye(4)]
    for motion in homogeneous(Rotation.from_rotvec(turns).as_matrix(), steps):
        poses.append(poses[-1] @ motion)
    return np.array(poses)


def straight(count, step, turn=0):
    return chained(np.tile([0, 0, turn], (count - 1, 1)), np.tile([0, 0, step], (count - 1, 1)))


_random = np.random.default_rng(0)
_turns, _steps = _random.normal(0, 0.04, (149, 3)), _random.normal((0, 0, 1), 0.05, (149, 3))
TRUE = chained(_turns, _steps)
GUESS = chained(_turns + _random.normal(0, 0.003, (149, 3)), 0.3 * _steps + _random.normal(0, 0.01, (149, 3)))


@pytest.fixture
def files(tmp_path):
    def write(name, poses, format="kitti", rows=slice(None), seconds=SECONDS):
        write_trajectory(tmp_path / name, poses[rows], seconds[rows], format, np.arange(len(poses))[rows])
        return tmp_path / name

    return write


@pytest.mark.parametrize("align", ["none", "6dof", "7dof"])
@pytest.mark.parametrize("format", ["kitti", "tum"])
def test_ate_and_files_agree_with_evo(cli, files, format, align):
    read = file_interface.read_kitti_poses_file if format == "kitti" else file_interface.read_tum_trajectory_file
    paths = files("guess.txt", GUESS, format), files("true.txt", TRUE, format)
    guess, true = map(read, paths)
    assert np.allclose(true.poses_se3, TRUE)
    if align != "none":
        guess.align(true, correct_scale=align == "7dof")
    error = metrics.APE(metrics.PoseRelation.translation_part)
    error.process_data((true, guess))
    ours = cli("eval", "pose", *paths, "--align", align, "--json").json["ate_rmse"]
    assert ours == pytest.approx(error.get_statistic(metrics.StatisticsType.rmse))


def test_drift_of_a_path_that_is_too_long_and_rolls():
    path, truth = Trajectory(straight(150, 1.1, np.radians(0.01))), Trajectory(straight(150, 1))
    result = evaluate_pose(path, truth, "none")
    assert (result["t_err"], result["r_err"]) == pytest.approx((10.1, 1.01))  # A segment ends past 100 m, at 101.
    scaled = evaluate_pose(path, truth, "scale")
    assert (scaled["ate_rmse"], scaled["t_err"], scaled["r_err"]) == pytest.approx((0, 0, 1.01), abs=1e-6)


@pytest.mark.parametrize("length", [3, 5])
def test_snippets_agree_with_a_plain_loop(length):
    errors = []
    for first in range(len(TRUE) - length + 1):
        ours, theirs = ((np.linalg.inv(p[first]) @ p[first : first + length])[:, :3, 3].ravel() for p in (GUESS, TRUE))
        errors.append(np.sqrt(np.linalg.lstsq(ours[:, None], theirs)[1][0]) / length)
    result = evaluate_pose(Trajectory(GUESS), Trajectory(TRUE), snippet=length)
    assert (result["snippet_ate_mean"], result["snippet_ate_std"]) == pytest.approx((np.mean(errors), np.std(errors)))


def test_a_short_path_that_never_moves_gives_nulls_and_no_nan(cli, files):
    paths = files("still.txt", straight(150, 0), rows=slice(4)), files("true.txt", straight(150, 1), rows=slice(4))
    result = cli("eval", "pose", *paths, "--json").json
    assert (result["t_err"], result["r_err"], result["snippet_ate_mean"]) == (None, None, None)
    assert result["ate_rmse"] == pytest.approx(np.std([0, 1, 2, 3]))
    assert "under 100 m" in cli("eval", "pose", *paths).out


@pytest.mark.parametrize("rows", [slice(7, None), slice(1, None, 2)])
def test_part_of_a_path_meets_its_own_frames(cli, files, rows):
    by_frame = files("a.txt", TRUE, rows=rows), files("true.txt", TRUE)
    by_time = files("b.txt", TRUE, "tum", rows, SECONDS + 0.004), files("true.tum", TRUE, "tum")
    frames_as_times = files("c.txt", TRUE, "tum", rows, np.arange(150)), by_frame[1]
    for pair in (by_frame, by_time, frames_as_times, (by_time[1], by_frame[1])):
        result = cli("eval", "pose", *pair, "--align", "none", "--json").json
        assert (result["ate_rmse"], result["t_err"]) == pytest.approx((0, 0), abs=1e-5)
    assert "can't be paired" in cli("eval", "pose", by_time[0], by_frame[1]).err


@pytest.mark.parametrize(
    "resave",
    [
        lambda s: "\ufeffMy path\r\n\r\ntime x y z qx qy qz qw\r\n" + s.replace("\n", " \r\n\r\n"),
        lambda s: "# comment\n" + s.replace(" ", ", ").upper(),
        lambda s: s.replace(" ", ";").replace(".", ","),
        lambda s: s.replace(" ", "\t").replace(".", ","),
        lambda s: "\n".join(f"{index} {line}" for index, line in enumerate(s.splitlines())),
        lambda s: "# t x y z qw qx qy qz\n" + re.sub(r"(\S+ \S+ \S+) (\S+)\n", r"\2 \1\n", s),
        lambda s: "\n".join(reversed(s.splitlines())),
    ],
)
def test_a_file_as_people_save_it(files, resave):
    path = files("a.txt", TRUE, "tum")
    path.write_bytes(resave(path.read_text()).encode())
    trajectory = read_trajectory(path)
    assert np.allclose(trajectory.world_from_camera, TRUE) and np.allclose(trajectory.seconds, SECONDS)


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.lists(st.floats(-1e9, 1e9), min_size=2, max_size=13), st.sampled_from([" ", "\t", ",", ", ", ";", "; "]))
def test_numbers_survive_any_separator(values, separator):
    line = separator.join(map(repr, values))
    assert text.numbers(line, "") == values
    if "," not in separator:
        assert text.numbers(line.replace(".", ","), "") == values


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("1 0 0 0 0 1 0 0 0 0 1", "line 3: 11 numbers"),
        ("1 0 0 nan 0 1 0 0 0 0 1 0", "line 3: 'nan' is not a finite number"),
        ("0 0 0 0 0 0 0 0 0 0 0 0", "line 3: the matrix's left 3x3 part is not a rotation"),
    ],
)
def test_a_bad_row_is_named(cli, files, row, message):
    path = files("a.txt", TRUE, rows=slice(2))
    path.write_text(path.read_text() + row)
    outcome = cli("eval", "pose", path, path)
    assert outcome.status == 2 and message in outcome.err


def test_paths_that_share_no_frames_and_an_unknown_alignment(cli, files):
    early, late = files("a.txt", TRUE, rows=slice(10)), files("b.txt", TRUE, rows=slice(20, 30))
    outcome = cli("eval", "pose", late, early)
    assert outcome.status == 2 and "share no frames: the prediction covers frames 20 to 29" in outcome.err
    assert "Did you mean '7dof'" in cli("eval", "pose", early, early, "--align", "7-dof").err


def test_truth_from_an_odometry_root(cli, files, tmp_path):
    files("root/poses/09.txt", TRUE), files("root/poses/10.txt", GUESS)
    (tmp_path / "root/sequences/09/image_2").mkdir(parents=True)
    for name, true in (("09", "root"), ("09", "root/poses"), ("mine", "root/sequences/09/image_2")):
        assert cli("eval", "pose", files(f"{name}.txt", TRUE), tmp_path / true, "--json").json["ate_rmse"] < 1e-6
    assert "no true poses" in cli("eval", "pose", tmp_path / "mine.txt", tmp_path / "root").err


def test_truth_from_gps_is_the_left_colour_cameras(tmp_path):
    """The car faces north, drives 10 m, and turns on the spot to face west. The camera is 2 m ahead, 0.5 m left."""
    (tmp_path / "drive/oxts/data").mkdir(parents=True)
    north = 49 + np.degrees(10 / 6378137)
    for number, (latitude, yaw) in {0: (49, np.pi / 2), 1: (north, np.pi / 2), 3: (north, np.pi)}.items():
        np.savetxt(tmp_path / f"drive/oxts/data/{number:010d}.txt", [[latitude, 8, 100, 0, 0, yaw] + [0] * 24])
    (tmp_path / "calib_imu_to_velo.txt").write_text("R: 1 0 0 0 1 0 0 0 1\nT: -2 0 0")
    (tmp_path / "calib_velo_to_cam.txt").write_text("R: 0 -1 0 0 0 -1 1 0 0\nT: 0 0 0")
    (tmp_path / "calib_cam_to_cam.txt").write_text(
        "R_rect_00: 1 0 0 0 1 0 0 0 1\nP_rect_02: 70 0 6 35 0 70 2 0 0 0 1 0"
    )
    for path in ("drive", "drive/oxts", "drive/oxts/data"):
        trajectory = true_trajectory(tmp_path / path, "")
        assert trajectory.indices.tolist() == [0, 1, 3]
        assert np.allclose(trajectory.world_from_camera[:, :3, 3], [[0, 0, 0], [0, 0, 10], [-1.5, 0, 7.5]], atol=1e-3)
        assert np.allclose(trajectory.world_from_camera[2, :3, 2], [-1, 0, 0])
