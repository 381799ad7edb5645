import json
import re
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from PIL import Image

import egodepth
from egodepth.data.calibration import Calibration
from egodepth.data.street import Street
from egodepth.errors import UserError
from egodepth.export import onnx_file
from egodepth.export.graph import DepthGraph
from egodepth.model import Model, ModelCard
from egodepth.networks import DepthNetwork, Networks, NetworkSettings, build_networks
from egodepth.training.resolve import PRESETS, Situation, resolve

onnxruntime = pytest.importorskip("onnxruntime", reason="the onnx extra is not installed")

PINHOLE = Calibration.from_fov((300, 100), 80)
BENT = PINHOLE.model_copy(update={"distortion": (-0.3, 0.08, 0.001, 0, 0), "cx": 155.0})


class Small(DepthNetwork):
    """Quick to export, and depends on both the pixels and the camera."""

    def __init__(self):
        super().__init__()
        self.conv = torch.nn.Conv2d(3, 1, 3, padding=1)

    def forward(self, images, camera):
        return [(0.1 * self.conv(images)[:, 0] + camera.rays(*images.shape[2:]).sum(1) / 4).exp()]


def small_model(camera):
    torch.manual_seed(0)
    card = ModelCard(networks=NetworkSettings(), size=(96, 32), cameras=(camera,), units="metres", scale=16)
    return Model(Networks(Small(), None), card, "float32")


def picture(size):
    return cv2.resize(Street((300, 100), frames=1).render(0)[0], size)


@pytest.mark.parametrize("camera", [PINHOLE, BENT])
def test_the_graph_is_model_depth_at_any_size(camera):
    model = small_model(camera)
    graph = DepthGraph(model.networks.depth, model.card, camera)
    for rgb in map(picture, [(300, 100), (192, 64), (601, 199), (60, 20), (130, 170)]):
        with torch.no_grad():
            np.testing.assert_allclose(
                graph(torch.from_numpy(rgb[None]))[0], model.depth(rgb), rtol=5e-3 if camera.bends else 1e-3
            )


def test_the_documented_example_runs_an_exported_file(tmp_path, monkeypatch):
    model, rgb = small_model(BENT), picture((300, 100))
    assert onnx_file.write_onnx(model, BENT, tmp_path / "depth.onnx") < 1e-3
    Image.fromarray(rgb).save(tmp_path / "frame.png")
    example = re.search(r"```python\n(.*?)```", (Path(__file__).parents[2] / "docs/onnx.md").read_text(), re.S)[1]
    assert "egodepth" not in example and len(example.splitlines()) <= 10
    monkeypatch.chdir(tmp_path)
    exec(example, names := {})
    np.testing.assert_allclose(names["depth"], model.depth(rgb), rtol=1e-3)
    assert names["units"] == "metres"
    assert Calibration(**json.loads(names["session"].get_modelmeta().custom_metadata_map["camera"])) == BENT
    assert str(Path(egodepth.__file__).parent).encode() not in (tmp_path / "depth.onnx").read_bytes()


@pytest.mark.slow
def test_a_file_that_differs_from_pytorch_is_not_written(tmp_path, monkeypatch):
    def spoiled(network):
        other = Small()
        other.conv.bias.data = network.conv.bias + 0.1
        return other

    monkeypatch.setattr(onnx_file, "for_inference", spoiled)
    with pytest.raises(UserError, match="nothing was written"):
        onnx_file.write_onnx(small_model(PINHOLE), PINHOLE, tmp_path / "depth.onnx")
    assert not list(tmp_path.iterdir())


def test_a_missing_extra_is_named(cli, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxscript", None)
    refused = cli("export", tmp_path, "-o", tmp_path / "depth.onnx")
    assert refused.status == 2 and "pip install onnx onnxruntime onnxscript" in refused.err


@pytest.mark.slow
@pytest.mark.parametrize("preset", PRESETS)
def test_every_preset_exports(cli, tmp_path, preset):
    torch.manual_seed(0)
    recipe = resolve({"preset": preset, "size": "96x32"}, Situation(100, PINHOLE.size))
    card = ModelCard(networks=recipe.networks, size=recipe.size, cameras=(PINHOLE,))
    networks = build_networks(recipe.networks, pretrained=False)
    if preset == "default":  # Without its published weights, the encoder is left uninitialised.
        networks.depth.encoder.init_weights()
    Model(networks, card).save(tmp_path / "model.safetensors")
    command = ("export", tmp_path, "-o", tmp_path / "depth.onnx", "--json")
    assert cli(*command).json["units"] == "relative"
    assert "--overwrite" in cli(*command).err
    session, model = onnxruntime.InferenceSession(tmp_path / "depth.onnx"), egodepth.load(tmp_path, "cpu", "float32")
    for rgb in map(picture, [(96, 32), (301, 99), (200, 250)]):
        np.testing.assert_allclose(session.run(None, {"rgb": rgb[None]})[0][0], model.depth(rgb), rtol=1e-3)
