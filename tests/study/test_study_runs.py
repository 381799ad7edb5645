"""One run of a study, as a worker carries it out."""

from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from safetensors.torch import load_file

from egodepth.data.inputs import Selection, open_inputs
from egodepth.population.study.exam import Course, Exam
from egodepth.population.study.folder import StudyRun
from egodepth.population.study.work import Brief, carry_out
from egodepth.training import best
from egodepth.training.resolve import Situation, resolve

pytestmark = pytest.mark.slow


def test_the_last_step_is_scored_as_the_commands_would(cli, drive, kitti, tmp_path, monkeypatch):
    scanned, sequence = open_inputs([kitti / "test.txt"]), kitti / "sequences/09"
    exam = Exam(scanned, [], Course.of(open_inputs([sequence])), 20)
    share = SimpleNamespace(take=lambda: torch.device("cpu"))
    brief = Brief(open_inputs([drive], Selection(fov=80)), scanned, exam, share, Path.cwd())
    networks = {"depth": "lite", "pretrained": False}
    wishes = {"preset": "geonet", "networks": networks, "size": "96x32", "batch": 2, "steps": 4}
    recipe, plain, tempted = (
        resolve(wishes, Situation(20, (320, 96))),
        StudyRun(tmp_path / "a"),
        StudyRun(tmp_path / "b"),
    )
    carry_out(brief, recipe, plain, "key", {"clean": "clean", "corruptions": "corruptions", "pose": "pose"})
    scores = plain.finished().scores

    damaged = cli("eval", "depth", plain.folder, kitti / "test.txt", "--weather", "corruptions", "--json").json
    assert scores["corruptions"] == pytest.approx({name: damaged[name] for name in scores["corruptions"]}, rel=1e-2)
    assert cli("track", plain.folder, sequence, "-o", tmp_path / "09.txt").status == 0
    tracked = cli("eval", "pose", tmp_path / "09.txt", sequence, "--json").json
    assert scores["pose"] == pytest.approx({name: tracked[name] for name in scores["pose"]}, rel=1e-3)

    monkeypatch.setattr(best, "STEPS_APART", 2)
    monkeypatch.setattr(best.Standings, "best", lambda self, marks=None: self.marks[0] if self.marks else None)
    carry_out(brief, recipe, tempted, "key", {"clean": "clean"})
    one, other = load_file(plain.model), load_file(tempted.model)
    assert all(torch.equal(one[name], other[name]) for name in one)
    assert tempted.finished().scores["clean"] == scores["clean"]
