import copy

import pytest
import torch
from torch import nn

from egodepth.training.optimiser import Optimiser
from egodepth.training.recipe import OptimiserSettings


def network():
    torch.manual_seed(0)
    return nn.Sequential(nn.Conv2d(3, 16, 3, bias=False), nn.BatchNorm2d(16), nn.Conv2d(16, 16, 1))


def step(optimiser, net, images):
    optimiser.begin()
    return optimiser.step(net(images).square().mean(), 0.0)


def test_fused_clipped_steps_match_plain_adam():
    ours, plain = network().to(memory_format=torch.channels_last), network()
    optimiser, adam = (
        Optimiser(ours, OptimiserSettings(rate=0.01, clip=0.1)),
        torch.optim.Adam(plain.parameters(), 0.01),
    )
    for images in torch.rand(5, 2, 3, 8, 8):
        assert step(optimiser, ours, images)
        adam.zero_grad()
        plain(images).square().mean().backward()
        assert nn.utils.clip_grad_norm_(plain.parameters(), 0.1) > 0.1
        adam.step()
    torch.testing.assert_close(ours.state_dict(), plain.state_dict(), atol=1e-4, rtol=1e-3, check_stride=False)


@pytest.mark.parametrize("poison", [float("nan"), float("inf")])
def test_a_step_that_is_not_finite_leaves_no_trace(poison):
    net = network()
    optimiser = Optimiser(net, OptimiserSettings(weight_decay=0.1, muon=True))
    step(optimiser, net, torch.rand(2, 3, 8, 8))

    def state():
        weights = {name: value for name, value in net.state_dict().items() if "tracked" not in name}
        return copy.deepcopy({**weights, **optimiser.state_dict()})

    before = state()
    assert not step(optimiser, net, torch.full((2, 3, 8, 8), poison))
    torch.testing.assert_close(state(), before, atol=0, rtol=0)


def test_muon_matches_pytorchs_on_a_matrix():
    torch.manual_seed(0)
    ours = nn.Sequential(nn.Linear(3, 24), nn.Linear(24, 40, bias=False))
    ours[0].bias.requires_grad_(False)
    theirs, start = copy.deepcopy(ours), ours[1].weight.detach().clone()
    optimiser = Optimiser(ours, OptimiserSettings(rate=0.01, muon=True, weight_decay=0.1))
    muon = torch.optim.Muon(theirs[1].parameters(), 0.01, 0.1, momentum=0.9, adjust_lr_fn="match_rms_adamw")
    for gradient in torch.randn(3, 40, 24):
        optimiser.begin()
        optimiser.step((ours[1].weight * gradient).sum(), 0.0)
        theirs[1].weight.grad = gradient
        muon.step()
    assert (ours[1].weight - theirs[1].weight).norm() < 0.05 * (theirs[1].weight - start).norm()
