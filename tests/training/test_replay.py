"""Steps that are replayed on a GPU, against the same steps run plainly."""

import copy

import pytest
import torch
from torch import nn

from egodepth.augment import load_schedule
from egodepth.data.inputs import Selection, open_inputs
from egodepth.geometry import Camera
from egodepth.training.material import gather
from egodepth.training.optimiser import Optimiser
from egodepth.training.recipe import OptimiserSettings
from egodepth.training.replay import Replay
from egodepth.training.resolve import PRESETS, Situation, resolve
from egodepth.training.trainer import Trainer, fresh_networks

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
GPU = torch.device("cuda")


@pytest.fixture(autouse=True)
def repeatable_convolutions():
    with torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False):
        yield


def test_new_values_are_replayed_and_new_shapes_or_constants_recorded_again():
    calls = []

    def step(camera, sign, factor):
        calls.append(sign)
        return {"sum": sign * factor * (camera.focal + camera.centre).sum()}

    cases = [(rows, sign, float(n)) for rows, sign in ((2, 1), (3, 1), (3, -1)) for n in range(1, 5)]
    replay = Replay(step, GPU)
    found = [replay(Camera(*torch.full((2, rows, 2), n, device=GPU)), sign, n) for rows, sign, n in cases]
    assert [each["sum"].item() for each in found] == [sign * n * n * 4 * rows for rows, sign, n in cases]
    assert len(calls) == 6


def test_rates_dropout_and_skipped_steps_are_those_of_plain_steps():
    start = nn.Sequential(nn.Conv2d(3, 16, 3, bias=False), nn.BatchNorm2d(16), nn.Dropout2d(), nn.Conv2d(16, 16, 1))
    batches = torch.rand(8, 2, 3, 8, 8, device=GPU)
    batches[4] = torch.nan

    def trained(wrap):
        net = copy.deepcopy(start).to(GPU)
        optimiser = Optimiser(net, OptimiserSettings(rate=0.01, muon=True, clip=0.1, weight_decay=0.1))

        def step(images, factor):
            optimiser.begin()
            return {"finite": optimiser.step(net(images).square().mean(), factor).float()}

        step = wrap(step)
        for number, images in enumerate(batches):
            torch.manual_seed(number)
            assert step(images, 0.5**number)["finite"] == (number != 4)
        return net.state_dict()

    torch.testing.assert_close(trained(lambda step: Replay(step, GPU)), trained(lambda step: step), atol=1e-5, rtol=0)


@pytest.mark.parametrize("preset", PRESETS)
def test_each_presets_replayed_step_is_its_plain_step(drive, preset):
    """Each step starts from the same weights, since a GPU's sums vary in their last bits and training spreads that."""
    wishes = {"preset": preset, "size": "128x64", "batch": 4, "precision": "float32", "networks": {"pretrained": False}}
    recipe = resolve(wishes, Situation(24, (320, 96)))
    material, schedule = gather(recipe, open_inputs([drive], Selection(fov=80))), load_schedule(recipe.schedule)
    replayed, plain = (Trainer(recipe, fresh_networks(recipe), material, schedule, GPU) for _ in range(2))

    def weights(trainer):
        return torch.cat([each.detach().flatten() for each in trainer.optimiser.parameters.values()])

    with replayed.feed.running(0, 0), plain.feed.running(0, 0):
        for number in range(12):
            if number == 9:
                replayed.load_state_dict(copy.deepcopy(replayed.state_dict()))
            plain.load_state_dict(replayed.state_dict())
            plain.learn, before = plain._learn, weights(plain)
            figures = replayed.step(number, number / 12), plain.step(number, number / 12)
            torch.testing.assert_close(*figures, atol=1e-4, rtol=1e-3)
            assert (weights(replayed) - weights(plain)).norm() < 0.1 * (weights(plain) - before).norm()
    assert replayed.learn.graph is not None
