import json
import multiprocessing
import os
import runpy
import time
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from safetensors.torch import load_file

from egodepth.data.street import Street


@pytest.fixture(scope="session")
def drive(tmp_path_factory):
    """A folder of frames, 80 degrees wide."""
    folder = tmp_path_factory.mktemp("footage") / "drive"
    Street((320, 96), frames=24, step=1.0).write_frames(folder)
    return folder


@pytest.fixture
def quick(drive):
    """The command line of a small run that downloads nothing."""

    def arguments(run, *more):
        small = ["--fov", 80, "--preset", "lite", "--size", "96x32", "--batch", 2, "--set", "networks.pretrained=false"]
        small += ["--set", "report=false"]
        return [str(word) for word in ("train", drive, "-o", run, *small, *more)]

    return arguments


@pytest.fixture
def log_of():
    return lambda run: [json.loads(line) for line in (run / "log.jsonl").read_text().splitlines()]


@pytest.fixture
def tiny_vit():
    """Added to `quick`, the default preset with its bank."""
    return [
        *("--preset", "default", "--size", "112x42", "--set", "networks.encoder=vit_tiny_patch16_224"),
        *("--set", "networks.vit.taps=[1,2]", "--set", "bank.megabytes=1", "--set", "losses.consistency=1"),
    ]


@pytest.fixture
def same_weights():
    def same(one, other):
        first, second = (load_file(run / "model.safetensors") for run in (one, other))
        return all(torch.equal(first[name], second[name]) for name in first)

    return same


class Command:
    """One that is running in a process of its own."""

    def __init__(self, process, output):
        self.process, self.output = process, output

    def wait_for(self, path):
        while not path.exists():
            assert self.process.is_alive(), self.ended().err
            time.sleep(0.01)

    def ended(self):
        self.process.join(120)
        out, err = (self.output.with_suffix(suffix).read_text() for suffix in (".out", ".err"))
        assert self.process.exitcode is not None and "Traceback" not in err, err
        return SimpleNamespace(status=self.process.exitcode, out=out, err=err)


@pytest.fixture
def forked(tmp_path_factory):
    """Starts commands from one process that has imported everything, so that each begins at once. See child.py."""
    if os.name != "posix":
        pytest.skip("forks")
    context, processes = multiprocessing.get_context("forkserver"), []
    context.set_forkserver_preload(
        ["egodepth.cli", "egodepth.workflows.train", "egodepth.workflows.report", "torch._dynamo"]
    )

    def start(arguments, environment=None, **faults):
        output = tmp_path_factory.mktemp("command") / "output"
        job = {"arguments": [*map(str, arguments), "--device", "cpu"], "output": output, **faults}
        job["environment"] = {name: str(value) for name, value in {**os.environ, **(environment or {})}.items()}
        script = str(Path(__file__).with_name("child.py"))
        processes.append(context.Process(target=runpy.run_path, args=(script, {"job": job})))
        processes[-1].start()
        return Command(processes[-1], output)

    yield start
    for process in processes:
        process.kill()
