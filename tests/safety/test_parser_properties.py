"""Every parser reads back what was written, and meets any other text with a result or a UserError."""

import json
import re
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from scipy.spatial.transform import Rotation

from egodepth import UserError
from egodepth.augment import load_schedule
from egodepth.data.calibration import Calibration
from egodepth.data.camera_files import read_camera
from egodepth.data.poses import homogeneous, read_trajectory, write_trajectory
from egodepth.data.speed_csv import read_speed_csv
from egodepth.data.splits import open_list, parse_line
from egodepth.training.log_entries import read_log
from egodepth.training.resolve import Situation, nest, parse_assignments, resolve
from egodepth.training.run import read_recipe

quick = settings(derandomize=True, database=None, deadline=None, max_examples=25)
pytestmark = pytest.mark.filterwarnings("error")


def recipe(path):
    return resolve(read_recipe(path), Situation(1000, (640, 360)))


def assignments(path):
    return resolve(nest(parse_assignments(path.read_text("utf-8").split("\n"))), Situation(1000, (640, 360)))


def policy(path):
    return load_schedule(path).at(0.5)


LOGGED = {"hp_policy": [1] * 40, "num_epochs": 9}
SAMPLES = {
    "camera.json": (
        read_camera,
        '{"width": 640, "height": 360, "fx": 500, "fy": 502, "cx": 320, "cy": 180, "distortion": [-0.2, 0, 0, 0]}',
    ),
    "camera.yaml": (
        read_camera,
        "width: 640\nheight: 360\nfisheye: 0\nK: [500, 0, 320, 0, 502, 180, 0, 0, 1]\n"
        "D: {data: [0.5, 0.02, 0, 0, 0, 0.85, 0.1, 0.002]}\ndistortion_model: plumb_bob",
    ),
    "cameras.txt": (read_camera, "# Cameras\n1 OPENCV 640 360 500 502 320 180 -0.2 0.05 0 0"),
    "calib.txt": (read_camera, "S_rect_02: 600 200\nP_rect_02: 400 0 300 45 0 400 100 0 0 0 1 0"),
    "seconds.csv": (read_speed_csv, "time (ms);speed (km/h)\n0;36\n500;54,5\n1000;72"),
    "clock.csv": (read_speed_csv, "time,mph\n2024-03-01 10:00:00,5\n2024-03-01T10:00:01+00:00,6\n10:00:02.5,7"),
    "kitti.txt": (read_trajectory, "3 1 0 0 0 0 1 0 0 0 0 1 0\n4 1 0 0 0.5 0 1 0 0 0 0 1 1"),
    "tum.txt": (read_trajectory, "# t x y z qw qx qy qz\n0.1 0 0 0 1 0 0 0\n0.2 0.5 0 1 0.8 0 0.6 0"),
    "list.txt": (lambda path: open_list(path, path.parent), "frames/1.png\nframes/2.png"),
    "recipe.toml": (recipe, 'preset = "lite"\nsteps = 20\nsize = "96x32"\n[optimiser]\nrate = 0.1\ncuts = [0.5]'),
    "recipe.json": (recipe, '{"format_version": 1, "epochs": 2, "batch": 4, "networks": {"vit": {"taps": [1, 2]}}}'),
    "set.txt": (assignments, "preset=geonet\nminutes=2\nstart=null\nlosses.scales=2\nsize=[96,32]"),
    "schedule.json": (
        policy,
        '{"version": 1, "segments": [{"epochs": 2, "policy": {"counts": [0.5, 0.5], '
        '"shuffled": [{"op": "Fog", "probability": 0.5, "magnitude": [1, 2]}]}}]}',
    ),
    "search.txt": (policy, repr(["1", "0", 1, 2, LOGGED, LOGGED])),
    "log.jsonl": (read_log, '{"step": 1, "loss": 0.5}\n{"step": 2, "validation": {"a1": 0.9}}\n'),
}
NUMBERS = ["0", "-1", "1.5", "1e308", "-1e308", "1e-320", "1e999", "9" * 30, "9" * 400, "9" * 5000, "NaN", "²", "٣"]
VALUES = ["null", "true", "[]", "{}", "[[1]]", '{"a": 1}', '""', '"x"', '"\\u0000"', '"\\ud800"', "!!bool x", "1-1-1"]
SIGNS = ["", *'\n\0,;:."#[{-/ ', "../", "x" * 300]
edits = st.lists(
    st.tuples(st.integers(0, 999), st.sampled_from(NUMBERS) | st.sampled_from(VALUES + SIGNS) | st.text(max_size=5)),
    min_size=1,
    max_size=3,
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("texts")
    (folder / "frames").mkdir()
    for name in "12":
        Image.new("RGB", (32, 32)).save(folder / f"frames/{name}.png")
    return folder


@pytest.mark.parametrize("name", SAMPLES)
def test_any_text_gives_a_result_or_a_user_error(folder, name):
    """Good text with a few words replaced gets much further into a parser than random text does."""
    (read, good), path = SAMPLES[name], folder / name
    path.write_text(good, "utf-8")
    assert read(path)

    @quick
    @given(edits)
    def check(edits):
        words = re.findall(r'"\w+" ?|[\w.]+ ?|\W ?', good)
        for place, word in edits:
            place %= len(words)
            words[place] = word + " " * words[place].endswith(" ")
        path.write_text("".join(words), "utf-8")
        with suppress(UserError):
            read(path)

    check()


savings = st.tuples(st.sampled_from(["utf-8", "utf-8-sig"]), st.sampled_from(["\n", "\r\n", "\r", " \n\n"]))


def save(path, text, saving):
    path.write_bytes(text.replace("\n", saving[1]).encode(saving[0]))
    return path


@quick
@given(st.integers(200, 8000), st.floats(0.3, 2), st.floats(20, 140), st.floats(-0.4, 0.4), st.booleans(), savings)
def test_a_camera_survives_its_file(folder, width, shape, fov, k1, fisheye, saving):
    camera = Calibration.from_fov((width, round(width * shape)), fov)
    camera = camera.model_copy(update={"distortion": (k1, 0.0, 0.0, 0.0, 0.0), "fisheye": fisheye})
    assert read_camera(save(folder / "own.json", json.dumps(camera.model_dump(), indent=1), saving)) == camera


@quick
@given(
    st.lists(
        st.tuples(*[st.floats(-4, 4)] * 3, *[st.floats(-1e5, 1e5)] * 3, st.integers(1, 9)), min_size=1, max_size=4
    ),
    st.sampled_from(["kitti", "tum"]),
    savings,
)
def test_a_trajectory_survives_its_file(folder, rows, format, saving):
    rows, path = np.array(rows), folder / "own.txt"
    poses, frames = homogeneous(Rotation.from_rotvec(rows[:, :3]).as_matrix(), rows[:, 3:6]), rows[:, 6].cumsum()
    write_trajectory(path, poses, frames / 8, format, frames.astype(int))
    read = read_trajectory(save(path, path.read_text(), saving))
    np.testing.assert_allclose(read.world_from_camera, poses, rtol=1e-8, atol=1e-8)
    np.testing.assert_array_equal(read.indices if format == "kitti" else read.seconds * 8, frames)


@quick
@given(
    st.lists(st.tuples(st.integers(500, 5000), st.floats(0, 100)), min_size=2, max_size=5),
    st.sampled_from([",.", ";,", ";.", "\t,", "\t.", "|."]),
    st.sampled_from([("m/s", 1), ("km/h", 3.6), ("MPH", 2.236936), ("knots", 1.943844)]),
    savings,
)
def test_a_speed_log_survives_any_separators_and_unit(folder, rows, signs, unit, saving):
    steps, speeds = np.array(rows).T
    seconds = steps.cumsum() / 1000
    lines = [f"Time (s)_Speed ({unit[0]})", *map("{}_{}".format, seconds, speeds * unit[1], strict=True)]
    log = read_speed_csv(save(folder / "own.csv", "\n".join(lines).translate(str.maketrans("_.", signs)), saving))
    np.testing.assert_allclose([log.seconds, log.speeds], [seconds, speeds], rtol=1e-6, atol=1e-9)


@quick
@given(st.integers(0, 9999), st.integers(0, 10**10 - 1), st.sampled_from("lrLR23"), st.sampled_from(" \t,;"))
def test_a_split_line_names_its_frame(drive, frame, side, gap):
    name = f"2011_09_26/2011_09_26_drive_{drive:04d}_sync"
    folder, key = parse_line(gap.join([name, str(frame), side]))
    assert (folder.as_posix(), key) == (f"{name}/image_0{3 if side in 'rR3' else 2}/data", frame)


def test_a_spoilt_first_row_is_not_skipped_as_a_title(folder):
    (folder / "own.txt").write_text("Drive 5, 2 laps\nn/a 0 0 0 0 1 0 0 0 0 1 0\n1 0 0 0 0 1 0 0 0 0 1 0\n")
    with pytest.raises(UserError, match="line 2: 'n/a'"):
        read_trajectory(folder / "own.txt")
