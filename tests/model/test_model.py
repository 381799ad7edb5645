import json
import socket

import numpy as np
import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

import egodepth
from egodepth import UserError
from egodepth.data.calibration import Calibration
from egodepth.data.street import Street
from egodepth.model import Model, ModelCard
from egodepth.networks import NetworkSettings, build_networks

WIDE, SQUARE = Calibration.from_fov((1242, 375), 82), Calibration.from_fov((640, 480), 50)


def make_model(depth="lite", **card):
    torch.manual_seed(0)
    settings = NetworkSettings(depth=depth, vit={"taps": (1, 2)})
    card = ModelCard(networks=settings, size=(128, 64), cameras=(WIDE, SQUARE), **card)
    return Model(build_networks(settings, pretrained=False), card)


@pytest.fixture(scope="module")
def model():
    return make_model()


@pytest.fixture(scope="module")
def rgb():
    return Street((128, 64), frames=1).render(0)[0]


@pytest.fixture
def saved(model, tmp_path):
    model.save(tmp_path / "model.safetensors")
    return tmp_path / "model.safetensors"


def rewrite(path, change):
    weights = {name: tensor.clone() for name, tensor in load_file(path).items()}
    with safe_open(path, "pt") as file:
        metadata = file.metadata()
    change(weights, metadata)
    save_file(weights, path, metadata)


@pytest.mark.parametrize("depth", ["lite", "unet", "vit"])
def test_depth_matches_the_plain_network_and_leaves_it_alone(depth, rgb):
    model = make_model(depth, scale=16.5)
    before = {name: tensor.clone() for name, tensor in model.networks.state_dict().items()}
    fast = model.depth(rgb, WIDE)
    assert model.networks.training
    torch.testing.assert_close(model.networks.state_dict(), before, rtol=0, atol=0)
    with torch.no_grad():
        images = torch.from_numpy(rgb).permute(2, 0, 1)[None] / 255
        plain = model.networks.eval().depth(images, WIDE.resized((128, 64)).camera())[0][0]
    np.testing.assert_allclose(fast, 16.5 / plain.numpy(), rtol=0.02)


def test_a_saved_model_loads_without_the_network_and_predicts_the_same(model, saved, rgb, monkeypatch):
    monkeypatch.setattr(socket, "socket", None)
    state = torch.get_rng_state()
    for path in (saved, str(saved.parent)):
        loaded = egodepth.load(path, model.device)
        assert (loaded.card, loaded.units) == (model.card, "relative")
        np.testing.assert_array_equal(loaded.depth(rgb), model.depth(rgb))
    assert (torch.get_rng_state() == state).all()
    assert list(saved.parent.iterdir()) == [saved]


@pytest.mark.parametrize("shape", [(1, 1), (37, 201), (300, 77), (40, 9, 11), (0, 8, 8)])
def test_any_size_gives_positive_depth_at_that_size(model, shape):
    depth = model.depth(np.random.default_rng(0).integers(0, 256, (*shape, 3), np.uint8))
    assert (depth.shape, depth.dtype) == (shape, np.float32)
    assert (np.isfinite(depth) & (depth > 0)).all()


def test_views_read_only_arrays_and_batches_give_the_same_depth(model, rgb):
    view = rgb[:, ::-1, ::-1]
    view.flags.writeable = False
    np.testing.assert_array_equal(model.depth(view), model.depth(view.copy()))
    np.testing.assert_allclose(model.depth(np.stack([rgb, view] * 10))[-1], model.depth(view), rtol=0.02)


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (np.zeros((8, 8, 3)), "float64"),
        (np.zeros((8, 8), np.uint8), "shape"),
        (np.zeros((3, 8, 8), np.uint8), "channels last"),
        (np.zeros((0, 8, 3), np.uint8), "shape"),
        ("photo.jpg", "str"),
        ([np.zeros((8, 8, 3), np.uint8), np.zeros((9, 8, 3), np.uint8)], "mixed sizes"),
    ],
)
def test_other_input_is_refused(model, bad, cause):
    with pytest.raises(UserError, match=cause):
        model.depth(bad)


def test_the_camera_is_the_given_one_or_the_training_camera_of_that_shape(model):
    card = model.card
    assert card.camera_for((320, 240)).fx == pytest.approx(SQUARE.fx / 2)
    assert card.camera_for((1224, 370)).fx == pytest.approx(WIDE.fx * 1224 / 1242)
    assert card.camera_for((320, 240), WIDE) == WIDE.resized((320, 240))
    upright = card.camera_for((640, 1280))
    assert upright.fx == upright.fy == pytest.approx(SQUARE.fx)


def name_encoder(metadata, name):
    card = json.loads(metadata["card"])
    card["networks"]["encoder"] = name
    metadata["card"] = json.dumps(card)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda weights, metadata: metadata.update(version="2"), "Upgrade egodepth"),
        (lambda weights, metadata: metadata.clear(), "not an egodepth model"),
        (lambda weights, metadata: metadata.update(card="{}"), "card.networks"),
        (lambda weights, metadata: weights.pop("depth.head.bias"), "missing keys depth.head.bias"),
        (lambda weights, metadata: weights.update(extra=torch.zeros(1)), "extra keys extra"),
        (lambda weights, metadata: weights["depth.head.bias"].add_(1), "checksum"),
        (lambda weights, metadata: name_encoder(metadata, "local-dir:elsewhere"), "Unknown timm encoder"),
    ],
)
def test_a_changed_file_is_refused(saved, change, cause):
    rewrite(saved, change)
    with pytest.raises(UserError, match=cause):
        egodepth.load(saved)


def test_a_missing_truncated_or_pickled_file_is_refused(saved):
    with pytest.raises(UserError, match="no model"):
        egodepth.load(saved.parent / "absent")
    saved.write_bytes(saved.read_bytes()[:-100])
    with pytest.raises(UserError, match="damaged"):
        egodepth.load(saved)
    torch.save({"weight": torch.zeros(1)}, saved)
    with pytest.raises(UserError, match="not a model file"):
        egodepth.load(saved)
