"""The objective against the papers' formulas, written plainly."""

from dataclasses import replace

import pytest
import torch
import torch.nn.functional as F
from kornia.geometry import warp_frame_depth
from kornia.losses import inverse_depth_smoothness_loss
from skimage.metrics import structural_similarity

from egodepth.data.clips import Clips
from egodepth.data.street import Street
from egodepth.geometry import Camera, Rigid, reproject, sample
from egodepth.geometry.normals import depth_to_normals, normals_to_depth
from egodepth.losses import LossSettings, Prediction, objective
from egodepth.losses.hints import log_depth_error, pose_error
from egodepth.losses.photometric import Comparison
from egodepth.losses.smoothness import edge_aware, edge_weights, second_order
from egodepth.networks import Motion

TENSORFLOW = {"outside": "zeros", "images": "augmented", "pixel_range": 2, "over_scales": "sum", "smoothness": 0.5}
SUMMED = TENSORFLOW | {"sources": "sum", "automask": False, "warp_at": "scale", "normalise": "never"}
PAPERS = {
    "sfmlearner": LossSettings(**SUMMED, ssim=0, smoothness_kind="second_order", explainability=0.2),
    "geonet": LossSettings(**SUMMED, both_directions=True),
    "lego": LossSettings(**SUMMED, gradient=0.1, through_normals=True, normal_smoothness=0.01),
    "laps": LossSettings(**TENSORFLOW, both_directions=True, smooth_at="full", normalise="always"),
    "monodepth2": LossSettings(),
    "masked minimum": LossSettings(explainability=0.2, scales=2),
    "automasked sum": LossSettings(sources="sum", scales=1),
}
ONLY = {"photometric": 0, "smoothness": 0}


def batch(n=3, dtype=torch.float64, size=(24, 40)):
    """Random clips, their prediction, and the tensors that it is a function of."""
    torch.manual_seed(0)
    frames, views = torch.rand(2, 2, n, 3, *size, dtype=dtype)
    camera = Camera(*torch.tensor([[[30, 32], [41, 40]], [[19, 12], [21, 10]]], dtype=dtype))
    sizes = [(size[0] >> scale, size[1] >> scale) for scale in range(4)]
    maps = [(0.5 + torch.rand(2, n, *s, dtype=dtype)).requires_grad_() for s in sizes]
    logits = [torch.randn(2, n - 1, *s, dtype=dtype, requires_grad=True) for s in sizes]
    vector = (0.03 * torch.randn(2, n - 1, 6, dtype=dtype)).requires_grad_()
    motion = Motion(Rigid.from_axis_angle(vector[..., :3], vector[..., 3:]), logits)
    return Clips(frames, views, camera), Prediction(maps, motion), [*maps, *logits, vector]


def plain_error(x, y, share):
    l1 = (x - y).abs().mean(1)
    x, y = (F.pad(image, (1, 1, 1, 1), "reflect") for image in (x, y))
    mx, my, xx, yy, xy = (F.avg_pool2d(image, 3, 1) for image in (x, y, x * x, y * y, x * y))
    ssim = (
        (2 * mx * my + 1e-4) / (mx**2 + my**2 + 1e-4) * (2 * (xy - mx * my) + 9e-4) / (xx - mx**2 + yy - my**2 + 9e-4)
    )
    return share * ((1 - ssim) / 2).clamp(0, 1).mean(1) + (1 - share) * l1


def plain_roughness(s, values, image):
    if s.smoothness_kind == "second_order":
        return sum(values.diff(dim=a).diff(dim=b).abs().mean() for a in (2, 3) for b in (2, 3))
    weights = {axis: (-image.diff(dim=axis).abs().mean(1, keepdim=True)).exp() for axis in (2, 3)}
    return sum((values.diff(dim=axis).abs() * weight).mean() for axis, weight in weights.items())


