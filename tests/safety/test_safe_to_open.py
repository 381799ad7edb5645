"""A stranger's file runs no code, and sends us neither to another file nor to the network."""

import json
import pickle
import shutil
import socket
import tarfile
from pathlib import Path

import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

import egodepth
from egodepth import UserError
from egodepth.augment import load_schedule
from egodepth.data.camera_files import read_camera
from egodepth.networks.monodepth2_weights import read_monodepth2
from egodepth.training.checkpoint import load_checkpoint
from egodepth.training.exhibits import read_exhibits
from egodepth.training.run import read_recipe


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    """Every attempt is stopped before it leaves the process, and fails the test even if it is caught."""
    attempts = []

    def refuse(*arguments, **_):
        attempts.append(arguments)
        raise OSError("There is no network in this test.")

    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    monkeypatch.setattr(socket.socket, "connect", refuse)
    yield
    assert not attempts


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    with tarfile.open(Path(__file__).parents[1] / "stored/version-1.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder


@pytest.fixture
def run(stored, tmp_path):
    return shutil.copytree(stored / "lite", tmp_path / "run", ignore=shutil.ignore_patterns("checkpoints"))


def change_card(run, networks=(), camera=(), **more):
    path = run / "model.safetensors"
    with safe_open(path, "pt") as file:
        metadata = file.metadata()
    card = json.loads(metadata["card"]) | more
    card["networks"].update(networks)
    card["cameras"][0].update(camera)
    save_file(
        {name: each.clone() for name, each in load_file(path).items()}, path, metadata | {"card": json.dumps(card)}
    )


@pytest.fixture
def use(cli, stored, run, tmp_path):
    """Each command that opens a model."""
    video, out = stored / "street.mp4", tmp_path / "out"
    train = ["train", video, "-o", out, "--fov", 80, "--steps", 1, "--size", "64x32", "--set", "report=false"]
    commands = {
        "predict": ["predict", run, video, "--fov", 80, "--every", 9, "-o", out],
        "init": [*train, "--init", run],
        "teacher": [*train, "--teacher", run, "--preset", "lite", "--set", "networks.pretrained=false"],
        "report": ["report", run, "-o", out],
        "export": ["export", run, "-o", out.with_suffix(".onnx")],
    }

    def command(name):
        if name == "export":
            pytest.importorskip("onnxscript")
        return cli(*commands[name])

    return command


@pytest.mark.parametrize("command", ["predict", "init", "teacher", "report", "export"])
@pytest.mark.parametrize(
    "networks",
    [{"encoder": "hf-hub:nobody/nothing"}, {"depth": "unet", "pose": "resnet", "pose_encoder": "local-dir:x"}],
    ids=["hub", "folder"],
)
def test_an_encoder_from_elsewhere_is_refused(use, run, command, networks):
    change_card(run, networks)
    outcome = use(command)
    assert outcome.status == 2 and "model.safetensors" in outcome.err and "Unknown timm encoder" in outcome.err


@pytest.mark.parametrize(
    ("command", "named"),
    [
        ("init", False),
        *((command, True) for command in ("predict", "init", "teacher", "report")),
        pytest.param("export", True, marks=pytest.mark.slow),
    ],
)
def test_weights_are_neither_downloaded_nor_read_from_a_file_that_it_names(use, run, tmp_path, command, named):
    """Reading the bait as any of these would be an error."""
    (bait := tmp_path / "bait").write_bytes(b"\xff" * 64)
    change_card(run, {"pretrained": True} | dict.fromkeys(["weights", "pose_weights"], str(bait) if named else None))
    recipe = json.loads((run / "recipe.json").read_text()) | dict.fromkeys(["init", "teacher", "schedule"], str(bait))
    recipe["prepare"]["mask"] = recipe["metres"]["speed"] = recipe["networks"]["weights"] = str(bait)
    (run / "recipe.json").write_text(json.dumps(recipe))
    outcome = use(command)
    assert outcome.status == 0, outcome.err
    if command == "init":
        assert read_recipe(tmp_path / "out/recipe.json")["networks"]["weights"] is None


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"networks": {"depth": "vit", "encoder": "vit_giant_patch14_dinov2"}}, "don't fit its networks"),
        ({"networks": {"pose": "resnet", "pose_encoder": "regnety_2560"}}, "don't fit its networks"),
        ({"networks": {"depth": "vit", "vit": {"taps": [1] * 100_000}}}, "don't fit its networks"),
        ({"size": [100_000, 32]}, "card.size"),
        ({"size": [1, 1]}, "card.size"),
        ({"camera": {"width": 10**6, "height": 10**6}}, "no picture is"),
        ({"camera": {"height": 0}}, "no picture is"),
        ({"camera": {"fx": 0}}, "no lens"),
        ({"camera": {"distortion": [-1e300, 0, 0, 0, 0]}}, "no lens"),
        ({"remark": "x" * 2**22}, "over 4 MB"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_an_absurd_card_is_refused_before_it_costs_anything(capped, run, change, cause):
    change_card(run, **change)
    with capped(), pytest.raises(UserError, match=cause):
        egodepth.load(run, "cpu")


class Trap:
    """Unpickling it makes a file."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


@pytest.mark.parametrize("save", [torch.save, lambda trap, path: path.write_bytes(pickle.dumps(trap, 2))])
@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("model.safetensors", egodepth.load),
        ("step-000000001.safetensors", lambda path: load_checkpoint(path.parent)),
        ("exhibits.safetensors", read_exhibits),
        ("encoder.pth", lambda path: read_monodepth2(path.parent)),
        ("schedule.pkl", load_schedule),
    ],
)
def test_a_pickle_is_never_run(tmp_path, save, name, read):
    save(Trap(tmp_path / "ran"), tmp_path / name)
    with pytest.raises(UserError):
        read(tmp_path / name)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("read", [read_camera, read_recipe, load_schedule])
@pytest.mark.parametrize(
    "code", ["fx: !!python/object/apply:os.mkdir [%r]", "batch = open(%r, 'w')", "[open(%r, 'w')]"]
)
def test_text_is_never_run(tmp_path, read, code):
    (tmp_path / "given.txt").write_text(code % str(tmp_path / "ran"))
    with pytest.raises(UserError):
        read(tmp_path / "given.txt")
    assert not (tmp_path / "ran").exists()
