import math
from pathlib import PurePath

import numpy as np
import pytest
from PIL import Image

from egodepth.data.calibration import Calibration
from egodepth.data.inputs import open_inputs
from egodepth.evaluation.depth import METRICS, Sample, eigen_mask, post_processed, samples, score
from egodepth.evaluation.weather_kitti_c import BASELINE_DEE
from egodepth.model import Model, ModelCard
from egodepth.networks import NetworkSettings, build_networks

DRIVE = "2011_09_26/2011_09_26_drive_0001_sync"
WIDTH, HEIGHT = 120, 40


def point(column, row, ahead):
    """The scanner's point that projects to this pixel. The camera stands 0.25 m ahead of the scanner."""
    z = ahead - 0.25
    return [ahead, -((column - 60) * z - 5) / 70, -(row - 20) * z / 70, 0]


@pytest.fixture
def kitti(tmp_path):
    """A list of two frames of a drive of three. Only those have scans: of a road that recedes, and twice as far."""
    drive = tmp_path / "kitti" / DRIVE
    (drive / "image_02/data").mkdir(parents=True), (drive / "velodyne_points/data").mkdir(parents=True)
    (drive.parent / "calib_cam_to_cam.txt").write_text(
        "S_rect_02: 120 40\nR_rect_00: 1 0 0 0 1 0 0 0 1\nP_rect_02: 70 0 60 5 0 70 20 0 0 0 1 0\n"
    )
    (drive.parent / "calib_velo_to_cam.txt").write_text("R: 0 -1 0 0 0 -1 1 0 0\nT: 0 0 -0.25\n")
    for number in range(3):
        ramp = np.broadcast_to(np.arange(WIDTH, dtype=np.uint8)[:, None] + 30 * number, (HEIGHT, WIDTH, 3))
        Image.fromarray(ramp).save(drive / f"image_02/data/{number:010d}.png")
    for number in range(2):
        scan = [point(c + 1, r + 1, (number + 1) * (42 - r)) for r in range(10, HEIGHT) for c in range(0, WIDTH, 3)]
        np.array(scan, np.float32).tofile(drive / f"velodyne_points/data/{number:010d}.bin")
    (tmp_path / "kitti/list.txt").write_text(f"{DRIVE} 0 l\n{DRIVE} 1 l\n")
    return tmp_path / "kitti/list.txt"


@pytest.fixture
def stored(tmp_path):
    folder = tmp_path / "stored" / DRIVE / "image_02/data"
    folder.mkdir(parents=True)
    for number in range(2):
        np.save(folder / f"{number:010d}.npy", np.tile(42.0 - np.arange(HEIGHT)[:, None], WIDTH))
    return tmp_path / "stored"


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    settings = NetworkSettings(depth="lite", pose=None, pretrained=False)
    networks, folder = build_networks(settings, pretrained=False), tmp_path_factory.mktemp("runs")
    for units in ("relative", "metres"):
        card = ModelCard(networks=settings, size=(64, 32), units=units)
        Model(networks, card).save(folder / units / "model.safetensors")
    return folder


def test_scans_are_projected_with_the_protocols_oddities(kitti):
    scan = [point(31, 26, 9), point(31.2, 26, 7), point(31, 26.3, 8), point(50, 30, -4), point(0.4, 9, 5)]
    np.array([*scan, point(120, 40, 6)], np.float32).tofile(
        kitti.parent / DRIVE / "velodyne_points/data/0000000000.bin"
    )
    truth = next(samples(open_inputs([kitti]))).truth
    assert {tuple(pixel): truth[*pixel] for pixel in np.argwhere(truth)} == {(25, 30): 7, (39, 119): 6}


def test_the_crop_is_gargs():
    expected = np.zeros((375, 1242), bool)
    expected[153:371, 44:1197] = True
    assert np.array_equal(eigen_mask(np.ones((375, 1242))), expected)
    assert not eigen_mask(np.full((375, 1242), 80.0)).any()


def test_metrics_of_a_case_worked_by_hand():
    sample = Sample(PurePath("a"), None, np.array([[4, 10, 40, np.inf, 0]]))
    scores = score(sample, np.array([[2.5, 5, 500, 1, 1]]))  # Doubled and clipped: 5, 10, 80.
    assert [getattr(scores, key) for key in (*METRICS, "scale")] == pytest.approx(
        [
            1.25 / 3,
            40.25 / 3,
            math.sqrt(1601 / 3),
            math.hypot(math.log(1.25), math.log(2)) / 3**0.5,
            1 / 3,
            2 / 3,
            2 / 3,
            2,
        ]
    )


def test_a_small_prediction_is_resized_as_inverse_depth():
    sample = Sample(PurePath("a"), None, 1 / np.array([[1, 0.8, 0.4, 0.2]]))
    assert score(sample, np.array([[1.0, 5]]), median_scaling=False).abs_rel == pytest.approx(0, abs=1e-6)


def test_post_processing_takes_each_side_from_one_view():
    camera = Calibration(width=101, height=1, fx=50, fy=50, cx=40, cy=0)
    rgb = np.broadcast_to(np.arange(1, 102, dtype=np.uint8)[:, None], (1, 101, 3))
    predict = post_processed(lambda rgb, camera: rgb[..., 0] / {40: 1.0, 60: 3.0}[camera.cx])
    gains = (rgb[..., 0] / predict(rgb, camera))[0]
    assert gains[[0, 5, 7, 10, 50, 90, 95, 100]] == pytest.approx([3, 3, 2.6, 2, 2, 2, 1, 1], abs=1e-5)


