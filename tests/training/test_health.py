"""Each check is shown on a run that really fails."""

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file

from egodepth.data.street import Street
from egodepth.training.checkpoint import checkpoint_paths

IMPATIENT = ["--set", "health.patience=30"]


def settings(*assignments):
    return [word for assignment in assignments for word in ("--set", assignment)]


@pytest.fixture(scope="module")
def parked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("parked")
    for index in range(12):
        Image.fromarray(Street((96, 32), frames=1).render(0)[0]).save(folder / f"{index}.png")
    return folder


def test_smoothness_that_collapses_depth(cli, quick, tmp_path):
    crushing = settings(
        "losses.hint=0",
        "losses.hint_slope=0",
        "losses.photometric=1",
        "losses.smoothness=1000",
        "losses.normalise=never",
        "report=true",
    )
    outcome = cli(*quick(tmp_path, "--steps", 400, *IMPATIENT, *crushing))
    assert outcome.status == 2
    assert "collapsed to a constant" in outcome.err and "losses.smoothness" in outcome.err
    assert not (tmp_path / "model.safetensors").exists()
    assert "collapsed" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(
    ("automask", "symptom"), [("true", "automask hid nearly every pixel"), ("false", "predicted no motion")]
)
def test_a_parked_camera_under_the_published_recipe(cli, parked, tmp_path, automask, symptom):
    small = settings("networks.depth=lite", "networks.pose=poseexp", "networks.pretrained=false")
    recipe = ["--preset", "monodepth2", "--faithful", "--size", "96x32", "--batch", 2, "--steps", 400, *small]
    outcome = cli(
        "train", parked, "-o", tmp_path, *recipe, *IMPATIENT, *settings(f"losses.automask={automask}", "losses.ssim=0")
    )
    assert outcome.status == 2
    assert symptom in outcome.err and "parked" in outcome.err


def test_a_rate_that_overflows(cli, quick, tmp_path):
    reckless = settings("optimiser.rate=1e20", "checkpoint_seconds=1e-9")
    outcome = cli(*quick(tmp_path, "--steps", 400, *IMPATIENT, *reckless))
    assert outcome.status == 2
    assert "not finite" in outcome.err and "optimiser.rate" in outcome.err
    stored = load_file(checkpoint_paths(tmp_path / "checkpoints")[0])
    assert all(torch.isfinite(tensor).all() for tensor in stored.values())


def test_a_healthy_run_passes_even_an_impatient_check(cli, quick, tmp_path, log_of):
    assert cli(*quick(tmp_path, "--steps", 60, *IMPATIENT)).status == 0
    assert np.mean([entry["depth_spread"] for entry in log_of(tmp_path)[-2:]]) > 0.2
