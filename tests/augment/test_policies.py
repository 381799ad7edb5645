import re
from collections import Counter
from pathlib import Path

import pytest
import torch

from egodepth import UserError
from egodepth.augment import OP_SETS, Policy, Slot, load_schedule
from egodepth.data.street import Street


def seeded(seed=0):
    return torch.Generator().manual_seed(seed)


def draws(policy, count=2000):
    generator = seeded()
    return [policy.draw(generator) for _ in range(count)]


def shares(values):
    counts = Counter(values)
    return {value: count / counts.total() for value, count in counts.items()}


@pytest.fixture(scope="module")
def clips():
    return Street(size=(96, 32), frames=10).clips(range(1, 9))


def test_the_count_follows_its_distribution():
    plans = draws(Policy.from_vector([10, 3] * 38))
    assert shares(map(len, plans)) == pytest.approx({0: 0.2, 1: 0.2, 2: 0.5, 3: 0.1}, abs=0.03)


def test_slots_are_tried_in_a_random_order_until_the_count_is_used():
    slots = [Slot(op="Rain", probability=0.8), Slot(op="Fog", probability=0.4), Slot(op="Snow", probability=0)]
    fired = shares(tuple(step.op for step in plan) for plan in draws(Policy(shuffled=slots, counts=(0, 1))))
    both = 0.8 * 0.4
    assert fired == pytest.approx({("Rain",): 0.8 - both / 2, ("Fog",): 0.4 - both / 2, (): 0.2 * 0.6}, abs=0.03)


def test_slots_in_order_fire_independently():
    fired = shares(tuple(step.op for step in plan) for plan in draws(load_schedule("report-flips").at(0)))
    assert fired == pytest.approx(dict.fromkeys([(), ("FlipLR",), ("FlipUD",), ("FlipLR", "FlipUD")], 0.25), abs=0.03)


def test_trivial_draws_one_op_and_magnitude_uniformly():
    steps = [step for (step,) in draws(load_schedule("trivial").at(0))]
    assert shares(step.op for step in steps) == pytest.approx(dict.fromkeys(OP_SETS["thesis"], 1 / 19), abs=0.02)
    assert shares(step.magnitude for step in steps) == pytest.approx(dict.fromkeys(range(10), 0.1), abs=0.025)


def test_the_trace_says_what_each_clip_got(clips):
    policy = Policy(in_order=[Slot(op="invert", probability=0.5), Slot(op="FlipLR", probability=0.5)])
    result, plans = policy.trace(clips, seeded(1))
    assert len({tuple(plan) for plan in plans}) == 4
    for index, plan in enumerate(plans):
        flipped, inverted = (any(step.op == name for step in plan) for name in ("FlipLR", "Invert"))
        frames = clips.frames[index].flip(-1) if flipped else clips.frames[index]
        assert torch.equal(result.frames[index], frames)
        assert torch.equal(result.views[index], 1 - frames if inverted else frames)
        assert torch.equal(result.hint[index], clips.hint[index].flip(-1) if flipped else clips.hint[index])


def test_clean_frames_are_not_copied_when_nothing_moves(clips):
    assert load_schedule("report-color").at(0)(clips, seeded()).frames is clips.frames
    assert load_schedule("none").at(0)(clips, seeded()) is clips


@pytest.mark.parametrize("shape", [(3, 20, 30), (4, 3, 20, 30), (4, 2, 3, 20, 30)])
def test_plain_images_keep_their_shape_and_type(shape):
    images = torch.randint(256, shape, dtype=torch.uint8, generator=seeded())
    policy = Policy(in_order=[Slot(op="Invert"), Slot(op="FlipLR")])
    views, clean = policy.images(images)
    assert torch.equal(clean, images.flip(-1)) and torch.equal(views, 255 - clean)
    assert policy.images(images.half() / 255)[0].dtype == torch.half


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Slot(op="Rian"), "Did you mean 'Rain'"),
        (lambda: Slot(op="Rain", magnitude=10), "from 0 to 9"),
        (lambda: Slot(op="Rain", magnitude=(7, 2)), "from 0 to 9"),
        (lambda: Policy(counts=(0.5, 0.2)), "add up to 1"),
        (lambda: Policy.from_vector([11, 0] * 38), "from 0 to 10"),
        (lambda: Policy().images(torch.zeros(20, 30, 3)), "shape"),
        (lambda: Policy().images(torch.full((3, 20, 30), -0.4)), "before you normalise"),
    ],
)
def test_mistakes(make, message):
    with pytest.raises(UserError, match=message):
        make()


def test_the_manuals_schedule_file_loads(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    formats = (Path(__file__).parents[2] / "docs/formats.md").read_text(encoding="utf-8")
    Path("shown.json").write_text(re.search(r"## Schedule\n\n```json\n(.*?)```", formats, re.S)[1])
    assert len(load_schedule("shown.json").segments) == 2
