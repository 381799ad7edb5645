"""Laws that hold for any camera, motion and depth."""

import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation
from torch.testing import assert_close

from egodepth.geometry import Camera, Rigid, reproject, sample, warp
from egodepth.geometry.normals import depth_to_normals, normals_to_depth

quick = settings(derandomize=True, database=None, deadline=None, max_examples=30)


def vectors(count, low, high):
    return st.tuples(*[st.floats(low, high)] * count).map(lambda values: torch.tensor([values], dtype=torch.float64))


def noise(low, high, *shape):
    return low + (high - low) * torch.rand(shape, dtype=torch.float64, generator=torch.Generator().manual_seed(0))


cameras = st.builds(Camera, vectors(2, 20, 2000), vectors(2, -5, 15))
motions = st.builds(Rigid.from_axis_angle, vectors(3, -7, 7), vectors(3, -100, 100))
sizes = st.tuples(st.integers(3, 12), st.integers(3, 12))


@quick
@given(vectors(3, -7, 7))
def test_rotations_are_scipys_at_any_angle(vector):
    for ours, theirs in ((Rigid.from_axis_angle, Rotation.from_rotvec), (Rigid.from_euler, euler)):
        assert_close(ours(vector, vector).rotation, torch.from_numpy(theirs(vector.numpy()).as_matrix()))


def euler(angles):
    return Rotation.from_euler("XYZ", angles)


@quick
@given(motions, motions)
def test_motions_compose_and_undo_each_other(first, second):
    points = noise(-9, 9, 1, 3, 2, 2)
    assert_close((second @ first) @ points, second @ (first @ points))
    assert_close((first.inverse() @ second.inverse()) @ ((second @ first) @ points), points)


@quick
@given(cameras, sizes, st.floats(0.1, 10), st.floats(0.1, 10))
def test_a_pixels_point_projects_back_onto_it_at_any_size(camera, size, x, y):
    points = camera.unproject(noise(0.01, 1000, 1, *size))
    pixels = torch.stack(torch.meshgrid(*map(torch.arange, size[::-1]), indexing="xy"), -1)[None].double()
    assert_close(camera.project(points), pixels)
    assert_close(camera.scaled(x, y).project(points), (pixels + 0.5) * pixels.new_tensor([x, y]) - 0.5)


@quick
@given(cameras, sizes, vectors(6, -0.1, 0.1), st.floats(0.01, 100), st.sampled_from(["border", "zeros"]))
def test_warping_is_its_plain_form_in_any_unit_of_length(camera, size, vector, unit, outside):
    image, depth = noise(0, 1, 1, 3, *size), noise(2, 50, 1, *size)
    motion, scaled = (Rigid.from_axis_angle(vector[:, :3], factor * vector[:, 3:]) for factor in (1, unit))
    plain = sample(image, reproject(depth, camera, motion), outside)
    assert_close(warp(image, unit * depth, camera, scaled, outside), plain)


@quick
@given(cameras, sizes, vectors(2, -0.4, 0.4), st.floats(0.1, 100))
def test_any_plane_gives_its_normal_and_keeps_its_depth(camera, size, tilt, distance):
    normal = torch.nn.functional.normalize(torch.cat([tilt, -tilt.new_ones(1, 1)], 1))[..., None, None]
    depth = -distance / (camera.rays(*size) * normal).sum(1)
    normals = depth_to_normals(depth, camera)
    assert_close(normals, normal.expand_as(normals), atol=1e-5, rtol=0)
    assert_close(normals_to_depth(depth, normals, camera, noise(0, 1, 1, 3, *size)), depth)
