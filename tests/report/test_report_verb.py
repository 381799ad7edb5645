import json
import os
import re
import shutil
from html import unescape

import numpy as np
import pytest
import torch
from PIL import Image

import egodepth
from egodepth.data.street import UNIT
from egodepth.training.exhibits import read_exhibits


def text_of(page):
    return " ".join(unescape(re.sub(r"<style>.*?</style>|<[^>]*>", " ", page.read_text(), flags=re.S)).split())


@pytest.fixture
def verdict(cli, run):
    def of_run():
        result = cli("report", run, "--overwrite", "--json").json
        return result["runs"][0]["status"], text_of(run / "report.html")

    return of_run


@pytest.fixture
def kitti(tmp_path, street):
    """A split list of four frames of the street, with scans made from its true depth."""
    day = tmp_path / "2011_09_26"
    drive = day / "2011_09_26_drive_0001_sync"
    images, scans = drive / "image_02/data", drive / "velodyne_points/data"
    images.mkdir(parents=True), scans.mkdir(parents=True)
    camera, eye = street.calibration, "1 0 0 0 1 0 0 0 1"
    projection = f"{camera.fx} 0 {camera.cx} 0 0 {camera.fy} {camera.cy} 0 0 0 1 0"
    (day / "calib_cam_to_cam.txt").write_text(f"S_rect_02: 320 96\nR_rect_00: {eye}\nP_rect_02: {projection}\n")
    (day / "calib_velo_to_cam.txt").write_text("R: 0 -1 0 0 0 -1 1 0 0\nT: 0 0 0\n")
    for number in range(4):
        rgb, depth = street.render(5 * number)
        Image.fromarray(rgb).save(images / f"{number:010d}.png")
        v, u = np.nonzero(depth < 80)
        z = depth[v, u]
        points = np.c_[z, (camera.cx - u) * z / camera.fx, (camera.cy - v) * z / camera.fy, 0 * z]
        points.astype(np.float32).tofile(scans / f"{number:010d}.bin")
    (tmp_path / "test.txt").write_text("".join(f"{day.name}/{drive.name} {number} l\n" for number in range(4)))
    return tmp_path / "test.txt"


def test_a_run_that_learned_is_said_to_have_worked_with_its_footage_gone(verdict):
    status, text = verdict()
    assert status == "worked"
    model, constant = map(float, re.search(r"model is ([\d.]+)% off .*? would be ([\d.]+)% off", text).groups())
    assert model < constant / 2
    headings = ["Training worked", "What this does not show", "From the log", "In bad weather", "Best and worst frames"]
    headings += ["Camera and mask", "The path from above", "Augmentation schedule", "The main settings"]
    places = [text.index(heading) for heading in headings]
    assert places == sorted(places)


def test_lidar_ranks_runs_by_the_figure_that_eval_gives(cli, runs, kitti, tmp_path):
    learned, untaught = runs
    result = cli("report", untaught, learned, "--on", kitti, "-o", tmp_path / "both.html", "--json").json
    assert result["ranking"] == [learned.name, untaught.name]
    assert [each["status"] for each in result["runs"]] == ["failed", "worked"]
    assert result["runs"][1]["abs_rel"] == pytest.approx(
        cli("eval", "depth", learned, kitti, "--json").json["abs_rel"], abs=2e-3
    )
    text = text_of(tmp_path / "both.html")
    assert "Ranking by LiDAR" in text
    gaps = [float(gap) for gap in re.findall(r"([\d.]+) apart", text)]
    assert len(gaps) == 3 and gaps == sorted(gaps, reverse=True)


def test_best_frames_have_less_error_than_the_worst(verdict):
    text = verdict()[1].split("Best and worst frames")[1]
    errors = [float(error) for error in re.findall(r"([\d.]+)% off", text)]
    assert errors[:3] + errors[:2:-1] == sorted(errors) and errors[0] < errors[3]


def test_an_interrupted_run_is_unfinished_even_with_a_torn_log(run, verdict):
    lines = (run / "log.jsonl").read_text().splitlines()
    (run / "log.jsonl").write_text("\ufeff" + "\r\n\r\n".join([*lines[:3], lines[3][:30]]))
    status, text = verdict()
    assert status == "unfinished" and "50% of the budget" in text and "--resume" in text
    for name in ("log.jsonl", "model.safetensors", "exhibits.safetensors"):
        (run / name).unlink()
    assert "no model file" in verdict()[1]


def test_a_run_that_the_health_check_stopped_gets_its_diagnosis(run, verdict, write_log):
    (run / "model.safetensors").unlink()
    write_log(run, [{"step": 10 * n, "fraction": n / 100, "loss": 1, "depth_spread": 0.001} for n in range(1, 16)])
    status, text = verdict()
    assert status == "failed" and "for 150 steps, depth was collapsed" in text and "No model was saved" in text


def test_a_sick_ending_is_not_a_success(run, verdict, write_log):
    write_log(run, [{"step": 10, "fraction": 1, "parallax": 0.001}])
    status, text = verdict()
    assert status == "failed" and "predicted no motion" in text


def test_a_model_that_gives_no_numbers_is_broken(run, verdict):
    model = egodepth.load(run)
    for weight in model.networks.depth.parameters():
        weight.data.fill_(torch.nan)
    model.save(run / "model.safetensors")
    status, text = verdict()
    assert status == "failed" and "The model is broken" in text


def test_with_nothing_to_measure_against_success_is_not_claimed(run, verdict):
    (run / "exhibits.safetensors").unlink()
    status, text = verdict()
    assert status == "unmeasured" and "--on" in text


