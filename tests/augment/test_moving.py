"""Ops that move pixels keep the camera, the poses and the hints true."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image

from egodepth.augment import OPS, Policy, Slot, as_clips
from egodepth.augment.ops.moving import rotate_by
from egodepth.data.street import Street
from egodepth.geometry import Camera, reproject, warp

MOVING = ["FlipLR", "FlipUD", "ScaleCrop", "Stretch", "Zoom", "Rotate"]


@pytest.fixture(scope="module")
def clips():
    """Off centre, with pixels twice as tall as wide, on a bend: no mistake can hide behind a symmetry."""
    clips = Street(size=(320, 192), frames=4, pan=2, sway=1).clips([1, 2])
    frames = clips.frames[..., ::2, 40:].contiguous()
    step, corner = torch.tensor([1, 2]), torch.tensor([40, 0])
    camera = Camera(clips.camera.focal / step, (clips.camera.centre - corner) / step)
    return replace(clips, frames=frames, views=frames, camera=camera, hint=clips.hint[:, ::2, 40:].contiguous())


def warp_error(clips):
    depth, motion = 1 / clips.hint.clamp(min=1e-4), clips.source_from_target[:, 0]
    pixels = reproject(depth, clips.camera, motion)
    seen = ((pixels >= 0) & (pixels <= torch.tensor([279, 95]))).all(-1) & (clips.hint > 0)
    return (warp(clips.sources[0], depth, clips.camera, motion) - clips.target).abs().mean(1)[seen].mean()


@pytest.mark.parametrize("names", [*([name] for name in MOVING), MOVING, MOVING[::-1]])
def test_true_depth_and_pose_still_warp_the_source_onto_the_target(names, clips):
    policy = Policy(in_order=[Slot(op=name, magnitude=9) for name in names])
    moved = policy(clips, torch.Generator().manual_seed(1))
    assert warp_error(moved) < 1.15 * warp_error(clips)
    stale = replace(moved, camera=clips.camera, source_from_target=clips.source_from_target)
    assert warp_error(stale) > 1.3 * warp_error(moved)
    assert torch.allclose(moved.source_from_target.rotation.det(), torch.ones(()), atol=1e-5)


@pytest.mark.parametrize("name", MOVING)
def test_hints_never_blend_with_holes(name, clips):
    hint = 2.0 * (torch.rand(clips.hint.shape, generator=torch.Generator().manual_seed(0)) < 0.5)
    assert OPS[name](replace(clips, hint=hint), 9, torch.Generator()).hint.unique().tolist() == [0, 2]


def test_scale_crop_is_a_crop_of_pillows_enlargement():
    rgb = np.random.default_rng(0).integers(256, size=(128, 416, 3), dtype=np.uint8)
    clips = as_clips(torch.tensor(rgb).permute(2, 0, 1))
    for magnitude in range(10):
        moved = OPS["ScaleCrop"](clips, magnitude, torch.Generator().manual_seed(magnitude))
        size = np.floor(np.array([416, 128]) * (1.05 + 0.015 * magnitude)).astype(int)
        factors = size / [416, 128]
        left, top = (clips.camera.scaled(*factors.tolist()).centre - moved.camera.centre)[0].round().int().tolist()
        expected = np.array(Image.fromarray(rgb).resize(size.tolist(), Image.BILINEAR))[top:, left:][:128, :416]
        assert np.abs((moved.views[0, 0] * 255).round().permute(1, 2, 0).numpy() - expected).max() <= 1


@pytest.mark.parametrize("degrees", [0, 7, -40, 73, 90, 180, 200])
def test_rotation_zooms_just_enough(degrees, clips):
    y, x = torch.meshgrid(torch.linspace(-1, 1, 96), torch.linspace(-1, 1, 280), indexing="ij")
    places = (torch.stack([x, y, x]) / 2 + 0.5).expand(2, 1, 3, 96, 280)
    turned = rotate_by(replace(clips, views=places), torch.full((2,), math.radians(degrees))).views * 2 - 1
    assert turned.abs().max() == pytest.approx(1, abs=1e-4)
    # Where a border was filled in, the ramps would bend.
    assert turned.diff(2, -1).abs().max() < 1e-4 and turned.diff(2, -2).abs().max() < 1e-4
