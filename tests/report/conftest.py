import json
import shutil

import pytest

import egodepth
from egodepth.data.street import Street

HOSTILE = '<img src=x onerror=alert(1)> & "{{ 7*7 }}" \'<script>' + "w" * 70


@pytest.fixture(scope="session")
def hostile():
    """A file name that looks like markup and like a template, and is too long for a phone's line."""
    return HOSTILE


@pytest.fixture(scope="session")
def street():
    return Street((320, 96), frames=24, step=1.0, turn=20)


@pytest.fixture(scope="session")
def runs(tmp_path_factory, street):
    """A run that has learned and one that has not. Their footage is gone."""
    folder = tmp_path_factory.mktemp("runs")
    street.write_frames(folder / "drive")
    for frame in sorted((folder / "drive").iterdir()):
        frame.rename(frame.with_name(HOSTILE + frame.name))
    small = {"fov": 80, "preset": "lite", "size": "96x32", "batch": 4}
    settings = {"networks.pretrained": False, "report": False, "precision": "float32"}
    learned, untaught = folder / "learned", folder / HOSTILE
    egodepth.train(folder / "drive", learned, steps=60, schedule="none", settings=settings, **small)
    egodepth.train(folder / "drive", untaught, steps=1, schedule="thesis", settings=settings, **small)
    shutil.rmtree(folder / "drive")
    return learned, untaught


@pytest.fixture
def run(runs, tmp_path):
    """A copy of the run that has learned, to damage."""
    return shutil.copytree(runs[0], tmp_path / "run", ignore=shutil.ignore_patterns("checkpoints", "report.html"))


@pytest.fixture
def write_log():
    return lambda run, entries: (run / "log.jsonl").write_text("".join(json.dumps(each) + "\n" for each in entries))
