"""Kills, full disks, damage, and requests that would delete something."""

import os
import random
import shutil
import signal

import numpy as np
import pytest
from PIL import Image

import egodepth
from egodepth.training.checkpoint import checkpoint_paths, read_checkpoint
from egodepth.training.exhibits import read_exhibits

MOMENTS = [
    ("call", "workflows.request:Request.footages", 1),
    ("call", "motion.inspection:Inspection.usable", 1),
    ("call", "prepare.store:Store.fetch", 1),
    ("write", "*.entry", 2),
    ("write", "recipe.json", 1),
    ("write", "exhibits.safetensors", 1),
    ("call", "training.trainer:Trainer.step", 2),
    ("write", "step-*.safetensors", 2),
    ("call", "training.judge:Judge.__call__", 1),
    ("write", "model.safetensors", 1),
    ("call", "training.fit:Fit.restore", 1),
    ("write", "step-*.jpg", 1),
    ("call", "training.optimiser:Optimiser.step", 2),
    ("write", "model.safetensors", 1),
    ("write", "report.html", 1),
]
"""In the order in which a run that is resumed after each meets them. It is scored and saved at every third step."""


def files_in(folder):
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.slow
@pytest.mark.parametrize("preset", ["lite", "default"])
def test_a_run_killed_at_every_stage_ends_bit_for_bit(forked, quick, tiny_vit, tmp_path, same_weights, log_of, preset):
    more = ["--steps", 12, "--set", "validation.share=0.15", "--resume"]
    if preset == "default":
        # Another seed's encoder, so that features from a freshly built one would show.
        assert forked(quick(tmp_path / "first", *tiny_vit, "--steps", 1, "--seed", 5)).ended().status == 0
        more += [*tiny_vit, "--init", tmp_path / "first"]
    alone, killed, luck = tmp_path / "alone", tmp_path / "killed", random.Random(preset)
    assert forked(quick(alone, *more)).ended().status == 0
    command, cold = quick(killed, *more, "--set", "report=true"), {"EGODEPTH_CACHE": tmp_path / "cache"}
    for moment in MOMENTS:
        outcome = forked(command, cold, kill=(*moment, luck.random())).ended()
        assert outcome.status == -signal.SIGKILL and "damaged" not in outcome.err, (moment, outcome.err)
    assert forked(command, cold).ended().status == 0
    assert same_weights(alone, killed)
    last = [read_checkpoint(checkpoint_paths(run / "checkpoints")[0]).tensors["networks"] for run in (alone, killed)]
    assert all(tensor.equal(last[1][name]) for name, tensor in last[0].items())
    logs = [[(each["step"], each.get("validation")) for each in log_of(run)] for run in (alone, killed)]
    assert logs[0] == logs[1]
    assert files_in(killed) - files_in(alone) == {"report.html"}


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_stopping_leaves_a_model_and_resumes_bit_for_bit(forked, quick, tmp_path, same_weights, log_of, stop):
    alone, stopped, more = tmp_path / "alone", tmp_path / "stopped", ["--steps", 12]
    assert forked(quick(alone, *more)).ended().status == 0
    command = forked(quick(stopped, *more))
    command.wait_for(stopped / "checkpoints")
    os.kill(command.process.pid, stop)
    assert command.ended().status == 128 + stop and "--resume goes on" in command.ended().err
    assert np.isfinite(egodepth.load(stopped).depth(np.zeros((32, 96, 3), np.uint8))).all()
    assert not same_weights(alone, stopped)
    assert forked(quick(stopped, *more, "--resume")).ended().status == 0
    assert same_weights(alone, stopped)
    assert [entry["step"] for entry in log_of(stopped)] == [10, 12]


