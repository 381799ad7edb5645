"""These write one with Monodepth2's keys, and run it with torchvision and plain ops."""

import json
import shutil

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from scipy.spatial.transform import Rotation
from torchvision.models import resnet18, resnet50

import egodepth
from egodepth.data.street import Street
from egodepth.networks.monodepth2_weights import read_monodepth2

WIDTH, HEIGHT = 128, 64


def backbone(channels, make=resnet18):
    net = make()
    net.conv1 = torch.nn.Conv2d(channels, 64, 7, 2, 3, bias=False)
    for norm in net.modules():
        if isinstance(norm, torch.nn.BatchNorm2d):
            norm.running_mean.uniform_(-0.1, 0.1)
            norm.running_var.uniform_(1, 2)
    return net.eval()


def features(net, images):
    found = [net.relu(net.bn1(net.conv1((images - 0.45) / 0.225)))]
    for index, stage in enumerate((net.layer1, net.layer2, net.layer3, net.layer4)):
        found.append(stage(found[-1] if index else net.maxpool(found[-1])))
    return found


def layers(shapes):
    weights = {}
    for name, (inputs, outputs, kernel) in shapes.items():
        weights[f"{name}.weight"] = torch.randn(outputs, inputs, kernel, kernel) / kernel / inputs**0.5
        weights[f"{name}.bias"] = 0.1 * torch.randn(outputs)
    return weights


def write_depth(folder, net, widths=(512, 256, 128, 64, 64, 0)):
    shapes, inputs = {}, widths[0]
    for index, (width, skip) in enumerate(zip((256, 128, 64, 32, 16), widths[1:], strict=True)):
        shapes[f"decoder.{2 * index}.conv.conv"] = inputs, width, 3
        shapes[f"decoder.{2 * index + 1}.conv.conv"] = width + skip, width, 3
        inputs = width
    decoder = layers(shapes | {f"decoder.{10 + scale}.conv": (16 << scale, 1, 3) for scale in range(4)})
    encoder = {f"encoder.{key}": value for key, value in net.state_dict().items()}
    torch.save(encoder | {"height": HEIGHT, "width": WIDTH, "use_stereo": False}, folder / "encoder.pth")
    torch.save(decoder, folder / "depth.pth", _use_new_zipfile_serialization=False)  # As PyTorch wrote in 2019.
    return decoder


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    torch.manual_seed(0)
    folder, encoder, pose_encoder = tmp_path_factory.mktemp("weights_19"), backbone(3), backbone(6)
    pose = layers({"net.0": (512, 256, 1), "net.1": (256, 256, 3), "net.2": (256, 256, 3), "net.3": (256, 12, 1)})
    torch.save(
        {f"encoder.{key}": value for key, value in pose_encoder.state_dict().items()}, folder / "pose_encoder.pth"
    )
    torch.save(pose, folder / "pose.pth")
    return folder, encoder, write_depth(folder, encoder), pose_encoder, pose


@pytest.fixture
def folder(checkpoint, tmp_path):
    return shutil.copytree(checkpoint[0], tmp_path / "models" / "weights_19")


@torch.no_grad()
def plain_disparities(encoder, decoder, images):
    def conv(name, x):
        return F.conv2d(
            F.pad(x, (1, 1, 1, 1), "reflect"), decoder[f"decoder.{name}.weight"], decoder[f"decoder.{name}.bias"]
        )

    *skips, x = features(encoder, images)
    found = []
    for index in range(5):
        x = F.elu(conv(f"{2 * index}.conv.conv", x)).repeat_interleave(2, 2).repeat_interleave(2, 3)
        x = F.elu(conv(f"{2 * index + 1}.conv.conv", torch.cat([x, skips[3 - index]], 1) if index < 4 else x))
        if index:
            found.insert(0, 0.01 + 9.99 * conv(f"{14 - index}.conv", x)[:, 0].sigmoid())
    return found


@torch.no_grad()
def plain_later_from_earlier(encoder, weights, earlier, later):
    x = features(encoder, torch.cat([earlier, later], 1))[-1]
    for index, padding in enumerate((0, 1, 1, 0)):
        x = F.conv2d(x.relu(), weights[f"net.{index}.weight"], weights[f"net.{index}.bias"], padding=padding)
    motion, matrix = 0.01 * x.mean((0, 2, 3)).numpy(), np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = Rotation.from_rotvec(motion[:3]).as_matrix(), motion[3:6]
    return matrix


