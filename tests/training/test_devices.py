"""Two CPU processes on loopback. One test goes through torchrun; the rest get its variables and start faster."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time

import psutil
import pytest
import torch

from egodepth.training.checkpoint import load_checkpoint

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback interface")


@pytest.fixture
def pair(forked):
    def start(arguments, second=None, **faults):
        """`second` is the second process's own command line, and `faults` befall it alone."""
        with socket.create_server(("127.0.0.1", 0)) as spare:
            shared = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": spare.getsockname()[1], "GLOO_SOCKET_IFNAME": "lo"}
        shared |= {"TORCHELASTIC_RUN_ID": "test", "WORLD_SIZE": 2}
        return [
            forked(arguments, shared | {"RANK": 0, "LOCAL_RANK": 0}),
            forked(second or arguments, shared | {"RANK": 1, "LOCAL_RANK": 1}, **faults),
        ]

    return start


def ended(commands, *statuses):
    outcomes = [command.ended() for command in commands]
    assert tuple(outcome.status for outcome in outcomes) == statuses, outcomes
    return outcomes


def joined(tensors, ending):
    return torch.cat([tensors[name].flatten() for name in sorted(tensors) if name.endswith(ending)] or [torch.ones(1)])


@pytest.mark.parametrize("preset", ["lite", "default", pytest.param("laps", marks=pytest.mark.slow)])
def test_two_processes_step_as_one_does_on_the_joined_batch(forked, pair, quick, tiny_vit, tmp_path, log_of, preset):
    # The weights stay put, so the optimiser's moments are plain sums of the gradients: of the stable start, and after.
    small_unet = ["--set", "networks.depth=unet", "--set", "networks.encoder=mobilenetv4_conv_small"]
    more = {"lite": [], "default": tiny_vit, "laps": ["--preset", "laps", "--size", "128x64", *small_unet]}[preset]
    more += ["--batch", 4, "--steps", 2, "--set", "optimiser.rate=1e-30", "--set", "precision=float32"]
    one, two = tmp_path / "one", tmp_path / "two"
    ended([forked(quick(one, *more))], 0)
    _, follower = ended(pair(quick(two, *more)), 0, 0)
    assert follower.out == follower.err == ""
    alone, joint = (load_checkpoint(run / "checkpoints").tensors for run in (one, two))
    assert alone["optimiser"].keys() == joint["optimiser"].keys()
    for owner, ending, bound in [
        ("optimiser", "/exp_avg", 0.02),
        ("optimiser", "/muon", 0.01),
        ("optimiser", "/step", 0),
        ("networks", "running_mean", 1e-4),
        ("networks", "running_var", 1e-4),
    ]:
        expected, found = joined(alone[owner], ending), joined(joint[owner], ending)
        assert torch.dist(expected, found) <= bound * expected.norm(), ending
    timings = {"seconds", "data_seconds", "samples_per_second"}
    figures = [{name: value for name, value in log_of(run)[0].items() if name not in timings} for run in (one, two)]
    assert figures[1] == pytest.approx(figures[0], rel=1e-4)
    shutil.rmtree(tmp_path)  # The larger networks' checkpoints would fill a small disk.


@pytest.mark.slow
def test_ctrl_c_or_a_kill_of_one_stops_both_and_they_resume_bit_for_bit(pair, quick, tiny_vit, tmp_path, same_weights):
    alone, stopped = tmp_path / "alone", tmp_path / "stopped"
    more = [*tiny_vit, "--steps", 12, "--set", "validation.share=0.15", "--resume"]
    ended(pair(quick(alone, *more)), 0, 0)
    commands = pair(quick(stopped, *more))
    commands[0].wait_for(stopped / "checkpoints")
    os.kill(commands[1].process.pid, signal.SIGINT)
    assert "Stopped at step" in ended(commands, 130, 130)[0].err
    ended(pair(quick(stopped, *more), kill=("call", "training.trainer:Trainer.step", 4, 0.1)), 2, -signal.SIGKILL)
    ended(pair(quick(stopped, *more)), 0, 0)
    assert same_weights(alone, stopped)
    last = [load_checkpoint(run / "checkpoints").tensors["networks"] for run in (alone, stopped)]
    assert joined(last[0], "weight").equal(joined(last[1], "weight"))


@pytest.mark.parametrize("where", ["leader", "follower", "both"])
def test_a_mistake_ends_every_process_with_one_message(pair, quick, tmp_path, where):
    good = quick(tmp_path / "run", "--steps", 2)
    first, second, message = {
        "leader": ([*good, "--schedule", "nonsense"], None, "nonsense"),
        "follower": (good, ["train", tmp_path / "not-on-this-machine.mp4", *good[2:]], "not-on-this-machine"),
        "both": ([*good, "--batch", 3], None, "--batch such as 4"),
    }[where]
    said = "".join(outcome.err for outcome in ended(pair(first, second), 2, 2))
    assert said.count("Error") == 1 and message in said
    assert not (tmp_path / "run").exists()


@pytest.mark.slow
def test_torchrun_trains_one_model_for_minutes_and_listens_on_loopback_alone(quick, tmp_path, log_of):
    run, heard = tmp_path / "run", set()
    command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--local-addr=127.0.0.1"]
    command += ["--rdzv-backend=c10d", "--rdzv-conf=store_type=file", f"--log-dir={tmp_path}", "-m", "egodepth"]
    command += quick(run, "--minutes", 0.1, "--device", "cpu", "--json", "--set", "checkpoint_seconds=0.5")
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "TORCH_DISABLE_SHARE_RDZV_TCP_STORE": "1"}
    with psutil.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as launcher:
        while not (run / "recipe.json").exists() and launcher.poll() is None:
            time.sleep(0.1)
        for process in [launcher, *launcher.children(recursive=True)]:
            heard |= {each.laddr.ip for each in process.net_connections() if each.status == psutil.CONN_LISTEN}
        out, err = launcher.communicate(timeout=120)
    assert launcher.returncode == 0, err
    assert heard == {"127.0.0.1"}
    assert err.count("Training lite") == 1
    result, steps = json.loads(out), [entry["step"] for entry in log_of(run)]
    assert result["samples"] == 2 * result["steps"] == 2 * steps[-1]
    assert len(steps) == len(set(steps)) and log_of(run)[-1]["fraction"] == 1
