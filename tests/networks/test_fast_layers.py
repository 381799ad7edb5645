"""Each layer with a derivative of its own, against the plain form."""

import pytest
import timm
import torch
import torch.nn.functional as F

from egodepth.networks.encoder import Encoder
from egodepth.networks.layers import Depthwise, Head
from egodepth.networks.pooling import LeanPool
from egodepth.networks.unet import UNet

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU"))]
PRECISIONS = [(torch.float32, 1e-5), (torch.bfloat16, 1e-2)]


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def features_of(dtype, layout=torch.channels_last):
    return torch.randn(2, 8, 6, 9, dtype=dtype).contiguous(memory_format=layout).requires_grad_()


def assert_same_gradients(ours, plain, inputs, tolerance):
    weights = torch.randn_like(ours)
    for found, expected in zip(*(torch.autograd.grad(x, inputs, weights) for x in (ours, plain)), strict=True):
        assert (found - expected).norm() < tolerance * expected.norm()


@pytest.mark.parametrize(("dtype", "tolerance"), PRECISIONS)
@pytest.mark.parametrize("layout", [torch.channels_last, torch.contiguous_format])
@pytest.mark.parametrize(("outputs", "kernel", "padding"), [(2, 3, 1), (1, 1, 0), (1, 3, 0), (1, 3, 1), (1, 5, 2)])
def test_a_head_computes_in_float32_under_autocast(outputs, kernel, padding, layout, dtype, tolerance):
    layer, features = Head(8, outputs, kernel, padding), features_of(dtype, layout)
    with torch.autocast("cpu"):
        ours = layer(features)
    plain = F.conv2d(features.float(), layer.weight, layer.bias, padding=padding)
    torch.testing.assert_close(ours, plain)
    assert_same_gradients(ours, plain, (features, layer.weight, layer.bias), tolerance)


@pytest.mark.parametrize(("dtype", "tolerance"), PRECISIONS)
@pytest.mark.parametrize(
    ("kernel", "more"),
    [(3, {}), (5, {}), (7, {}), ((3, 5), {}), (5, {"stride": 2}), (5, {"dilation": 2}), (7, {"bias": True})],
)
def test_a_depthwise_layer_matches_a_plain_convolution(kernel, more, dtype, tolerance):
    layer, features = Depthwise(8, 8, kernel, padding=2, groups=8, **{"bias": False} | more), features_of(dtype)
    with torch.autocast("cpu"):
        ours = layer(features)
    plain = F.conv2d(features.float(), layer.weight, layer.bias, layer.stride, 2, layer.dilation, 8)
    assert ours.dtype == dtype and (ours - plain).norm() < tolerance * plain.norm()
    assert_same_gradients(ours, plain, (features, *layer.parameters()), tolerance)


@pytest.mark.parametrize("size", [(7, 10), (128, 256), (129, 256)])
@pytest.mark.parametrize("layout", [torch.channels_last, torch.contiguous_format])
def test_pooling_matches_pytorchs_on_both_sides_of_16_bits(size, layout):
    features = torch.randn(2, 2, *size).contiguous(memory_format=layout).requires_grad_()
    ours, plain = LeanPool(3, 2, 1)(features), F.max_pool2d(features, 3, 2, 1)
    assert torch.equal(ours, plain)
    assert_same_gradients(ours, plain, (features,), 1e-6)


def test_an_encoder_that_pools_before_its_relu_matches_timms():
    encoder = Encoder("resnet10t", (0, 1), deepest_only=True).double()
    timms, images = timm.create_model("resnet10t", features_only=True).double(), torch.rand(2, 3, 45, 70).double()
    timms.load_state_dict(encoder.body.state_dict())
    (ours,), plain = encoder(images).values(), timms(images)[-1]
    assert isinstance(encoder.body.act1, LeanPool)
    torch.testing.assert_close(ours, plain)
    torch.testing.assert_close(
        torch.autograd.grad(ours.square().sum(), list(encoder.parameters())),
        torch.autograd.grad(plain.square().sum(), list(timms.parameters())),
    )


def plain_unet(network, images):
    def conv(layer, x):
        return F.conv2d(F.pad(x, (1, 1, 1, 1), "reflect"), layer.weight, layer.bias)

    skips, outputs = network.encoder(images), []
    x = skips[5]
    for level in reversed(range(5)):
        x = F.interpolate(F.elu(conv(network.narrow[level], x)), scale_factor=2)
        x = F.elu(conv(network.merge[level], torch.cat([x, skips[level]], 1) if level else x))
        outputs += [0.01 + 9.99 * conv(network.heads[level], x)[:, 0].sigmoid()] if level < 4 else []
    return outputs[::-1]


@pytest.mark.parametrize("device", DEVICES)
def test_the_unet_matches_the_papers_decoder(device):
    network = UNet(Encoder("test_resnet.r160_in1k")).to(device, torch.float64, memory_format=torch.channels_last)
    images, parameters = torch.rand(2, 3, 64, 96, dtype=torch.float64, device=device), list(network.parameters())
    ours, plain = network(images, None), plain_unet(network, images)
    weights = [torch.randn_like(maps) for maps in plain]
    torch.testing.assert_close(ours, plain)
    torch.testing.assert_close(*(torch.autograd.grad(maps, parameters, weights) for maps in (ours, plain)))