def plain_objective(s, clips, prediction):
    frames = (clips.frames if s.images == "clean" else clips.views) * s.pixel_range - (s.pixel_range - 1)
    n, full = frames.shape[1], frames.shape[3:]
    others = [i for i in range(n) if i != n // 2]
    poses, total = prediction.motion.source_from_target, 0

    def at(size):
        camera = clips.camera.scaled(size[1] / full[1], size[0] / full[0])
        return [F.adaptive_avg_pool2d(frames[:, i], size) for i in range(n)], camera

    def fit(values, size):
        return F.interpolate(values, size, mode="bilinear")

    for scale, maps in enumerate(prediction.inverse_depths[: s.scales]):
        own, predicted = maps.shape[2:], list(range(n)) if s.both_directions else [n // 2]
        for i in predicted:
            (images, camera), disparity = at(own), maps[:, i, None]
            normals = depth_to_normals(1 / disparity[:, 0], camera)
            rough = s.normal_smoothness * plain_roughness(s, normals, images[i])
            if s.through_normals:
                disparity = (
                    1 / normals_to_depth(1 / disparity[:, 0], normals, camera, images[i] / s.pixel_range)[:, None]
                )
            relative = disparity / disparity.mean((2, 3), keepdim=True)
            size = own if s.smooth_at == "scale" else full
            smoothed = fit(disparity if s.normalise == "never" else relative, size)
            rough = rough + s.smoothness * plain_roughness(s, smoothed, at(size)[0][i])
            total = total + rough / 2**scale / len(predicted)

            size = own if s.warp_at == "scale" else full
            (images, camera), depth = at(size), 1 / fit(relative if s.normalise == "always" else disparity, size)[:, 0]
            pairs = [(j, poses[:, k]) for k, j in enumerate(others)]
            if i != n // 2:
                pairs = [(n // 2, poses[:, others.index(i)].inverse())]
            warped = [sample(images[j], reproject(depth, camera, pose), s.outside) for j, pose in pairs]
            errors = torch.stack([plain_error(image, images[i], s.ssim) for image in warped], 1)
            still = torch.stack([plain_error(images[j], images[i], s.ssim) for j, _ in pairs], 1)
            if s.explainability:
                logits = prediction.motion.explainability[scale]
                errors = errors * fit(logits, size).sigmoid()
                total = total - s.explainability * logits.sigmoid().log().mean((0, 2, 3)).sum()
            if s.sources == "minimum":
                errors, still = errors.amin(1, keepdim=True), still.amin(1, keepdim=True)
            error = (torch.minimum(errors, still) if s.automask else errors).mean((0, 2, 3)).sum()
            total = total + (error / (n - 1) if i != n // 2 and s.sources == "minimum" else error)
            for image in warped:
                steps = ((image.diff(dim=axis) - images[i].diff(dim=axis)).abs().mean() for axis in (2, 3))
                total = total + s.gradient * sum(steps)
    return total / (s.scales if s.over_scales == "mean" else 1)


def total(settings, clips, prediction):
    return sum(objective(settings, clips, prediction).terms.values())


def gradients(loss, leaves):
    return torch.autograd.grad(loss, leaves, materialize_grads=True, retain_graph=True)


@pytest.fixture(scope="module")
def street():
    return Street((160, 48), frames=6).clips([2, 3])


@pytest.mark.parametrize(("paper", "n"), [*((paper, 3) for paper in PAPERS), ("laps", 5), ("monodepth2", 5)])
def test_values_and_gradients_match_the_plain_formulas(paper, n):
    clips, prediction, leaves = batch(n)
    fast, plain = total(PAPERS[paper], clips, prediction), plain_objective(PAPERS[paper], clips, prediction)
    torch.testing.assert_close(fast, plain)
    torch.testing.assert_close(gradients(fast, leaves), gradients(plain, leaves), rtol=1e-6, atol=1e-10)


def test_float32_keeps_the_gradient_on_a_real_picture(street):
    image, weights = street.sources[0], torch.rand(2, 48, 160)
    exact = image.double().requires_grad_()
    (expected,) = torch.autograd.grad(plain_error(exact, street.target.double(), 0.85), exact, weights.double())
    assert (Comparison(street.target, 0.85)(image).slope(weights) - expected).norm() < 1e-3 * expected.norm()


def test_ssim_matches_scikit_image():
    x, y = torch.rand(2, 1, 3, 9, 12, dtype=torch.float64)
    options = {"win_size": 3, "data_range": 1, "use_sample_covariance": False, "channel_axis": 0}
    expected = structural_similarity(x[0].numpy(), y[0].numpy(), **options)
    assert (1 - 2 * Comparison(y, 1)(x).error[0, 1:-1, 1:-1]).mean() == pytest.approx(expected)


def test_l1_warping_and_smoothness_match_kornia():
    clips, prediction, _ = batch()
    settings = LossSettings(ssim=0, sources="sum", automask=False, outside="zeros", scales=1, normalise="never")
    terms, disparity = objective(settings, clips, prediction).terms, prediction.inverse_depths[0][:, 1:2]
    poses = prediction.motion.source_from_target.matrix()
    warped = [
        warp_frame_depth(s, 1 / disparity, poses[:, i], clips.camera.matrix()) for i, s in enumerate(clips.sources)
    ]
    assert torch.allclose(terms["photometric"], sum(F.l1_loss(image, clips.target) for image in warped))
    assert torch.allclose(terms["smoothness"], 1e-3 * inverse_depth_smoothness_loss(disparity, clips.target))


def test_a_slope_is_smooth_to_second_order_and_an_edge_excuses_a_step():
    assert second_order(torch.arange(30.0).view(1, 1, 5, 6)) == 0
    step = (torch.arange(6) > 2).float().expand(1, 1, 5, 6)
    blank, edged = (edge_aware(step, edge_weights(height * step.expand(1, 3, 5, 6))) for height in (0, 1))
    assert blank / edged == pytest.approx(torch.e)


@pytest.mark.parametrize("normalise", ["smoothness", "always"])
def test_the_true_scale_is_best_on_the_street(street, normalise):
    """Also when disparity is normalised, which must give way to known poses."""
    settings, truth = LossSettings(normalise=normalise), street.hint.clamp(min=0.01)[:, None]
    losses = [objective(settings, street, Prediction([truth * factor])) for factor in (0.7, 1, 1.4)]
    low, right, high = (loss.terms["photometric"] for loss in losses)
    assert right < 0.8 * min(low, high)
    assert losses[1].statistics["automask_kept"] > 0.6


def test_normalised_warping_gives_way_to_hints(street):
    def error(factor, **weights):
        prediction = Prediction([factor * street.hint.clamp(min=0.01)[:, None]], Motion(street.source_from_target))
        return objective(LossSettings(normalise="always", **weights), street, prediction).terms["photometric"].item()

    assert error(1) == pytest.approx(error(2))
    assert error(1, pose_hint=1) < 0.8 * error(2, pose_hint=1)


def test_the_automask_hides_a_camera_that_stands_still():
    clips, prediction, leaves = batch()
    clips = replace(clips, frames=clips.frames[:, 1:2].expand(-1, 3, -1, -1, -1))
    loss = objective(LossSettings(smoothness=0), clips, prediction)
    assert loss.statistics["automask_kept"] == 0
    assert not any(gradient.any() for gradient in gradients(loss.terms["photometric"], leaves))


def test_hints_forgive_no_scale_ignore_holes_and_resist_outliers():
    known = torch.full((2, 8, 12), 2.0)
    known[:, :3] = 0
    right = [torch.full((2, 8, 12), 2.0), torch.full((2, 4, 6), 2.0)]
    right[0][:, :3] = 77
    errors = {factor: log_depth_error([maps * factor for maps in right], known).item() for factor in (1, 0.5, 2, 16)}
    assert errors[1] == pytest.approx(0, abs=1e-6)
    assert errors[2] == pytest.approx(errors[0.5]) and errors[2] > 0.4
    assert errors[2] < errors[16] < 3 * errors[2]


def test_a_batch_without_a_hint_has_no_error_and_no_gradient():
    maps = torch.ones(1, 4, 4, requires_grad=True)
    error = log_depth_error([maps], torch.zeros(1, 4, 4))
    assert error == 0 and not torch.autograd.grad(error, maps)[0].any()


def test_hints_and_consistency_work_on_one_frame_and_leave_the_reference_alone(street):
    clips = Clips(street.frames[:, 1:2], street.frames[:, 1:2], street.camera, hint=street.hint)
    maps, reference = torch.ones(2, 1, 48, 160, requires_grad=True), torch.full((2, 48, 160), 2.0, requires_grad=True)
    terms = objective(LossSettings(**ONLY, hint=1, consistency=3), clips, Prediction([maps], None, reference)).terms
    assert set(terms) == {"hint", "consistency"}
    terms["consistency"].backward()
    assert reference.grad is None and (maps.grad < 0).all()


def test_pose_error_counts_usual_steps_and_turns():
    def moved(turn, step):
        return Rigid.from_axis_angle(torch.tensor([[0, turn, 0.0]]), torch.tensor([[0, 0.0, step]]))

    errors = [pose_error(moved(*change), moved(0, 0)).item() for change in ((0, 0), (0.03, 0), (0, 0.2))]
    assert errors == pytest.approx([0, 1, 2], abs=3e-3)


@pytest.mark.parametrize("broken", [float("nan"), float("inf")])
@pytest.mark.parametrize("outside", ["border", "zeros"])
def test_a_prediction_that_is_not_finite_shows_in_the_gradient_and_does_not_crash(broken, outside):
    clips, prediction, leaves = batch(dtype=torch.float32)
    loss = total(
        LossSettings(outside=outside, smoothness=0), clips, replace(prediction, inverse_depths=[broken * leaves[0]])
    )
    loss.backward()
    assert not leaves[0].grad.isfinite().all()


@pytest.mark.parametrize("paper", ["lego", "laps", "sfmlearner"])
def test_nothing_reads_a_value_back_from_the_device(paper):
    """Tensors on the meta device have no values to read."""
    clips, prediction, _ = batch(dtype=torch.float32)
    meta, poses = torch.device("meta"), prediction.motion.source_from_target
    clips = replace(clips, hint=clips.target[:, 0], source_from_target=poses).to(meta)
    motion = Motion(poses.to(meta), [logits.to(meta) for logits in prediction.motion.explainability])
    prediction = Prediction([maps.to(meta) for maps in prediction.inverse_depths], motion, clips.hint)
    settings = PAPERS[paper].model_copy(update={"hint": 1, "pose_hint": 1, "consistency": 1, "scales": 1})
    assert total(settings, clips, prediction).device == meta


@pytest.mark.slow
@pytest.mark.parametrize(
    ("paper", "backend"),
    [("monodepth2", "inductor"), ("laps", "aot_eager"), ("lego", "eager"), ("sfmlearner", "eager")],
)
def test_it_compiles_to_one_graph_with_the_same_gradients(paper, backend):
    clips, prediction, leaves = batch(dtype=torch.float32)
    clips = replace(
        clips, hint=clips.target[:, 0], source_from_target=Rigid.from_matrix(torch.eye(4).expand(2, 2, 4, 4))
    )
    settings = PAPERS[paper].model_copy(update={"hint": 1, "pose_hint": 1, "scales": 2})
    torch.compiler.reset()
    terms = torch.compile(objective, backend=backend, fullgraph=True)(settings, clips, prediction).terms
    compiled, eager = sum(terms.values()), total(settings, clips, prediction)
    torch.testing.assert_close(compiled, eager)
    torch.testing.assert_close(gradients(compiled, leaves), gradients(eager, leaves), rtol=1e-2, atol=1e-4)
