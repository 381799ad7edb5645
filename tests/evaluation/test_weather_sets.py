from pathlib import Path, PurePath

import numpy as np
import pytest
from imagecorruptions import corrupt
from PIL import Image
from skimage.metrics import structural_similarity

from egodepth import UserError, augment
from egodepth.data.street import Street
from egodepth.evaluation.depth import Sample
from egodepth.evaluation.weather import evaluate_kitti_c, evaluate_weather
from egodepth.evaluation.weather_corruptions import CORRUPTIONS
from egodepth.evaluation.weather_kitti_c import BASELINE_DEE
from egodepth.evaluation.weather_sets import cases, clean_frame, ssim

FRAME = PurePath("2011_09_26/2011_09_26_drive_0002_sync/image_02/data/0000000069")


@pytest.fixture(scope="module")
def rgb():
    return Street(size=(640, 192), frames=1).render(0)[0]


def test_ssim_is_scikit_images(rgb):
    other = CORRUPTIONS["zoom_blur"](rgb, None)
    assert ssim(rgb, other) == pytest.approx(structural_similarity(rgb, other, channel_axis=2), abs=1e-4)


@pytest.mark.parametrize("name", ["defocus_blur", "zoom_blur", "pixelate", "jpeg_compression"])
def test_within_a_grey_level_of_imagecorruptions(name, rgb):
    assert np.abs(CORRUPTIONS[name](rgb, None).astype(int) - corrupt(rgb, 3, name)).max() <= 1


@pytest.mark.parametrize(("name", "draws", "tolerance"), [("shot_noise", 1, 0.003), ("frost", 40, 0.03)])
def test_random_damage_loses_as_much_ssim_as_imagecorruptions(name, draws, tolerance, rgb):
    random = np.random.default_rng(0)
    np.random.seed(0)
    ours = np.mean([ssim(rgb, CORRUPTIONS[name](rgb, random)) for _ in range(draws)])
    assert ours == pytest.approx(np.mean([ssim(rgb, corrupt(rgb, 3, name)) for _ in range(draws)]), abs=tolerance)


def test_training_never_meets_the_corruptions():
    """No code or schedule in `augment` names one, or the package that holds them."""
    files = [file for file in Path(augment.__file__).parent.rglob("*") if file.suffix in (".py", ".json")]
    text = "".join(file.read_text(encoding="utf-8") for file in files).lower().replace("_", "")
    assert "speedblur" in text
    assert not [name for name in ("egodepth.evaluation", *CORRUPTIONS) if name.replace("_", "") in text]


@pytest.mark.parametrize(("test_set", "ops"), [("single", 1), ("double", 2)])
def test_the_thesis_sets(test_set, ops, rgb):
    small = np.ascontiguousarray(rgb[::6, ::6])
    found = [case for seed in range(50) for case in cases(small, test_set, seed)]
    assert np.mean([bool(case.ops) for case in found]) == pytest.approx(0.9, abs=0.05)
    for case in found:
        assert {op["op"] for op in case.ops} in (set(), set(case.kind.split("+"))) and len(case.ops) in (0, ops)
        assert case.kept == (ssim(small, case.rgb) >= 0.4)
    assert all(np.array_equal(a.rgb, b.rgb) for a, b in zip(cases(small.copy(), test_set), found, strict=False))


def test_corruptions_act_on_frames_640_wide(rgb):
    sample = Sample(FRAME, rgb[::2, ::2], np.full((96, 320), 10.0), Street(size=(320, 96), frames=1).calibration)
    seen = []

    def predict(rgb, camera):
        seen.append((rgb.shape, camera.size))
        return np.ones(rgb.shape[:2])

    assert list(evaluate_weather(predict, [sample], "corruptions")["kinds"]) == list(CORRUPTIONS)
    assert seen == [((192, 640, 3), (640, 192))] * 7


def test_clean_error_is_of_the_frames_that_were_kept(rgb):
    """Blur destroys a frame of noise, so it is dropped, and its error must leave the clean figure too."""
    noise = np.random.default_rng(0).integers(256, size=(64, 214, 3), dtype=np.uint8)
    frames = {10: clean_frame(rgb[::3, ::3], "single"), 20: noise}
    samples = [Sample(FRAME, frame, np.full((64, 214), float(truth))) for truth, frame in frames.items()]

    def predict(rgb, camera):
        return np.full((64, 214), 10.0 if any(np.array_equal(rgb, frame) for frame in frames.values()) else 12.0)

    result = evaluate_weather(predict, samples, "single", median_scaling=False)
    assert (result["kinds"]["Rain"]["images"], result["kinds"]["Rain"]["clean_abs_rel"]) == (1, 0)
    assert (result["kinds"]["Snow"]["images"], result["kinds"]["Snow"]["clean_abs_rel"]) == (2, 0.25)
    assert result["kinds"]["Rain"]["abs_rel"] == pytest.approx(0.2)
    for key in ("abs_rel", "a1", "images", "clean_abs_rel"):
        assert result[key] == pytest.approx(np.mean([figures[key] for figures in result["kinds"].values()]))


def write_kitti_c(folder, top, levels):
    for kind, level in levels.items():
        for severity in range(1, 6):
            file = folder / kind / str(severity) / top / f"{FRAME}.png"
            file.parent.mkdir(parents=True)
            Image.new("RGB", (16, 8), (level, severity, 0)).save(file)


@pytest.mark.parametrize("top", ["", "kitti_data"])
def test_the_baselines_errors_give_its_published_means(top, tmp_path):
    write_kitti_c(tmp_path, top, {kind: index for index, kind in enumerate(BASELINE_DEE)})
    errors = [*BASELINE_DEE.values(), 0.119]

    def predict(rgb, camera):
        """A pixel that is twice too far adds 1 to DEE, and one that is right adds 0."""
        kind, severity, _ = rgb[0, 0].tolist()
        return np.where(np.arange(1000) < round(1000 * errors[kind]) + 10 * (severity - 3), 20.0, 10.0)[None]

    sample = Sample(FRAME, np.full((8, 16, 3), (18, 3, 0), np.uint8), np.full((1, 1000), 10.0))
    result = evaluate_kitti_c(predict, [sample], tmp_path, median_scaling=False)
    assert (result["mce"], result["mrr"]) == pytest.approx((100, 84.46), abs=0.01)
    assert len(result["kinds"]) == 18 and result["clean_abs_rel"] == pytest.approx(0.119)


def test_kitti_c_mistakes(tmp_path):
    def run(name):
        sample = Sample(name, np.zeros((8, 16, 3), np.uint8), np.ones((8, 16)))
        return evaluate_kitti_c(lambda rgb, camera: np.ones((8, 16)), [sample], tmp_path)

    with pytest.raises(UserError, match="is not KITTI-C"):
        run(FRAME)
    write_kitti_c(tmp_path, "", {"fog": 0})
    with pytest.raises(UserError, match="no frame"):
        run(FRAME.with_name("0000000070"))
    (tmp_path / "fog/4").rename(tmp_path / "lost")
    with pytest.raises(UserError, match="severities 1 to 5"):
        run(FRAME)