def test_a_model_on_its_own_is_shown_on_a_video(cli, run, street, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    street.write_video(tmp_path / "drive.mp4")
    shutil.copy(run / "model.safetensors", "imported.safetensors")
    assert cli("report", "imported.safetensors", "--on", "drive.mp4", "--fov", 80).status == 0
    text = text_of(tmp_path / "report.html")
    assert "not trained here" in text and "16 of the 24 frames in “drive.mp4”" in text and "% off" not in text


def test_a_folder_stands_for_its_runs_and_equal_names_are_told_apart(cli, run, tmp_path):
    for name in "ab":
        shutil.copytree(run, tmp_path / name / "run", ignore=shutil.ignore_patterns("model.safetensors"))
    result = cli("report", tmp_path / "a", tmp_path / "b", tmp_path / "a/run", "-o", tmp_path / "r.html", "--json").json
    assert [each["name"] for each in result["runs"]] == ["a/run", "b/run"]


def test_nothing_is_replaced_unasked(cli, run):
    (run / "model.safetensors").unlink()
    page = run / "report.html"
    page.write_text("mine")
    assert cli("report", run, "--json").json["written"] is False
    assert "--overwrite" in cli("report", run, "-o", page).err
    os.utime(page, (0, 0))
    assert "--overwrite" in cli("report", run).err
    assert page.read_text() == "mine"
    refused = cli("report", run, "-o", run / "log.jsonl", "--overwrite")
    assert refused.status == 2 and "is an input" in refused.err


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("log.jsonl", '{"step": 1}\n[1]\n', "line 2"),
        ("exhibits.safetensors", "junk", "damaged"),
        ("recipe.json", json.dumps({"preset": "lite"}), "not a run's recipe"),
        ("model.safetensors", "junk", "damaged"),
    ],
)
def test_a_damaged_file_is_named(cli, run, file, content, message):
    (run / file).write_text(content)
    outcome = cli("report", run)
    assert outcome.status == 2 and file in outcome.err and message in outcome.err
    assert not (run / "report.html").exists()


def test_mistaken_arguments(cli, run, tmp_path):
    (tmp_path / "empty").mkdir()
    for arguments, message in [
        ([tmp_path / "nowhere"], "no run at"),
        ([tmp_path / "empty"], "holds no run"),
        ([run, "--on", tmp_path / "gone.mp4"], "no file or folder"),
        ([run, "--fov", 80], "apply to --on"),
    ]:
        outcome = cli("report", *arguments)
        assert outcome.status == 2 and message in outcome.err


def test_the_kept_path_and_hints_are_the_streets(run, street):
    exhibits = read_exhibits(run / "exhibits.safetensors")
    numbers = [int(re.search(r"\d+$", frame.name)[0]) for frame in exhibits.frames]
    assert len(set(numbers)) == 10 and numbers[0] < 5 and numbers[-1] > 18
    for frame, number in zip(exhibits.frames, numbers, strict=True):
        rgb = np.array(Image.fromarray(street.render(number)[0]).resize((96, 32), Image.Resampling.BOX))
        assert np.abs(frame.rgb.astype(int) - rgb).mean() < 4 and (frame.hint > 0).mean() > 0.3

    (route,) = exhibits.routes
    first = int(re.search(r"\d+$", route.name)[0])
    poses = street.world_from_camera
    true = (np.linalg.inv(poses[first]) @ poses[first : first + len(route.positions)])[:, :3, 3]
    assert len(true) > 18
    assert np.abs(route.positions * UNIT - true).max() < 0.05 * np.linalg.norm(true[-1])


def test_success_is_qualified_where_lidar_disagrees(cli, run, kitti, tmp_path):
    for scan in tmp_path.rglob("*.bin"):
        points = np.fromfile(scan, np.float32).reshape(-1, 4)
        (points * (100 / points[:, :1] ** 2)).tofile(scan)  # Near becomes far, along each ray.
    (result,) = cli("report", run, "--on", kitti, "-o", tmp_path / "page.html", "--json").json["runs"]
    assert result["status"] == "weak" and "its own footage" in result["verdict"]


def test_training_ends_with_a_report_that_shows_the_mask(cli, street, tmp_path):
    street.write_frames(tmp_path / "drive")
    usable = np.full((96, 320), 255, np.uint8)
    usable[72:] = 0
    Image.fromarray(usable).save(tmp_path / "mask.png")
    small = ["--preset", "geonet", "--faithful", "--size", "96x32", "--batch", 1, "--steps", 1, "--fov", 80]
    assert cli("train", tmp_path / "drive", "-o", tmp_path / "run", "--mask", tmp_path / "mask.png", *small).status == 0
    text = text_of(tmp_path / "run/report.html")
    assert float(re.search(r"Masked ([\d.]+)%", text)[1]) == pytest.approx(25, abs=4)
    assert "Field of view 80°" in text and "In bad weather" in text
    assert "Training worked" not in text and "The path from above" not in text


def test_the_path_is_in_metres_if_the_model_is(run, verdict):
    assert "relative units , from frame" in verdict()[1]
    model = egodepth.load(run)
    metric = model.card.model_copy(update={"units": "metres", "scale": UNIT})
    egodepth.Model(model.networks, metric).save(run / "model.safetensors")
    steps = len(read_exhibits(run / "exhibits.safetensors").routes[0].positions) - 1  # Of a metre each.
    assert float(re.search(r"([\d.]+) m , from frame", verdict()[1])[1]) == pytest.approx(steps, rel=0.1)
