"""What an earlier release stored opens whole. If one of these fails, mend the code: an archive is never made again."""

import json
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

import egodepth
from egodepth.augment import load_schedule
from egodepth.report.runs import read_records

ARCHIVES = sorted(Path(__file__).parent.glob("*.tar.xz"))
CHECKPOINT = "checkpoints/step-000000010.safetensors"
each_run = pytest.mark.parametrize("name", ["lite", "default"])


@pytest.fixture(scope="module", params=ARCHIVES, ids=lambda path: path.name)
def stored(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    with tarfile.open(request.param) as archive:
        archive.extractall(folder, filter="data")
    return folder


def holds(now, then):
    """Whether every stored value is still there. Later releases may add settings."""
    if isinstance(then, dict):
        return all(holds(now[key], value) for key, value in then.items())
    return len(now) == len(then) and all(map(holds, now, then, strict=True)) if isinstance(then, list) else now == then


@each_run
def test_the_model_gives_the_stored_depth(stored, name):
    expected, model = np.load(stored / "expected.npz"), egodepth.load(stored / name, "cpu", "float32")
    np.testing.assert_allclose(model.depth(expected["rgb"]), expected[name], rtol=1e-3)
    assert not np.allclose(model.depth(expected["rgb"][::-1]), expected[name], rtol=1e-2)
    assert model.units == {"lite": "relative", "default": "metres"}[name]


@each_run
def test_every_setting_policy_exhibit_and_log_entry_is_read(stored, name):
    (record,) = read_records([stored / name])
    recipe, schedule = (json.loads((stored / name / file).read_text()) for file in ("recipe.json", "schedule.json"))
    del recipe["format_version"], schedule["version"]
    assert holds(record.recipe.model_dump(mode="json"), recipe)
    assert holds(record.schedule.model_dump(mode="json"), schedule)
    assert list(record.log) == [json.loads(line) for line in (stored / name / "log.jsonl").read_text().splitlines()]
    tensors, exhibits = load_file(stored / name / "exhibits.safetensors"), record.exhibits
    assert (len(exhibits.frames), len(exhibits.views), len(exhibits.routes)) == (8, 1, 1)
    for number, frame in enumerate(exhibits.frames):
        assert np.array_equal(frame.rgb, tensors[f"frame.{number}"])
        assert np.array_equal(frame.hint, tensors[f"hint.{number}"])
    assert np.array_equal(exhibits.routes[0].positions, tensors["route.0"])


def test_the_schedule_gives_each_policy_in_its_epochs(stored):
    segments = json.loads((stored / "lite/schedule.json").read_text())["segments"]
    policies = [segment["policy"] for segment in segments for _ in range(segment["epochs"])]
    schedule = load_schedule(stored / "lite/schedule.json")
    assert holds([schedule.at_epoch(epoch).model_dump(mode="json") for epoch in range(35)], policies)


def test_the_runs_are_reported(cli, stored, tmp_path):
    result = cli("report", stored / "lite", stored / "default", "-o", tmp_path / "page.html", "--json").json
    assert [(run["name"], run["status"]) for run in result["runs"]] == [
        ("lite", "unfinished"),
        ("default", "unfinished"),
    ]
    assert all(run["hint_abs_rel"] > 0 for run in result["runs"])
    assert "RainStreaks" in (tmp_path / "page.html").read_text(encoding="utf-8")


def resume(cli, stored, run):
    return cli("train", stored / "street.mp4", "-o", run, "--fov", 80, "--resume", "--device", "cpu", "--json")


@each_run
def test_the_checkpoint_resumes_with_its_weights_and_optimiser(cli, stored, name, tmp_path):
    run = shutil.copytree(stored / name, tmp_path / name)
    outcome = resume(cli, stored, run)
    assert outcome.json["steps"] == 12 and "at step 10" in outcome.err
    assert [entry["step"] for entry in read_records([run])[0].log] == [10, 12]
    before, after = load_file(run / CHECKPOINT), load_file(run / CHECKPOINT.replace("10", "12"))
    assert {int(after[label]) for label in before if label.endswith("/step")} == {12}
    weights = [label for label in before if label.startswith("networks:") and label.endswith(".weight")]
    # Two steps at the end of the cooldown move the weights, but barely.
    assert 0 < max(torch.dist(before[label], after[label], torch.inf) for label in weights) < 0.01


@pytest.mark.parametrize(
    ("file", "key"),
    [
        ("model.safetensors", "version"),
        (CHECKPOINT, "format_version"),
        ("exhibits.safetensors", "format_version"),
        ("recipe.json", "format_version"),  # It is the log's version too.
        ("schedule.json", "version"),
    ],
)
def test_a_newer_version_is_refused_whatever_else_it_holds(cli, stored, tmp_path, file, key):
    path = shutil.copytree(stored / "lite", tmp_path / "run") / file
    if path.suffix == ".json":
        path.write_text(json.dumps({"segments": [{"policy": {"in_order": [{"op": "Hail"}]}}], key: 99}))
    else:
        with safe_open(path, "pt") as tensors:
            kept = {name: value for name, value in tensors.metadata().items() if name == "format"}
        save_file({"new": torch.zeros(1)}, path, {**kept, key: "99"})
    written = path.read_bytes()
    outcome = resume(cli, stored, tmp_path / "run") if file == CHECKPOINT else cli("report", tmp_path / "run")
    assert outcome.status == 2 and path.name in outcome.err and "Upgrade egodepth" in outcome.err
    assert path.read_bytes() == written
