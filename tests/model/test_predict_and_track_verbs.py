import json
import shutil

import numpy as np
import pytest
import torch
from evo.tools import file_interface
from PIL import Image
from plyfile import PlyData

import egodepth
from egodepth.data.street import Street
from egodepth.model import Model, ModelCard
from egodepth.networks import NetworkSettings, build_networks


@pytest.fixture(scope="module")
def street():
    return Street((192, 64), frames=8)


@pytest.fixture(scope="module")
def run(tmp_path_factory, street):
    folder = tmp_path_factory.mktemp("run")
    torch.manual_seed(0)
    settings = NetworkSettings(depth="lite")
    card = ModelCard(networks=settings, size=(96, 32), cameras=(street.calibration,))
    Model(build_networks(settings, pretrained=False), card).save(folder / "model.safetensors")
    return folder


@pytest.fixture(scope="module")
def video(tmp_path_factory, street):
    return street.write_video(tmp_path_factory.mktemp("footage") / "drive.mp4")


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_predict_writes_each_format_for_the_selected_frames(cli, run, video, tmp_path):
    formats = [word for name in ("npy", "png16", "color") for word in ("--format", name)]
    result = cli("predict", run, video, "-o", tmp_path, "--start", 0.2, "--every", 3, *formats, "--json").json
    assert (result["frames"], result["units"]) == (2, "relative")
    names = {f"drive/00000{n}.{suffix}" for n in (2, 5) for suffix in ("npy", "png", "color.png")}
    assert contents(tmp_path).keys() == names | {"depth.json"}
    depth = np.load(tmp_path / "drive/000005.npy")
    assert (depth.shape, depth.dtype) == ((64, 192), np.float32)
    scale = json.loads((tmp_path / "depth.json").read_text())["png16_scale"]
    np.testing.assert_allclose(np.array(Image.open(tmp_path / "drive/000005.png")) / scale, depth, atol=1 / scale)
    first, second = (Image.open(tmp_path / f"drive/00000{n}.color.png").text for n in (2, 5))
    assert first == second and first["units"] == "relative"


def test_predict_takes_mixed_sizes_and_agrees_with_the_python_api(cli, run, street, tmp_path):
    (tmp_path / "in").mkdir()
    pictures = {"a.1": street.render(0)[0], "a.2": street.render(3)[0][:51, :33], "b": street.render(7)[0][:, 40:]}
    for name, rgb in pictures.items():
        Image.fromarray(rgb).save(tmp_path / "in" / f"{name}.png")
    assert cli("predict", run, tmp_path / "in", "-o", tmp_path / "out", "--format", "npy,ply").status == 0
    assert np.isin(PlyData.read(tmp_path / "out/b.ply")["vertex"]["z"], np.load(tmp_path / "out/b.npy")).all()
    model = egodepth.load(run)
    for name, rgb in pictures.items():
        np.testing.assert_allclose(np.load(tmp_path / "out" / f"{name}.npy"), model.depth(rgb), rtol=5e-3)


def test_predict_replaces_output_only_when_asked(cli, run, video, tmp_path):
    command = ("predict", run, video, "-o", tmp_path, "--every", 4)
    assert cli(*command).status == 0
    (tmp_path / "drive/000000.npy").unlink()
    (tmp_path / "drive/000004.npy").write_bytes(b"earlier")
    before = contents(tmp_path)
    refused = cli(*command)
    assert refused.status == 2 and "--overwrite" in refused.err
    assert contents(tmp_path) == before
    assert cli(*command, "--format", "png16").status == 0
    assert cli(*command, "--overwrite").status == 0
    assert np.load(tmp_path / "drive/000004.npy").shape == (64, 192)


def test_an_input_is_never_replaced(cli, run, street, tmp_path):
    frames = street.write_frames(tmp_path / "frames")
    (tmp_path / "alias").symlink_to(frames)
    before = contents(frames), contents(run)
    for command in (
        ("predict", run, frames, "-o", tmp_path / "alias", "--format", "png16"),
        ("track", run, frames, "-o", frames / "000001"),
        ("track", run, frames, "-o", run / "model.safetensors"),
    ):
        refused = cli(*command, "--overwrite")
        assert refused.status == 2 and "is an input" in refused.err
    assert (contents(frames), contents(run)) == before


def test_mistakes_are_named_and_write_nothing(cli, run, video, tmp_path):
    for command, cause in (
        (("predict", run, video, "-o", tmp_path / "out", "--format", "colour"), "'color'"),
        (("predict", tmp_path, video, "-o", tmp_path / "out"), "no model"),
        (("predict", run, video, "-o", video), "is a file"),
        (("track", run, video, "-o", tmp_path), "is a folder"),
    ):
        refused = cli(*command)
        assert refused.status == 2 and cause in refused.err
    assert not list(tmp_path.iterdir())


def test_track_writes_both_formats_as_evo_reads_them(cli, run, video, tmp_path):
    result = cli("track", run, video, "-o", tmp_path / "path.kitti", "--json").json
    assert cli("track", run, video, "-o", tmp_path / "path.tum", "--format", "tum").status == 0
    kitti = file_interface.read_kitti_poses_file(tmp_path / "path.kitti")
    tum = file_interface.read_tum_trajectory_file(tmp_path / "path.tum")
    np.testing.assert_allclose(kitti.poses_se3, tum.poses_se3, atol=1e-6)
    np.testing.assert_allclose(tum.timestamps, np.arange(8) / 10)
    assert kitti.positions_xyz[-1, 2] == pytest.approx(result["length"], rel=0.01)
    assert json.loads((tmp_path / "path.kitti.json").read_text())["units"] == "relative"
    assert Image.open(result["plot"]).text["units"] == "relative"
    assert "--overwrite" in cli("track", run, video, "-o", tmp_path / "path.tum").err


def test_track_joins_a_dashcams_files_and_reports_the_cut(cli, run, video, street, tmp_path):
    folder = Street((192, 64), frames=3, seed=5).write_video(tmp_path / "card" / "2.mp4").parent
    shutil.copy(video, folder / "1.mp4")
    outcome = cli("track", run, folder, "-o", tmp_path / "path.txt", "--format", "tum", "--json")
    assert outcome.json["cuts"] == [8] and "cut" in outcome.err
    np.testing.assert_allclose(np.loadtxt(tmp_path / "path.txt")[:, 0], np.arange(11) / 10)
    street.write_frames(folder / "frames")
    assert "3 recordings" in cli("track", run, folder, "-o", tmp_path / "other.txt").err


def test_the_camera_is_named_unless_it_was_given(cli, run, video, street, tmp_path):
    Image.fromarray(street.render(0)[0][:, :80]).save(tmp_path / "other.png")
    assert "not from the training camera" in cli("predict", run, tmp_path / "other.png", "-o", tmp_path / "a").err
    assert "training camera" in cli("track", run, video, "-o", tmp_path / "b.txt").err
    assert "camera" not in cli("predict", run, video, "-o", tmp_path / "c", "--fov", 80).err.replace(str(tmp_path), "")
