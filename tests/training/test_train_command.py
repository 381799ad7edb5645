import json
import os
import shutil
import subprocess
import sys
import time

import numpy as np
import pytest
import torch
from PIL import Image

import egodepth
from egodepth.data.street import Street
from egodepth.training.resolve import PRESETS
from egodepth.training.run import Run


def test_a_run_folder_and_its_result(cli, quick, tmp_path, log_of):
    run = tmp_path / "run"
    result = cli(*quick(run, "--steps", 12, "--json")).json
    assert (result["steps"], result["samples"], result["units"]) == (12, 24, "relative")
    assert result["samples_per_second"] > 0
    (camera,) = result["cameras"]
    assert (camera["width"], camera["fx"]) == (320, pytest.approx(160 / np.tan(np.radians(40))))
    assert json.loads((run / "recipe.json").read_text())["size"] == [96, 32]
    assert [entry["step"] for entry in log_of(run)] == [10, 12]
    assert 0 < log_of(run)[0]["data_seconds"] < log_of(run)[0]["seconds"]
    assert len(list(run.glob("previews/*.jpg"))) == 1
    assert egodepth.load(run).depth(np.zeros((45, 67, 3), np.uint8)).shape == (45, 67)


@pytest.mark.parametrize("preset", sorted(PRESETS.keys() - {"default", "lite"}))
@pytest.mark.parametrize("form", [["--faithful"], ["--set", "networks.frames=5"]])
def test_each_papers_preset_steps(cli, quick, tmp_path, log_of, preset, form):
    assert cli(*quick(tmp_path, "--preset", preset, "--steps", 2, "--size", "128x64", *form)).status == 0
    (entry,) = log_of(tmp_path)
    assert entry["finite"] == 1 and entry["photometric"] > 0
    assert ("pose_hint" in entry) == (form != ["--faithful"])
    shutil.rmtree(tmp_path)  # The larger networks' checkpoints would fill a small disk.


def test_python_api_epochs_and_config(drive, tmp_path, log_of):
    (tmp_path / "mine.toml").write_text('preset = "lite"\nminutes = 9\nbatch = 7\n[networks]\npretrained = false\n')
    random_state = torch.get_rng_state()
    outcome = egodepth.train([drive], tmp_path / "run", config=tmp_path / "mine.toml", epochs=1, size="96x32", fov=80)
    assert outcome.samples == 7 * outcome.steps
    assert 1 <= log_of(tmp_path / "run")[-1]["epoch"] < 1.4
    assert torch.equal(torch.get_rng_state(), random_state)


def test_minutes_count_from_the_commands_start(drive, tmp_path, log_of):
    settings = {"networks.pretrained": False, "report": False}
    began = time.monotonic() - 12
    egodepth.train(drive, tmp_path, preset="lite", minutes=0.25, size="96x32", fov=80, settings=settings, started=began)
    assert log_of(tmp_path)[-1]["fraction"] == 1
    assert log_of(tmp_path)[-1]["seconds"] < 10


def test_a_run_is_replaced_only_on_request_and_only_its_own_files(cli, quick, tmp_path):
    assert cli(*quick(tmp_path, "--steps", 2)).status == 0
    (tmp_path / "checkpoints" / "notes.txt").write_text("mine")
    model = (tmp_path / "model.safetensors").read_bytes()
    for more, message in [
        (["--steps", 2], "already holds a run"),
        (["--steps", 3, "--resume"], "another steps"),
        (["--steps", 2, "--resume", "--every", 2], "other footage"),
        (["--steps", 2, "--overwrite", "--schedule", "nonsense"], "nonsense"),
        (["--steps", 2, "--overwrite", "--teacher", tmp_path / "nobody"], "no model"),
    ]:
        outcome = cli(*quick(tmp_path, *more))
        assert outcome.status == 2 and message in outcome.err
        assert (tmp_path / "model.safetensors").read_bytes() == model
    assert cli(*quick(tmp_path, "--steps", 1, "--overwrite")).status == 0
    assert {path.name for path in (tmp_path / "checkpoints").iterdir()} == {"notes.txt", "step-000000001.safetensors"}


def test_two_commands_cannot_write_one_run(cli, quick, tmp_path):
    with Run(tmp_path).claimed():
        outcome = cli(*quick(tmp_path, "--steps", 1))
    assert outcome.status == 2 and "Another command" in outcome.err


def test_footage_that_never_moves_is_refused_and_leaves_no_run(cli, tmp_path):
    (tmp_path / "parked").mkdir()
    for index in range(12):
        Image.fromarray(Street(frames=1).render(0)[0]).save(tmp_path / "parked" / f"{index}.png")
    small = ["--preset", "lite", "--set", "networks.pretrained=false"]
    outcome = cli("train", tmp_path / "parked", "-o", tmp_path / "run", "--steps", 1, *small)
    assert outcome.status == 2 and "mov" in outcome.err
    assert not (tmp_path / "run").exists()


def test_missing_weights_stop_the_run(cli, drive, tmp_path):
    outcome = cli("train", drive, "-o", tmp_path / "run", "--set", f"networks.weights={tmp_path / 'none.safetensors'}")
    assert outcome.status == 2 and "networks.weights" in outcome.err


def test_help_loads_no_heavy_library():
    code = "import sys, egodepth.cli; print({'torch', 'numpy', 'cv2', 'av', 'pydantic'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_init_starts_from_the_models_weights_and_preset(cli, quick, drive, tmp_path):
    first, second = tmp_path / "first", tmp_path / "second"
    assert cli(*quick(first, "--steps", 2)).status == 0
    unchanged = {"optimiser.rate": 1e-30, "report": False}
    egodepth.train(drive, second, init=first, steps=1, size="96x32", fov=80, seed=1, settings=unchanged)
    assert json.loads((second / "recipe.json").read_text())["preset"] == "lite"
    before, after = (egodepth.load(run).networks.named_parameters() for run in (first, second))
    torch.testing.assert_close(dict(before), dict(after))
    outcome = cli("train", drive, "-o", tmp_path / "third", "--init", first, "--preset", "laps")
    assert outcome.status == 2 and "of the preset lite" in outcome.err


def test_compiling_without_a_compiler_goes_on(quick, tmp_path):
    command = [
        sys.executable,
        "-m",
        "egodepth",
        *quick(tmp_path, "--steps", 2, "--device", "cpu", "--set", "compile=true"),
    ]
    ended = subprocess.run(
        command, env={**os.environ, "CXX": str(tmp_path / "no-compiler")}, capture_output=True, text=True
    )
    assert ended.returncode == 0 and "uncompiled" in ended.stderr
