"""Whole studies, tiny. All but those that are stopped share a Ray."""

import csv
import json
import signal
import subprocess
import sys
import time
from contextlib import nullcontext, suppress

import psutil
import pytest
import torch
from safetensors.torch import load_file

from egodepth.population.cluster import cluster
from egodepth.population.study.definition import BUILT_IN
from egodepth.workflows import study as workflow

pytestmark = pytest.mark.slow

OWN = """
scores = ["clean", "single"]
[recipe]
preset = "lite"
size = "96x32"
batch = 2
networks.pretrained = false
checkpoint_seconds = 1
[[rows]]
name = "plain"
schedule = "none"
[[rows]]
name = "=../../<b>colour"
schedule = "report-color"
"""
SINKING = """
[[rows]]
name = "sinks"
recipe = { optimiser = { rate = 1e30, warmup = 0 }, health.patience = 5 }
"""


def settings(**values):
    return [word for name, value in values.items() for word in ("--set", f"{name.replace('__', '.')}={value}")]


@pytest.fixture(scope="module")
def ray_is_up():
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    with cluster(), pytest.MonkeyPatch.context() as patch:
        torch.set_num_threads(threads)
        patch.setattr(workflow, "check_cluster", lambda *_: None)
        patch.setattr(workflow, "cluster", lambda _: nullcontext())
        yield


def stop_at(checkpoint, stop, arguments, folder, log):
    """Returns the command's status, and the processes that it had started."""
    command = [sys.executable, "-m", "egodepth", *map(str, arguments)]
    with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=output) as process:
        while list(folder.glob(checkpoint)) == []:
            assert process.poll() is None, log.read_text()
            time.sleep(0.05)
        family = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(stop)
    return process.returncode, family


def kill_in_the_second_run(arguments, folder, log):
    for each in stop_at("runs/b-colour*/*/checkpoints/step*", signal.SIGKILL, arguments, folder, log)[1]:
        with suppress(psutil.NoSuchProcess):
            if "Agent" in " ".join(each.cmdline()[:1]):  # Ray's two idle agents would linger for a minute.
                each.kill()


def test_sigterm_stops_a_study_cleanly(drive, kitti, tmp_path):
    (file := tmp_path / "own.toml").write_text(OWN)
    folder, log = tmp_path / "out", tmp_path / "log"
    command = ["study", file, drive, "--fov", 80, "--test", kitti / "test.txt", "--steps", 10_000, "-o", folder]
    status, family = stop_at("runs/*/*/checkpoints/step*", signal.SIGTERM, command, folder, log)
    said = log.read_text()
    assert status == 143 and "Stopped. --resume" in said and "SIGTERM" not in said and "Traceback" not in said, said
    assert family and psutil.wait_procs(family, 5)[1] == []


