"""Laws that hold for any chain of ops and any schedule."""

from dataclasses import replace

import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from egodepth.augment import OPS, Policy, Schedule, Segment, Slot, as_clips, load_schedule
from egodepth.geometry import Camera, Rigid, reproject

quick = settings(derandomize=True, database=None, deadline=None, max_examples=30)
MOVING = ["FlipLR", "FlipUD", "ScaleCrop", "Stretch", "Zoom", "Rotate"]

seeds, magnitudes = st.integers(0, 2**32), st.integers(0, 9)
slots = st.builds(
    Slot,
    op=st.sampled_from(list(OPS)),
    probability=st.floats(0, 1),
    magnitude=magnitudes | st.tuples(magnitudes, magnitudes).map(sorted),
)
counts = st.lists(st.integers(0, 9), min_size=1, max_size=5).filter(any).map(lambda ns: [n / sum(ns) for n in ns])
policies = st.builds(Policy, in_order=st.lists(slots, max_size=3), shuffled=st.lists(slots, max_size=4), counts=counts)
segments = st.lists(st.builds(Segment, epochs=st.integers(1, 40), policy=policies), min_size=1, max_size=4)


def chains(names):
    certain = st.builds(Slot, op=st.sampled_from(names), magnitude=magnitudes)
    return st.builds(Policy, in_order=st.lists(certain, min_size=1, max_size=5))


def seeded(seed):
    return torch.Generator().manual_seed(seed)


@quick
@given(chains(list(OPS)), st.integers(2, 40), st.integers(2, 40), st.sampled_from([None, 0, 1e-6, 5, 1e6]), seeds)
def test_any_chain_gives_seeded_pictures_in_range(policy, height, width, depth, seed):
    images = torch.rand(2, 3, height, width, generator=seeded(seed))
    clips = as_clips(images.clone(), depth=None if depth is None else depth * images[:, 0])
    result = policy(clips, seeded(seed))
    assert result.views.shape == clips.views.shape and ((result.views >= 0) & (result.views <= 1)).all()
    assert torch.equal(result.views, policy(clips, seeded(seed)).views)
    assert torch.equal(clips.frames[:, 0], images)


@quick
@given(chains(MOVING), st.tuples(*[st.floats(30, 90)] * 2), st.tuples(*[st.floats(10, 20)] * 2), seeds)
def test_after_any_moves_a_point_lands_on_the_same_spot_of_the_source(policy, focal, centre, seed):
    """Each pixel's colour is where it first was, so the moved frames tell where a new pixel came from."""
    y, x = torch.meshgrid(torch.arange(24.0), torch.arange(32.0), indexing="ij")
    camera, wall = Camera(torch.tensor([focal]), torch.tensor([centre])), torch.full((1, 24, 32), 10.0)
    motion = Rigid.from_axis_angle(*(torch.rand(2, 1, 1, 3, generator=seeded(seed)) * 0.02 - 0.01))
    clips = replace(as_clips(torch.stack([x, y, x]) / 32), camera=camera, source_from_target=motion)
    moved = policy(clips, seeded(seed))

    place = moved.frames[0, 0, :2, 12:14, 16:18] * 32
    origin, steps = place[:, 0, 0], torch.stack([place[:, 0, 1], place[:, 1, 0]], 1) - place[:, 0, :1]
    landed = reproject(wall, moved.camera, moved.source_from_target[:, 0])[0, 12, 16] - torch.tensor([16, 12])
    ray = torch.cat([(origin - camera.centre[0]) / camera.focal[0], torch.ones(1)])
    expected = camera.project(motion[:, 0] @ (10 * ray.view(1, 3, 1, 1))).flatten()
    torch.testing.assert_close(origin + steps @ landed, expected, atol=0.01, rtol=0)


@quick
@given(policies, seeds)
def test_a_draw_keeps_to_its_policy(policy, seed):
    steps, most = policy.draw(seeded(seed)), max(count for count, chance in enumerate(policy.counts) if chance)
    assert sum(slot.probability == 1 for slot in policy.in_order) <= len(steps) <= len(policy.in_order) + most
    for step in steps:
        own = [slot for slot in policy.in_order + policy.shuffled if (slot.op, slot.probability) == step[:2]]
        ranges = [torch.tensor(slot.magnitude).aminmax() for slot in own]
        assert step.probability > 0 and any(low <= step.magnitude <= high for low, high in ranges)


@quick
@given(segments, st.text() | st.sampled_from(['{\n "op": 1}', "[\n 1]"]))
def test_a_schedule_survives_its_file_and_gives_each_segment_its_share(tmp_path_factory, segments, description):
    path, schedule = tmp_path_factory.getbasetemp() / "any.json", Schedule(segments=segments, description=description)
    schedule.save(path)
    assert load_schedule(path) == schedule
    by_epoch = [segment.policy for segment in schedule.segments for _ in range(segment.epochs)]
    for epoch, policy in enumerate(by_epoch):
        assert schedule.at_epoch(epoch) is schedule.at((epoch + 0.99) / len(by_epoch)) is policy
