import pytest
import timm
import torch
from safetensors.torch import save_file
from torch import nn

from egodepth.errors import UserError
from egodepth.geometry import Camera
from egodepth.networks import NetworkSettings, build_networks, pretrained
from egodepth.networks.fold import for_inference

TINY = "test_resnet.r160_in1k"
CAMERA = Camera(torch.full((2, 2), 50.0), torch.tensor([[34.5, 22.0]]).expand(2, 2))


@pytest.fixture(autouse=True)
def no_hub(monkeypatch):
    def offline(*_):
        raise ConnectionError

    monkeypatch.setattr(pretrained, "hf_hub_download", offline)
    torch.manual_seed(0)


def build(**settings):
    return build_networks(NetworkSettings(**settings), pretrained=False)


def shake_norms(module):
    for norm in module.modules():
        if isinstance(norm, nn.BatchNorm2d):
            for values, low, high in (
                (norm.weight, 0.4, 0.8),
                (norm.running_var, 0.8, 2),
                (norm.running_mean, -0.2, 0.2),
            ):
                nn.init.uniform_(values, low, high)
    return module


@pytest.mark.parametrize(
    ("depth", "encoder", "scales"),
    [("dispnet", None, 4), ("geonet", None, 4), ("unet", TINY, 4), ("unet", "test_convnext", 4), ("lite", None, 1)],
)
def test_a_depth_network_takes_any_size_and_all_of_it_learns(depth, encoder, scales):
    network = build(depth=depth, encoder=encoder).depth
    with torch.autocast("cpu"):
        outputs = network(torch.rand(2, 3, 45, 70), CAMERA)
    assert [maps.shape[1:] for maps in outputs] == [(45, 70), (23, 35), (12, 18), (6, 9)][:scales]
    assert all(maps.dtype == torch.float32 and (maps > 0).all() for maps in outputs)
    assert len(outputs[0].unique()) > 2000, "bfloat16 would leave a few hundred values"
    sum(maps.mean() for maps in outputs).backward()
    assert [name for name, value in network.named_parameters() if value.grad is None] == []


@pytest.mark.parametrize("encoder", [TINY, "test_vit", "swin_tiny_patch4_window7_224"])
def test_the_unet_takes_transformers_and_tiny_pictures(encoder):
    with torch.no_grad():
        assert build(depth="unet", encoder=encoder).depth.eval()(torch.rand(1, 3, 20, 33), CAMERA[:1])[0].shape == (
            1,
            20,
            33,
        )


def test_lite_knows_its_camera():
    network, images = build(depth="lite").depth.eval(), torch.rand(2, 3, 45, 70)
    assert not torch.allclose(network(images, CAMERA)[0], network(images, Camera(2 * CAMERA.focal, CAMERA.centre))[0])


@pytest.mark.parametrize("frames", [3, 5])
@pytest.mark.parametrize("pose", ["poseexp", "geonet", "resnet"])
def test_a_pose_network_gives_exact_rotations_under_autocast(pose, frames):
    settings = {"pose": pose, "pose_encoder": TINY, "frames": frames, "explainability": pose == "poseexp"}
    network = build(depth="unet", encoder=TINY, **settings).pose
    with torch.autocast("cpu"):
        motion = network(torch.rand(2, frames, 3, 45, 70))
    rotation, translation = motion.source_from_target.rotation, motion.source_from_target.translation
    assert translation.shape == (2, frames - 1, 3) and translation.dtype == rotation.dtype == torch.float32
    assert torch.allclose(rotation @ rotation.mT, torch.eye(3), atol=1e-6)
    if pose == "poseexp":
        assert [mask.shape[1:] for mask in motion.explainability][::3] == [(frames - 1, 45, 70), (frames - 1, 6, 9)]


def test_the_pair_network_inverts_the_motion_to_an_earlier_frame():
    network, views = (
        build(depth="unet", encoder=TINY, pose="resnet", pose_encoder=TINY).pose.eval(),
        torch.rand(1, 4, 3, 32, 64),
    )
    onwards, back = network(views[:, :3]).source_from_target[:, 1], network(views[:, 1:]).source_from_target[:, 0]
    assert torch.allclose((back @ onwards).matrix(), torch.eye(4), atol=1e-6)
    assert onwards.translation.norm() > 1e-4


@pytest.mark.parametrize(
    ("depth", "encoder"), [("lite", None), ("unet", None), ("unet", "test_efficientnet"), ("geonet", None)]
)
def test_folding_keeps_the_outputs_and_leaves_the_original_alone(depth, encoder):
    network, images = shake_norms(build(depth=depth, encoder=encoder).depth), torch.rand(2, 3, 45, 70)
    folded = for_inference(network)
    assert network.training and any(isinstance(layer, nn.BatchNorm2d) for layer in network.modules())
    assert not any(isinstance(layer, nn.BatchNorm2d) for layer in folded.modules())
    with torch.no_grad():
        torch.testing.assert_close(folded(images, CAMERA), network.eval()(images, CAMERA), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("encoder", [TINY, "test_convnext.r160_in1k"])
def test_a_local_file_fills_both_encoders(tmp_path, encoder):
    published = shake_norms(timm.create_model(encoder)).eval()
    save_file(published.state_dict(), tmp_path / "w.safetensors")
    settings = NetworkSettings(
        depth="unet", encoder=encoder, pose="resnet", pose_encoder=encoder, weights=tmp_path / "w.safetensors"
    )
    networks, images = build_networks(settings, pretrained=True).eval(), torch.rand(1, 3, 64, 64)
    mean, deviation = (torch.tensor(published.pretrained_cfg[key])[:, None, None] for key in ("mean", "std"))
    expected = published.forward_intermediates((images - mean) / deviation, intermediates_only=True)[-1]
    torch.testing.assert_close(networks.depth.encoder(images)[5], expected, rtol=1e-3, atol=1e-4)
    torch.testing.assert_close(networks.pose.encoder(images.repeat(1, 2, 1, 1))[5], expected, rtol=1e-3, atol=1e-4)


def test_weights_that_cannot_be_had_are_an_error_with_its_cure(tmp_path):
    state = timm.create_model(TINY).state_dict()
    del state["bn1.weight"]
    save_file(state, tmp_path / "short")
    (tmp_path / "text").write_text("not weights")
    causes = {
        None: "Can't download.*networks.weights=FILE",
        "short": "missing keys bn1.weight",
        "text": "Can't read",
        "absent": "Can't read",
    }
    for name, cause in causes.items():
        with pytest.raises(UserError, match=cause):
            build_networks(
                NetworkSettings(depth="unet", encoder=TINY, weights=name and tmp_path / name), pretrained=True
            )


@pytest.mark.parametrize("depth", ["unet", "lite", "vit"])
def test_a_name_outside_timms_registry_is_refused(depth, tmp_path):
    with pytest.raises(UserError, match="Unknown timm encoder"):
        build(depth=depth, encoder=f"local-dir:{tmp_path}")


def test_a_misspelt_encoder_gets_a_suggestion():
    with pytest.raises(UserError, match=r"Did you mean 'resnet18\.tv_in1k'"):
        build(depth="unet", encoder="resnet18.tv_in1")