def test_a_killed_study_resumes_grows_and_is_reused(ray_is_up, cli, drive, kitti, tmp_path, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    (file := tmp_path / "own.toml").write_text(OWN)
    common = ["study", file, drive, "--fov", 80, "--test", kitti / "test.txt"]
    killed, alone, budget = tmp_path / "killed", tmp_path / "alone", ["--steps", 20, "--seeds", 1]
    kill_in_the_second_run([*common, *budget, "-o", killed], killed, tmp_path / "log")
    assert "will take about" in (tmp_path / "log").read_text() and "Unfinished" in (killed / "results.md").read_text()
    finished = next(killed.glob("runs/plain*/*/model.safetensors"))
    written = finished.stat().st_mtime_ns

    resumed = cli(*common, "-o", killed, "--resume", "--json").json
    assert resumed["table"] == cli(*common, *budget, "-o", alone, "--json").json["table"]
    assert finished.stat().st_mtime_ns == written
    for trial in resumed["trials"]:
        one, other = (load_file(each / trial["folder"] / "model.safetensors") for each in (killed, alone))
        assert all(torch.equal(one[name], other[name]) for name in one)
    for test, more in {"clean": [], "single": ["--weather", "single"]}.items():
        evaluated = cli("eval", "depth", finished, kitti / "test.txt", *more, "--json").json
        assert resumed["trials"][0]["scores"][test]["abs_rel"] == pytest.approx(evaluated["abs_rel"], rel=1e-2)
    assert not list(killed.glob("runs/*/*/checkpoints/*"))

    assert "already holds" in cli(*common, *budget, "-o", killed).err
    assert "The budget is not as it was" in cli(*common, "-o", killed, "--resume", "--steps", 21).err
    assert "The row 'plain' is not as it was" in cli(*common, "-o", killed, "--resume", "--batch", 4).err

    file.write_text(OWN + SINKING)
    grown = cli(*common, "--steps", 20, "--seeds", 1, "-o", tmp_path / "grown", "--reuse", alone)
    assert grown.err.count("is taken from") == 2 and "1 run of 20 steps" in grown.err
    assert "collapsed in 1 of 1" in grown.out and "not finite" in grown.out
    more = cli(*common, "-o", tmp_path / "grown", "--resume", "--seeds", 2, "--row", "plain", "--json").json
    assert [(t["row"], t["seed"]) for t in more["trials"]][2:] == [("sinks", 0), ("plain", 1)]
    assert more["trials"][:2] == resumed["trials"] and more["trials"][3]["scores"] != more["trials"][0]["scores"]
    assert {path.name for path in tmp_path.iterdir()} == {"own.toml", "log", "killed", "alone", "grown"}


def test_minutes_become_equal_steps_and_overwrite_spares_other_files(ray_is_up, cli, drive, tmp_path):
    (file := tmp_path / "own.toml").write_text(OWN)
    (notes := tmp_path / "out/runs/notes.txt").parent.mkdir(parents=True), notes.write_text("mine")
    (old := tmp_path / "out/runs/old-0123abcd/seed-0").mkdir(parents=True), (old / "result.json").write_text("{}")
    command = ["study", file, drive, "--fov", 80, "-o", tmp_path / "out", "--seeds", 1, "--overwrite", "--json"]
    command += settings(validation__gap=1, validation__share=0.2)
    assert "too few" in cli(*command, "--minutes", 0.01).err and old.exists()
    results = cli(*command, "--minutes", 0.25, "--row", "plain").json
    recipe = json.loads((tmp_path / "out" / results["trials"][0]["folder"] / "recipe.json").read_text())
    assert (recipe["steps"], recipe["minutes"], results["reference"]) == (results["steps"], None, "geometry")
    assert notes.exists() and not old.parent.exists()


def test_the_built_in_studies_run(ray_is_up, cli, drive, kitti, tmp_path):
    small = settings(networks__depth="lite", networks__pose="poseexp", networks__pretrained="false", report="false")
    search = settings(
        search__population=2, search__rounds=3, search__steps=3, search__size="96x32", search__batch=2,
        search__networks__pretrained="false", search__validation__gap=1, search__validation__share=0.2,
        search__report="false",
    )  # fmt: skip
    pose, earlier = ["--pose-test", kitti / "sequences/09"], ["--reuse", tmp_path / "schedules"]
    own = {
        "schedules": [*search, "--row", "learned schedule", "--row", "last policy"],
        "thesis": [*earlier],
        "search-spaces": [*search, "--row", "full", "--row", "top ten ops"],
        "op-sets": ["--row", "10AugW"],
        "losses": pose,
        "augmentations": [*pose, "--reuse", tmp_path / "losses", "--row", "none", "--row", "all"],
        "report-all": ["--row", "19: geonet, colour, flips and noise"],
        "loss-targets": [],
    }
    assert own.keys() == BUILT_IN.keys()
    results, notices = {}, {}
    for name, more in own.items():
        outcome = cli(
            "study", name, drive, "--fov", 80, "--test", kitti / "test.txt", "-o", tmp_path / name, "--json",
            "--seeds", 1, "--steps", 2, "--size", "96x32", "--batch", 2, *small, *more,
        )  # fmt: skip
        results[name], notices[name] = outcome.json, outcome.err
        rows = list(csv.DictReader((tmp_path / name / "runs.csv").read_text().splitlines()))
        assert len(rows) == (more.count("--row") or sum(row["draws"] for row in outcome.json["rows"]))
        assert all(float(row[f"{test}_abs_rel"]) > 0 for row in rows for test in {*outcome.json["tests"]} - {"pose"})

    def schedules(name):
        folders = (tmp_path / name / trial["folder"] for trial in results[name]["trials"])
        return [json.loads((folder / "schedule.json").read_text())["segments"] for folder in folders]

    learned, last = schedules("schedules")
    assert len(last) == 1 and last[0]["policy"] == learned[-1]["policy"]
    assert schedules("thesis")[-1] == learned and len({str(each) for each in schedules("thesis")[1:5]}) == 4
    assert len({slot["op"] for slot in schedules("search-spaces")[1][0]["policy"]["shuffled"]}) <= 10
    assert "The run of 'none' with seed 0 is taken from" in notices["augmentations"]
    assert len({trial["scores"]["pose"]["snippet_ate_mean"] for trial in results["losses"]["trials"]}) == 4
    assert len({trial["scores"]["clean"]["abs_rel"] for trial in results["loss-targets"]["trials"]}) == 2
