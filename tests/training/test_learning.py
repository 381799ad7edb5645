"""Real trainings, with the published encoders, on the rendered street."""

import numpy as np
import pytest
import torch

import egodepth
from egodepth.data.street import Street
from egodepth.evaluation.depth import evaluate
from egodepth.evaluation.weather import evaluate_weather
from egodepth.workflows.demo import street_samples

pytestmark = pytest.mark.slow
STREET = {"size": (320, 96), "fov": 80, "turn": 15}


@pytest.fixture(scope="module")
def footage(tmp_path_factory):
    return Street(frames=50, step=1.0, **STREET).write_frames(tmp_path_factory.mktemp("street"))


@pytest.fixture(scope="module")
def seen():
    return street_samples(Street(frames=50, step=1.0, **STREET))[4::8]


@pytest.fixture(scope="module")
def constant(seen):
    return evaluate(lambda rgb, _: np.ones(rgb.shape[:2], np.float32), seen)["abs_rel"]


@pytest.fixture(scope="module")
def default(footage, tmp_path_factory):
    run = tmp_path_factory.mktemp("default")
    egodepth.train(footage, run, steps=250, fov=80, camera_height=1.65)
    return run


def test_default_learns_metres_in_one_scale(default, seen):
    model = egodepth.load(default)
    scores = evaluate(model.depth, seen, median_scaling=False)
    assert model.units == "metres"
    assert scores["abs_rel"] < 0.13 and scores["scale_spread"] < 0.05
    assert (default / "report.html").exists()


def test_default_holds_in_weather(default, seen):
    scores = evaluate_weather(egodepth.load(default).depth, seen, "single")
    assert scores["abs_rel"] < 1.35 * scores["clean_abs_rel"]


@pytest.mark.parametrize("preset", ["monodepth2", "sfmlearner", "geonet", "lego", "laps"])
def test_each_papers_preset_learns_the_street(footage, seen, constant, tmp_path, preset):
    steps = 80 if preset == "monodepth2" else 200
    egodepth.train(footage, tmp_path, preset=preset, steps=steps, batch=4, size="160x48", fov=80)
    error = evaluate(egodepth.load(tmp_path).depth, seen)["abs_rel"]
    print(f"{preset}: AbsRel {error:.3f}, a constant's {constant:.3f}")
    assert error < 0.6 * constant


def test_lite_learns_from_a_teacher(default, footage, seen, constant, tmp_path):
    egodepth.train(footage, tmp_path, preset="lite", teacher=default, steps=150, fov=80)
    assert evaluate(egodepth.load(tmp_path).depth, seen)["abs_rel"] < 0.4 * constant


def test_init_adapts_to_another_camera_and_place(default, tmp_path):
    other = Street((240, 160), frames=30, seed=5, fov=105)
    frames = street_samples(other)[3::6]
    egodepth.train(other.write_frames(tmp_path / "frames"), tmp_path / "run", init=default, steps=120, fov=105)
    before, after = (evaluate(egodepth.load(run).depth, frames)["abs_rel"] for run in (default, tmp_path / "run"))
    assert after < min(0.15, 0.8 * before)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
@pytest.mark.parametrize("preset", ["default", "lite", "monodepth2"])
def test_compiled_training_on_cuda(footage, seen, constant, tmp_path, preset):
    egodepth.train(footage, tmp_path, preset=preset, steps=200, size="320x96", fov=80, device="cuda", compile=True)
    assert evaluate(egodepth.load(tmp_path, "cpu").depth, seen)["abs_rel"] < 0.5 * constant
