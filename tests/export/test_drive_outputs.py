import json
import shutil
import subprocess
from fractions import Fraction

import av
import numpy as np
import pytest
import torch
from PIL import Image
from plyfile import PlyData
from scipy.spatial import KDTree

from egodepth.data.street import CAMERA_HEIGHT, Street
from egodepth.export.fusion import fused_cloud, spaced
from egodepth.export.video import depth_video
from egodepth.export.voxels import Voxels
from egodepth.model import Model, ModelCard
from egodepth.networks import NetworkSettings, build_networks

needs_ffprobe = pytest.mark.skipif(not shutil.which("ffprobe"), reason="ffprobe is not installed; it comes with ffmpeg")


@pytest.fixture(scope="module")
def street():
    return Street((191, 65), frames=8, step=1.0, lead_car=7)


@pytest.fixture(scope="module")
def run(tmp_path_factory, street):
    folder = tmp_path_factory.mktemp("run")
    torch.manual_seed(0)
    settings = NetworkSettings(depth="lite")
    card = ModelCard(networks=settings, size=(96, 32), cameras=(street.calibration,), units="metres", scale=9)
    Model(build_networks(settings, pretrained=False), card).save(folder / "model.safetensors")
    return folder


def probe(path):
    command = ["ffprobe", "-v", "error", "-of", "json", "-show_streams", "-show_format", "-show_frames", path]
    found = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    return found["streams"][0], [float(frame["pts_time"]) for frame in found["frames"]], found["format"]


def write_uneven_video(path, street, milliseconds):
    with av.open(path, "w") as file:
        stream = file.add_stream("libx264", 25, width=191, height=65, pix_fmt="yuv444p")
        stream.codec_context.time_base = Fraction(1, 1000)
        for index, time in enumerate(milliseconds):
            frame = av.VideoFrame.from_ndarray(street.render(index)[0], "rgb24")
            frame.pts, frame.time_base = time, Fraction(1, 1000)
            file.mux(stream.encode(frame))
        file.mux(stream.encode(None))
    return path


@needs_ffprobe
def test_a_video_keeps_uneven_timing_and_gets_one_cloud(cli, run, street, tmp_path):
    milliseconds = np.array([0, 40, 80, 200, 233, 500, 540, 580])
    source = write_uneven_video(tmp_path / "a.b.mkv", street, milliseconds.tolist())
    command = ("predict", run, source, "-o", tmp_path / "out", "--format", "video", "--format", "ply", "--json")
    assert cli(*command).json["frames"] == 8
    assert {path.name for path in (tmp_path / "out").iterdir()} == {"a.b.mp4", "a.b.ply", "depth.json"}
    stream, times, container = probe(tmp_path / "out/a.b.mp4")
    assert [stream[key] for key in ("codec_name", "pix_fmt", "width", "height")] == ["h264", "yuv420p", 382, 66]
    np.testing.assert_allclose(times, milliseconds / 1000, atol=1e-4)
    assert float(container["duration"]) == pytest.approx(0.62) and "metres" in container["tags"]["comment"]
    cloud = PlyData.read(tmp_path / "out/a.b.ply")
    assert "units: metres" in cloud.comments and cloud["vertex"].count > 100
    assert "--overwrite" in cli(*command).err


@needs_ffprobe
def test_a_folder_of_mixed_sizes_becomes_a_video(cli, run, street, tmp_path):
    (tmp_path / "walk").mkdir()
    for index, columns in enumerate((191, 60, 191)):
        Image.fromarray(street.render(index)[0][:, :columns]).save(tmp_path / f"walk/{index}.png")
    assert cli("predict", run, tmp_path / "walk", "-o", tmp_path / "out", "--format", "video").status == 0
    stream, times, _ = probe(tmp_path / "out/walk.mp4")
    assert (stream["avg_frame_rate"], times) == ("10/1", [0, 0.1, 0.2])


def test_a_depth_keeps_its_colour_whatever_comes_near(tmp_path):
    rgb = np.full((64, 96, 3), (200, 40, 90), np.uint8)
    with depth_video(tmp_path / "a.mp4", (96, 64), np.arange(6) / 30, 2, "metres") as add:
        for near in (9, 1, 30, 2, 80, 3):
            add(rgb, np.repeat(np.float32([5, near]), 32)[:, None].repeat(96, 1))
    with av.open(tmp_path / "a.mp4") as file:
        frames = np.array([frame.to_ndarray(format="rgb24") for frame in file.decode()], int)
    assert np.abs(frames[:, :, :80] - rgb[0, 0]).max() <= 6
    assert np.ptp(frames[:, 8, 150], axis=0).max() <= 3 and np.ptp(frames[:, 56, 150], axis=0).max() > 100


def test_the_fused_street_lies_on_its_road_without_the_car_ahead(street, tmp_path):
    with fused_cloud(tmp_path / "a.ply", street.calibration, 8, "metres") as add:
        for index in spaced(street.world_from_camera, 8):
            rgb, depth = street.render(index)
            add(rgb, depth.clip(max=500), street.world_from_camera[index])
    vertex = PlyData.read(tmp_path / "a.ply")["vertex"]
    points = np.column_stack([vertex[axis] for axis in "xyz"])
    x, y, z = points.T
    assert y.max() < CAMERA_HEIGHT + 0.02 and np.ptp(z[np.abs(y - CAMERA_HEIGHT) < 0.02]) > 12
    car = z[(np.abs(x) < 0.7) & (y > 0.5) & (y < 1.3)]
    assert len(car) > 20 and car.max() < 9  # Only where the first view saw it, with no trail.
    assert points[:, 2].max() > 3 * 8 + 4
    assert KDTree(points).query(points, 9)[0][:, -1].min() > 8 / 64 / 2


def test_a_stop_adds_no_views():
    poses = np.tile(np.eye(4), (6, 1, 1))
    poses[:, 2, 3] = 0, 0, 0.1, 3, 3, 6
    assert spaced(poses, 8) == [0, 3, 5]


def test_voxels_average_their_points_and_hold_only_the_recent():
    voxels, finished = Voxels(1.0), []
    for step in range(-100, 100):
        points = np.array([[step + 0.2, -0.5, 0.5, 0, 0, 0], [step + 1.8, -0.5, 0.5, 90, 90, 90]])
        finished.append(voxels.add(points, np.array([2.0, 1.0])))
        assert len(voxels) < 15
    means = np.concatenate([*finished, voxels.finish()])
    means = means[means[:, 0].argsort()][1:-1]
    np.testing.assert_allclose(means[:, 0], np.arange(-99, 100) + 0.4)
    np.testing.assert_allclose(means[:, 3], 30)