def test_an_imported_run_computes_what_the_checkpoint_does_and_tracks(cli, checkpoint, tmp_path):
    folder, encoder, decoder, pose_encoder, pose = checkpoint
    assert cli("import", folder, "-o", tmp_path / "run", "--json").json["size"] == [WIDTH, HEIGHT]
    model, street = egodepth.load(tmp_path / "run", "cpu"), Street((WIDTH, HEIGHT), frames=4)
    clips = street.clips([1])
    expected = plain_disparities(encoder, decoder, clips.target)
    with torch.no_grad():
        torch.testing.assert_close(model.networks.depth(clips.target, clips.camera), expected, rtol=1e-4, atol=1e-4)
        before, after = model.networks.pose(clips.frames).source_from_target.matrix()[0].numpy()
    first, second, third = clips.frames.unbind(1)
    np.testing.assert_allclose(
        before, np.linalg.inv(plain_later_from_earlier(pose_encoder, pose, first, second)), atol=1e-6
    )
    np.testing.assert_allclose(after, plain_later_from_earlier(pose_encoder, pose, second, third), atol=1e-6)

    frames = [street.render(index)[0] for index in range(4)]
    assert np.abs(model.depth(frames[1]) * expected[0][0].numpy() - 1).mean() < 0.02
    path = model.track(frames, street.calibration)
    assert path.shape == (4, 4, 4) and np.linalg.norm(path[-1, :3, 3]) > 0


def test_a_stereo_resnet50_has_no_pose_network(tmp_path):
    encoder, images = backbone(3, resnet50), torch.rand(1, 3, HEIGHT, WIDTH)
    decoder = write_depth(tmp_path, encoder, (2048, 1024, 512, 256, 64, 0))
    networks, settings, _ = read_monodepth2(tmp_path)
    assert settings.encoder == "resnet50.tv_in1k" and networks.pose is None
    torch.testing.assert_close(
        networks.depth(images, None), plain_disparities(encoder, decoder, images), rtol=1e-3, atol=1e-3
    )


def test_keys_that_are_missing_extra_or_misshapen_are_named(cli, folder, tmp_path):
    weights = torch.load(folder / "depth.pth", weights_only=False)
    weights["decoder.14.conv.bias"] = weights.pop("decoder.13.conv.bias")
    torch.save(weights | {"decoder.10.conv.bias": torch.zeros(2)}, folder / "depth.pth")
    outcome = cli("import", folder, "-o", tmp_path / "run")
    assert outcome.status == 2 and not (tmp_path / "run").exists()
    for fault in (
        "missing keys decoder.13.conv.bias",
        "extra keys decoder.14.conv.bias",
        "wrong shape decoder.10.conv.bias",
    ):
        assert fault in outcome.err


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda folder: (folder / "pose.pth").unlink(), "pose.pth is missing"),
        (lambda folder: (folder / "encoder.pth").write_text("<html>"), "Can't read"),
        (lambda folder: torch.save(torch.nn.Linear(1, 1), folder / "encoder.pth"), "holds more than weights"),
        (lambda folder: torch.save({}, folder / "encoder.pth"), "height and width"),
        (lambda folder: (folder.parent / "opt.json").write_text(json.dumps({"max_depth": 10})), "max_depth 10"),
        (lambda folder: folder.rename(folder.with_name("x")) and folder.mkdir(), "no encoder.pth"),
    ],
)
def test_a_bad_folder_is_one_message(cli, folder, tmp_path, spoil, cause):
    spoil(folder)
    outcome = cli("import", folder, "-o", tmp_path / "run")
    assert outcome.status == 2 and cause in outcome.err


def test_a_run_is_replaced_only_when_asked_and_only_by_a_good_import(cli, checkpoint, tmp_path):
    for name in ("model.safetensors", "log.jsonl", "notes.txt"):
        (tmp_path / name).write_text("earlier")
    assert "--overwrite" in cli("import", checkpoint[0], "-o", tmp_path).err
    assert cli("import", tmp_path / "absent", "-o", tmp_path, "--overwrite").status == 2
    assert (tmp_path / "model.safetensors").read_text() == "earlier"
    assert cli("import", checkpoint[0], "-o", tmp_path, "--overwrite").status == 0
    assert egodepth.load(tmp_path).card.size == (WIDTH, HEIGHT)
    assert (tmp_path / "notes.txt").exists() and not (tmp_path / "log.jsonl").exists()