def test_stored_predictions_with_and_without_scaling(cli, kitti, stored):
    scaled = cli("eval", "depth", stored, kitti, "--json").json
    assert scaled == pytest.approx(
        dict(zip(METRICS, [0, 0, 0, 0, 1, 1, 1], strict=True), images=2, scale_mean=1.5, scale_spread=1 / 3)
    )
    assert cli("eval", "depth", stored, kitti, "--no-median-scaling", "--json").json["abs_rel"] == pytest.approx(0.25)
    assert "deviation 33.3%" in cli("eval", "depth", stored, kitti).out


def test_improved_truth_has_no_crop_and_no_far_limit(cli, kitti, stored, tmp_path):
    maps = tmp_path / "maps/val" / PurePath(DRIVE).name / "proj_depth/groundtruth/image_02"
    maps.mkdir(parents=True)
    truth = np.zeros((HEIGHT, WIDTH), np.uint16)
    truth[0, 0], truth[2, 0] = 84 * 256, 40 * 256
    Image.fromarray(truth).save(maps / "0000000001.png")
    outcome = cli(
        "eval", "depth", stored, kitti, "--improved-truth", tmp_path / "maps", "--no-median-scaling", "--json"
    )
    assert (outcome.json["abs_rel"], outcome.json["images"]) == (0.25, 1)
    assert "no true depth for frames 0" in outcome.err


def test_any_frames_are_scored_against_depth_maps_of_their_names(cli, tmp_path):
    for folder in ("frames", "maps", "stored"):
        (tmp_path / folder).mkdir()
    Image.new("RGB", (4, 3)).save(tmp_path / "frames/a.1.png")
    Image.fromarray(np.full((3, 4), 512, np.uint16)).save(tmp_path / "maps/a.1.png")
    np.save(tmp_path / "stored/a.1.npy", np.ones((1, 3, 4)))
    command = "eval", "depth", tmp_path / "stored", tmp_path / "frames", "--json"
    assert cli(*command, "--improved-truth", tmp_path / "maps").json["scale_mean"] == 2
    assert "No frame of the input has true depth" in cli(*command).err


def test_a_missing_scan_is_left_out_of_a_root_but_not_of_a_list(cli, kitti, stored):
    outcome = cli("eval", "depth", stored, kitti.parent, "--json")
    assert outcome.json["images"] == 2 and "no true depth for frames 2" in outcome.err
    kitti.write_text(f"{DRIVE} 0 l\n{DRIVE} 2 l\n")
    outcome = cli("eval", "depth", stored, kitti)
    assert outcome.status == 2 and "0000000002.bin" in outcome.err


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "neither a model nor the prediction"),
        (np.ones((4, 4, 3)), "shape (4, 4, 3)"),
        (np.full((HEIGHT, WIDTH), np.nan), "not a number"),
        (np.zeros((HEIGHT, WIDTH)), "mostly 0"),
        (np.array([{}, {}]), "Can't read"),
    ],
)
def test_a_bad_prediction_is_named(cli, kitti, stored, content, message):
    path = stored / DRIVE / "image_02/data/0000000001.npy"
    path.unlink() if content is None else np.save(path, content)
    outcome = cli("eval", "depth", stored, kitti)
    assert outcome.status == 2 and message in outcome.err and "0000000001" in outcome.err


def test_a_model_scores_as_its_own_predictions_do(cli, kitti, runs, tmp_path):
    assert cli("predict", runs / "relative", kitti, "-o", tmp_path / "out", "--format", "npy").status == 0
    direct = cli("eval", "depth", runs / "relative", kitti, "--json").json
    assert cli("eval", "depth", tmp_path / "out", kitti, "--json").json == pytest.approx(direct, abs=1e-3)
    assert cli("eval", "depth", runs / "relative", kitti, "--post-process", "--json").json != direct
    assert "have to run one" in cli("eval", "depth", tmp_path / "out", kitti, "--post-process").err
    for source in (runs / "relative", tmp_path / "out"):
        outcome = cli("eval", "depth", source, kitti, "--no-median-scaling")
        assert outcome.status == 2 and "--camera-height" in outcome.err
    assert cli("eval", "depth", runs / "metres", kitti, "--no-median-scaling", "--json").json["images"] == 2


def test_weather_prints_each_kind_and_the_mean(cli, kitti, runs):
    lines = cli("eval", "depth", runs / "relative", kitti, "--weather", "single").out.splitlines()
    assert "clean_abs_rel" in lines[0] and lines[-1].startswith("mean") and len(lines) > 3
    assert "Did you mean 'single'" in cli("eval", "depth", runs / "relative", kitti, "--weather", "singel").err


def test_kitti_c_prints_the_benchmarks_figures(cli, kitti, runs, tmp_path):
    for kind in BASELINE_DEE:
        for severity in range(1, 6):
            (tmp_path / f"c/{kind}").mkdir(parents=True, exist_ok=True)
            (tmp_path / f"c/{kind}/{severity}").symlink_to(kitti.parent)
    out = cli("eval", "depth", runs / "relative", kitti, "--kitti-c", tmp_path / "c", "--every", 2).out
    assert "mrr" in out and all(kind in out for kind in BASELINE_DEE)
