"""Everything that is settled or refused before Ray starts."""

import json
import shutil
import tomllib
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from egodepth.data.inputs import Selection, open_inputs
from egodepth.data.street import Street
from egodepth.errors import UserError
from egodepth.population.study.definition import BUILT_IN, read_study
from egodepth.population.study.folder import StudyFolder
from egodepth.population.study.overlap import check_apart
from egodepth.population.study.plan import Choices, Inputs, plan_study
from egodepth.population.study.tally import steps_for
from egodepth.report.study_results import Pace
from egodepth.training.start import stage_at
from egodepth.workflows import study as workflow

TWO = '[[rows]]\nname = "a"\n[[rows]]\nname = "b"\n'


@pytest.fixture(autouse=True)
def no_ray(monkeypatch):
    monkeypatch.setattr(workflow, "cluster", lambda _: pytest.fail("Ray was started."))
    monkeypatch.setattr(workflow, "check_cluster", lambda *_: None)


@pytest.fixture(scope="module")
def planned(drive):
    inputs = Inputs(open_inputs([drive], Selection(fov=80)))

    def plan(name, wishes=None, **choices):
        folder = StudyFolder(drive.parent / "study")
        return plan_study(read_study(str(name))[1], wishes or {}, Choices(**choices), inputs, folder, None)

    return plan


@pytest.mark.parametrize("name", BUILT_IN)
def test_built_in_rows_are_distinct_and_left_to_their_own_loss(planned, name):
    jobs = planned(name, {"steps": 600}, seeds=2).jobs
    runs = {
        (job.seed, job.row.search, job.row.last_policy, job.row.schedule_from(job.recipe.schedule, job.seed, job.draw),
         job.recipe.losses, job.recipe.networks)
        for job in jobs
    }  # fmt: skip
    assert len(runs) == len({job.run.folder for job in jobs}) == len(jobs) == 2 * sum(job.seed == 0 for job in jobs)
    assert {(job.recipe.steps, job.recipe.batch) for job in jobs} in ({(600, 4)}, {(600, 8)})
    assert all(job.recipe.losses.warps and stage_at(job.recipe.start, 300, 0.5).guidance == 0 for job in jobs)
    assert all(job.recipe.start is None for job in planned(name, {"faithful": True}, seeds=1).jobs)


def test_the_command_lies_between_the_study_and_its_rows(planned, capsys):
    jobs = planned("thesis", {"preset": "lite", "batch": 2}, seeds=1).jobs
    assert [(job.recipe.preset, job.recipe.batch) for job in jobs] == [("monodepth2", 2), *[("lite", 2)] * 5]
    assert "keep their own preset: Monodepth2 from scratch" in capsys.readouterr().err
    assert not planned("op-sets").searches.wishes
    searches = planned("op-sets", {"search": {"minutes": 5, "population": 4}}, new_searches=True).searches
    drafts = [searches.plan(name, draft=True) for name in searches.wishes]
    assert [(len(each.space.ops), each.recipe.minutes, each.settings.population) for each in drafts] == [
        (count, 5, 4) for count in (10, 15, 14, 19)
    ]


def test_minutes_become_the_most_steps_that_fit():
    slow, quick = Pace(step=2, scoring=10), Pace(step=1, scoring=10)
    assert steps_for(330, [slow, quick, quick], 1) == 75
    assert steps_for(330, [slow, quick, quick], 2) == 155


@pytest.mark.parametrize(
    ("text", "more", "message"),
    [
        ("score = ['clean']\n" + TWO, [], "Unknown setting 'score'. Did you mean 'scores'?"),
        (TWO + "shedule = 'none'", [], "'rows.2.shedule'. Did you mean 'rows.schedule'?"),
        (TWO + "recipe.losses.sim = 0", [], "In the row 'b': Unknown setting 'losses.sim'"),
        (TWO.replace('"b"', '" A"'), [], "Two rows are named 'a'"),
        (TWO + "recipe.steps = 5", [], "all rows have the same steps"),
        (TWO + "schedule = 'trivail'", [], "Did you mean 'trivial'?"),
        (TWO + "draws = 4", [], 'draws needs schedule = "random"'),
        (TWO + "search = 'x'", [], "names a search, and there is none"),
        (TWO + "search = 'x'\n[searches.x]\npopulatoin = 3", [], "In the search 'x'"),
        (TWO + "search = 'x'\n[searches.x]\nops = 'top:x'", [], "not before it"),
        ("start.shar = 0.1\n" + TWO, [], "Did you mean 'start.share'?"),
        ('[[rows]]\nname = "a"', [], "at least two"),
        ("format_version = 2\n" + TWO, [], "Upgrade egodepth"),
        (TWO, ["--row", "c"], "Unknown row 'c'"),
        (TWO, ["--seeds", 0], "--seeds can't be 0"),
        (TWO, ["--new-searches"], "Leave out --new-searches"),
        (TWO, ["--set", "search.minutes=5"], "would set nothing"),
        (TWO, ["--set", "prepare=5"], "prepare can't be 5"),
        (TWO, ["--reuse", "nowhere"], "no study and no finished search"),
        (TWO.replace('"\n', '"\nschedule = "none"\n'), ["--schedule", "robust"], "sets its own schedule"),
    ],
)
def test_a_bad_study_is_one_message_and_leaves_nothing(cli, drive, tmp_path, text, more, message):
    (tmp_path / "own.toml").write_text(text)
    outcome = cli("study", tmp_path / "own.toml", drive, "--fov", 80, "-o", tmp_path / "out", *more)
    assert outcome.status == 2 and message in outcome.err and outcome.err.count("\n") == 1
    assert not (tmp_path / "out").exists()


