import json

import pytest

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
