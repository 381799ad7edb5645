import pytest
import torch
from kornia.geometry import axis_angle_to_rotation_matrix, depth_to_3d, project_points, warp_frame_depth
from scipy.spatial.transform import Rotation
from torch.autograd import gradcheck

from egodepth.geometry import Camera, Rigid, reproject, sample, warp
from egodepth.geometry.normals import depth_to_normals, normals_to_depth

CAMERA = Camera(torch.tensor([[20.0, 23.0], [31.0, 28.0]]).double(), torch.tensor([[7.2, 4.1], [8.5, 5.5]]).double())


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def rand(*shape):
    return torch.rand(*shape, dtype=torch.float64)


def motion(size=0.05):
    return Rigid.from_axis_angle(size * (rand(2, 3) - 0.5), 4 * size * (rand(2, 3) - 0.5))


def plane(normal, height=11, width=16):
    normal = torch.nn.functional.normalize(torch.tensor(normal).double(), dim=0)[:, None, None]
    return -2 / (CAMERA.rays(height, width) * normal).sum(1), normal


def test_axis_angle_matches_kornia():
    vector = 2 * rand(5, 3) - 1
    rotation = Rigid.from_axis_angle(vector, vector).rotation
    assert torch.allclose(rotation, axis_angle_to_rotation_matrix(vector), atol=1e-5)


def test_euler_angles_match_scipy():
    angles = 2 * rand(4, 2, 3) - 1
    expected = Rotation.from_euler("XYZ", angles.reshape(-1, 3).numpy()).as_matrix()
    assert torch.allclose(Rigid.from_euler(angles, angles).rotation.flatten(0, 1), torch.from_numpy(expected))


@pytest.mark.parametrize("make", [Rigid.from_axis_angle, Rigid.from_euler])
def test_rotations_have_the_right_gradient_at_zero(make):
    assert gradcheck(lambda v: make(v, v).matrix(), torch.zeros(1, 3, dtype=torch.float64, requires_grad=True))


def test_motions_compose_and_invert_as_matrices_do():
    a, b = motion(1), motion(1)
    assert torch.allclose((a @ b.inverse()).matrix(), a.matrix() @ b.matrix().inverse())
    assert torch.equal(Rigid.from_matrix(a.matrix()).matrix(), a.matrix())


def test_unprojection_and_projection_match_kornia():
    depth = 1 + rand(2, 11, 16)
    points = CAMERA.unproject(depth)
    assert torch.allclose(points, depth_to_3d(depth[:, None], CAMERA.matrix()))
    moved = motion() @ points
    expected = project_points(moved[0].flatten(1).T, CAMERA.matrix()[:1])
    assert torch.allclose(CAMERA.project(moved)[0].flatten(0, 1), expected, atol=1e-5)


def test_a_halved_camera_sees_the_mean_ray_of_each_block():
    assert torch.allclose(CAMERA.scaled(0.5, 0.5).rays(5, 8), torch.nn.functional.avg_pool2d(CAMERA.rays(10, 16), 2))


def test_a_step_sideways_shifts_a_wall_by_whole_pixels():
    image, camera = rand(1, 3, 11, 16), CAMERA[:1]
    step = Rigid(torch.eye(3).double()[None], torch.tensor([[0.5, 0, 0]]).double())
    warped = warp(image, torch.full((1, 11, 16), 5.0).double(), camera, step, "zeros")
    assert torch.allclose(warped[..., :-2], image[..., 2:])
    assert warped[..., -1].abs().max() < 1e-9


def test_warping_matches_kornia():
    image, depth, pose = rand(2, 3, 11, 16), 1 + rand(2, 11, 16), motion()
    expected = warp_frame_depth(image, depth[:, None], pose.matrix(), CAMERA.matrix())
    assert torch.allclose(warp(image, depth, CAMERA, pose, "zeros"), expected, atol=1e-5)


@pytest.mark.parametrize("outside", ["border", "zeros"])
def test_warping_matches_its_plain_form_in_value_and_gradient(outside):
    inputs = [x.requires_grad_() for x in (rand(2, 3, 11, 16), 1 + rand(2, 11, 16), 0.2 * rand(2, 6) - 0.1)]
    image, depth, vector = inputs
    pose, weights = Rigid.from_axis_angle(vector[:, :3], vector[:, 3:]), rand(2, 3, 11, 16)
    fast, plain = warp(image, depth, CAMERA, pose, outside), sample(image, reproject(depth, CAMERA, pose), outside)
    torch.testing.assert_close(fast, plain)
    torch.testing.assert_close(*(torch.autograd.grad(x, inputs, weights, retain_graph=True) for x in (fast, plain)))


def test_points_behind_the_camera_warp_to_finite_values():
    depth = (0.5 + rand(2, 11, 16)).requires_grad_()
    back = Rigid(torch.eye(3).double().expand(2, 3, 3), torch.tensor([[0, 0, -1.0]]).double().expand(2, 3))
    warped = warp(rand(2, 3, 11, 16), depth, CAMERA, back)
    assert warped.isfinite().all() and torch.autograd.grad(warped.sum(), depth)[0].isfinite().all()


@pytest.mark.parametrize("direction", [(0, 0, -1), (0.4, -0.7, -1), (-0.9, 0.3, -1)])
def test_a_plane_gives_its_exact_normal_and_comes_back_as_the_same_depth(direction):
    depth, normal = plane(direction)
    normals = depth_to_normals(depth, CAMERA)
    assert torch.allclose(normals, normal.expand_as(normals), atol=1e-9)
    assert torch.allclose(normals_to_depth(depth, normals, CAMERA, rand(2, 3, 11, 16)), depth, rtol=1e-9)


def test_normals_flatten_a_spike_but_keep_a_step_that_the_image_shows():
    flat, normal = plane((0, 0, -1))
    normals, image = normal.expand(2, 3, 11, 16), torch.zeros(2, 3, 11, 16).double()
    spiked, stepped = flat.clone(), flat.clone()
    spiked[:, 5, 5], stepped[..., 8:] = 9, 4
    assert torch.allclose(normals_to_depth(spiked, normals, CAMERA, image)[:, 5, 5], flat[:, 5, 5])
    image[..., 8:] = 1
    assert torch.allclose(normals_to_depth(stepped, normals, CAMERA, image), stepped, atol=1e-3)


def test_the_normal_layers_have_the_right_gradient():
    image, camera = rand(1, 3, 5, 6), CAMERA[:1]
    depth = (2 + 0.1 * rand(1, 5, 6)).requires_grad_()
    assert gradcheck(lambda d: normals_to_depth(d, depth_to_normals(d, camera), camera, image), depth, fast_mode=True)