def test_pose_needs_true_poses_and_a_pose_network(cli, drive, kitti, tmp_path):
    command = ["study", "augmentations", drive, "--fov", 80, "-o", tmp_path / "out", "--pose-test"]
    assert "needs true poses" in cli(*command, drive).err
    assert "No row has a pose network" in cli(*command, kitti / "sequences/09", "--preset", "lite").err


def test_training_frames_are_not_tested_on_in_any_guise(cli, drive, kitti, tmp_path):
    (tmp_path / "jpeg").mkdir()
    Image.open(drive / "000007.png").resize((480, 144)).save(tmp_path / "jpeg/other name.jpg", quality=75)
    video = Street((320, 96), frames=2, step=1.0).write_video(tmp_path / "start.mp4")
    for test, frame in ((drive, 0), (tmp_path / "jpeg", 7), (video, 0)):
        outcome = cli("study", "op-sets", drive, "--fov", 80, "--test", test, "-o", tmp_path / "out")
        assert outcome.status == 2 and f"is also trained on: frame {frame} of {drive}" in outcome.err
    command = ["study", "thesis", drive, "--fov", 80, "-o", tmp_path / "out", "--test", kitti / "test.txt"]
    assert "the search picks its schedule" in cli(*command, "--val", kitti / "test.txt").err


def test_the_other_camera_counts_but_neighbours_and_blank_frames_do_not(drive, kitti, tmp_path):
    day = shutil.copytree(kitti / "day", tmp_path / "day")
    calibration = day / "calib_cam_to_cam.txt"
    calibration.write_text(calibration.read_text() + calibration.read_text().replace("_02", "_03"))
    left, right = day / "drive_sync/image_02/data", day / "drive_sync/image_03/data"
    right.mkdir(parents=True), shutil.copy(drive / "000003.png", right / "0000000006.png")
    with pytest.raises(UserError, match="Frame 6 of"):
        check_apart(open_inputs([left]), open_inputs([right]), "trained on")
    for name, frame in (("one", "000003.png"), ("other", "000004.png")):
        (tmp_path / name).mkdir(), shutil.copy(drive / frame, tmp_path / name)
        Image.fromarray(np.zeros((96, 320, 3), np.uint8)).save(tmp_path / name / "black.png")
    check_apart(open_inputs([tmp_path / "one"]), open_inputs([tmp_path / "other"]), "trained on")


def test_names_stay_in_the_folder():
    folders = [StudyFolder(Path("/out")).run(name, 0, 0).folder for name in ("..", "../..", "/etc", "a b", "a-b", "雨")]
    assert {folder.resolve().parents[1] for folder in folders} == {Path("/out/runs").resolve()}
    assert len(set(folders)) == len(folders)


def places(tree):
    for key, value in tree.items() if isinstance(tree, dict) else enumerate(tree):
        yield tree, key
        if isinstance(value, dict | list):
            yield from places(value)


WORDS = st.sampled_from(["random", "top:learned", "learned", "prepare", "mask", "search", "seed", "start", "ops", ""])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-2, 10**6) | st.floats() | WORDS | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(WORDS, inner, max_size=2),
    max_leaves=3,
)


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(st.sampled_from(["thesis", "search-spaces", "loss-targets"]), st.data())
def test_an_altered_study_is_planned_or_refused(planned, drive, name, data):
    tree = tomllib.loads(BUILT_IN[name].read_text())
    for row in tree["rows"]:
        row["paper"] = {"clean": [0.1]}
    holder, key = data.draw(st.sampled_from(list(places(tree))))
    holder[data.draw(st.just(key) | WORDS) if isinstance(holder, dict) else key] = data.draw(VALUES)
    (file := drive.parent / "altered.json").write_text(json.dumps(tree))
    try:
        jobs = planned(file, seeds=1).jobs
    except UserError as error:
        assert "\n" not in str(error)
    else:
        assert len({job.run.folder for job in jobs}) == len(jobs) >= 2