@pytest.mark.parametrize("kind", ["end to end", "bank", "bank and unfrozen blocks"])
def test_a_damaged_last_checkpoint_falls_back_bit_for_bit(cli, quick, tiny_vit, tmp_path, same_weights, kind):
    more = ["--device", "cpu", "--steps", 14, "--set", "checkpoint_seconds=1e-9", *(tiny_vit if "bank" in kind else [])]
    more += ["--set", "networks.vit.unfrozen=1", "--set", "losses.photometric=1"] if "unfrozen" in kind else []
    alone, resumed = tmp_path / "alone", tmp_path / "resumed"
    assert cli(*quick(alone, *more, "--resume")).status == 0
    shutil.copytree(alone, resumed)
    (resumed / "model.safetensors").unlink()
    last = checkpoint_paths(resumed / "checkpoints")[0]
    last.write_bytes(last.read_bytes()[:-8] + b"damaged!")
    outcome = cli(*quick(resumed, *more, "--resume"))
    assert "damaged" in outcome.err and "at step 13" in outcome.err
    assert same_weights(alone, resumed)


def test_a_full_disk_is_named_and_leaves_the_last_checkpoint_whole(forked, quick, tiny_vit, tmp_path):
    run, cache = tmp_path / "run", tmp_path / "cache"
    command = quick(run, *tiny_vit, "--steps", 6, "--resume")
    outcome = forked(command, {"EGODEPTH_CACHE": cache}, largest_file=10_000).ended()
    assert outcome.status == 2 and f"Can't write to the cache {cache}" in outcome.err
    assert not list(cache.rglob(".*")) and not run.exists()

    assert forked(command, kill=("write", "model.safetensors", 2, 0.5)).ended().status == -signal.SIGKILL
    before = {path: path.read_bytes() for path in [run / "model.safetensors", *(run / "checkpoints").iterdir()]}
    outcome = forked(command, largest_file=1_000_000).ended()
    assert outcome.status == 2 and f"Can't write {run}" in outcome.err and "--resume" in outcome.err
    assert all(path.read_bytes() == content for path, content in before.items())
    assert not list(run.rglob(".partial*"))
    assert forked(command).ended().status == 0


@pytest.mark.slow
def test_two_commands_share_a_cache_that_is_then_damaged_and_outdated(forked, quick, drive, tmp_path, same_weights):
    footage, cache = shutil.copytree(drive, tmp_path / "drive"), tmp_path / "cache"
    for path in sorted(footage.glob("*.*g"))[8:]:
        path.unlink()

    def start(name):
        return forked(["train", footage, *quick(tmp_path / name, "--steps", 2)[2:]], {"EGODEPTH_CACHE": cache})

    assert [each.ended().status for each in [start("one"), start("two")]] == [0, 0]
    assert same_weights(tmp_path / "one", tmp_path / "two")
    for entry in cache.rglob("*.entry"):
        entry.write_bytes(entry.read_bytes()[:-1] + b"\xaa")
    assert start("mended").ended().status == 0 and same_weights(tmp_path / "one", tmp_path / "mended")
    for path in footage.glob("*.*g"):
        Image.open(path).point(lambda value: value // 2).save(path)
    assert start("darker").ended().status == 0
    light, dark = (read_exhibits(tmp_path / name / "exhibits.safetensors").frames[0].rgb for name in ("one", "darker"))
    assert dark.max() < 140 < light.max()


def test_no_request_deletes_a_model_or_a_file_unasked(cli, quick, tmp_path):
    run, mine = tmp_path / "run", tmp_path / "mine"
    assert cli(*quick(run, "--steps", 1)).status == 0
    model = (run / "model.safetensors").read_bytes()
    shutil.rmtree(run / "checkpoints")
    for more, message in [
        (["--init", run, "--overwrite"], "would be deleted"),
        (["--teacher", run / ".." / "run" / "model.safetensors", "--overwrite"], "would be deleted"),
        (["--resume"], "no checkpoint to resume from"),
    ]:
        outcome = cli(*quick(run, "--steps", 1, *more))
        assert outcome.status == 2 and message in outcome.err
        assert (run / "model.safetensors").read_bytes() == model
    mine.mkdir()
    (mine / "log.jsonl").write_text("my own")
    assert cli(*quick(mine, "--steps", 1, "--resume")).status == 2
    assert (mine / "log.jsonl").read_text() == "my own"
