import json

import numpy as np
import pytest
from PIL import Image, ImageOps

from egodepth.data.street import Street
from egodepth.evaluation.depth import Sample
from egodepth.evaluation.weather import evaluate_weather
from egodepth.model import Model, ModelCard
from egodepth.networks import NetworkSettings, build_networks


@pytest.fixture(scope="module")
def street():
    return Street(size=(160, 48), frames=5)


@pytest.fixture(scope="module")
def frames(street, tmp_path_factory):
    return street.write_frames(tmp_path_factory.mktemp("frames"))


def test_examples_of_an_op(cli, frames, tmp_path):
    result = cli("augment", frames, "-o", tmp_path, "--op", "solarize", "--magnitude", 5, "--count", 3, "--json").json
    assert result == json.loads((tmp_path / "manifest.json").read_text())
    assert [example["file"] for example in result["examples"]] == [f"examples/00000{n}.png" for n in (0, 2, 4)]
    assert result["examples"][0]["ops"] == [{"op": "Solarize", "probability": 1, "magnitude": 5}]
    expected = ImageOps.solarize(Image.open(frames / "000002.png"), 128)
    assert np.array_equal(Image.open(tmp_path / "examples/000002.png"), expected)
    assert np.array(Image.open(tmp_path / "sheet-1.png"))[146:164, :150].min() < 60, "The label is missing."


def test_examples_of_an_epoch(cli, street, tmp_path):
    video = street.write_video(tmp_path / "drive.mp4")

    def fired(epoch):
        result = cli("augment", video, "-o", tmp_path / str(epoch), "--schedule", "thesis", "--epoch", epoch, "--json")
        return [op for example in result.json["examples"] for op in example["ops"]]

    assert not fired(2) and fired(3)


def test_a_models_depth_guides_the_fog(cli, street, frames, tmp_path):
    settings = NetworkSettings(depth="dispnet", pose=None)
    card = ModelCard(networks=settings, size=street.size, cameras=(street.calibration,))
    Model(build_networks(settings, pretrained=False), card).save(tmp_path / "model.safetensors")
    for name, more in (("plain", []), ("guided", ["--model", tmp_path / "model.safetensors"])):
        assert cli("augment", frames, "-o", tmp_path / name, "--op", "DepthFog", "--count", 1, *more).status == 0
    assert not np.array_equal(*(Image.open(tmp_path / name / "examples/000000.png") for name in ("plain", "guided")))


@pytest.mark.parametrize("kind", ["single", "double", "corruptions"])
def test_the_written_set_is_the_scored_one(kind, cli, street, frames, tmp_path):
    summary = cli("weather", frames, "-o", tmp_path, "--kind", kind, "--every", 4, "--json").json
    listed = [case for case in json.loads((tmp_path / "manifest.json").read_text())["cases"] if case["file"]]
    assert summary["images"] == len(listed) == len(list(tmp_path.rglob("*.png"))) > 0
    seen = set()

    def predict(rgb, camera):
        seen.add(rgb.tobytes())
        return np.ones(rgb.shape[:2])

    scored = evaluate_weather(predict, [Sample("", *street.render(index)) for index in (4, 0)], kind)
    assert {Image.open(tmp_path / case["file"]).tobytes() for case in listed} <= seen
    assert {name: figures["images"] for name, figures in scored["kinds"].items()} == {
        name: count for name, count in summary["kinds"].items() if count
    }


def test_overwriting_replaces_only_the_earlier_set(cli, frames, tmp_path):
    assert cli("weather", frames, "-o", tmp_path).status == 0
    (tmp_path / "Rain/mine.png").write_bytes(b"mine")
    refused = cli("weather", frames, "-o", tmp_path)
    assert refused.status == 2 and "--overwrite" in refused.err
    assert cli("weather", frames, "-o", tmp_path, "--every", 5, "--overwrite").status == 0
    assert {file.name for file in tmp_path.rglob("*.png")} == {"000000.png", "mine.png"}
    assert "holds the input" in cli("augment", frames, "-o", frames, "--overwrite").err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["augment", "--op", "Fogg"], "Did you mean 'Fog'"),
        (["augment", "--op", "Fog", "--magnitude", "10"], "from 0 to 9"),
        (["augment", "--magnitude", "3"], "needs an op"),
        (["augment", "--op", "Fog", "--schedule", "none"], "only one"),
        (["augment", "--schedule", "thesis", "--epoch", "35"], "from 0 to 34"),
        (["weather", "--kind", "doubel"], "Did you mean 'double'"),
    ],
)
def test_mistakes_write_nothing(arguments, message, cli, frames, tmp_path):
    outcome = cli(*arguments, frames, "-o", tmp_path / "out")
    assert outcome.status == 2 and message in outcome.err and not (tmp_path / "out").exists()
