"""The folder in which the manual's examples run."""

import shutil
from contextlib import contextmanager
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest
from PIL import Image

import egodepth
from egodepth.data.street import Street
from egodepth.training.resolve import merge
from egodepth.workflows.request import Request

DRIVE = "2011_09_26/2011_09_26_drive_0001_sync"
TINY = {"steps": 4, "size": "96x32", "batch": 2, "report": False, "validation": {"share": 0.1, "gap": 0, "frames": 2}}


@contextmanager
def tiny_budgets():
    """Whatever is asked of `train`, `search` or `study` takes a few small steps, and downloads nothing."""
    as_asked = Request.of

    def shrunk(*arguments):
        request = as_asked(*arguments)
        wishes = {key: value for key, value in request.wishes.items() if key not in ("minutes", "epochs")}
        networks = {} if "init" in wishes else {"preset": "lite", "networks": {"pretrained": False}}
        search = {"search": {"population": 2, "rounds": 2}} if "search" in wishes else {}
        return replace(request, wishes=merge(networks, wishes, TINY, search))

    with patch.object(Request, "of", shrunk):
        yield


def write_kitti(root, street):
    """The street as a raw drive, with its true depth for scans."""
    camera, (width, height) = street.calibration, street.size
    frames, scans = root / DRIVE / "image_02/data", root / DRIVE / "velodyne_points/data"
    frames.mkdir(parents=True), scans.mkdir(parents=True)
    (root / DRIVE).with_name("calib_velo_to_cam.txt").write_text("R: 0 -1 0 0 0 -1 1 0 0\nT: 0 0 0\n")
    (root / DRIVE).with_name("calib_cam_to_cam.txt").write_text(
        f"S_rect_02: {width} {height}\nR_rect_00: 1 0 0 0 1 0 0 0 1\n"
        f"P_rect_02: {camera.fx} 0 {camera.cx} 0 0 {camera.fy} {camera.cy} 0 0 0 1 0\n"
    )
    for index in range(len(street)):
        rgb, depth = street.render(index)
        Image.fromarray(rgb).save(frames / f"{index:010d}.png")
        rows, columns = np.nonzero((depth > 0) & (depth < 80))
        rays = [np.ones(len(rows)), (camera.cx - columns) / camera.fx, (camera.cy - rows) / camera.fy, 0 * rows]
        (np.stack(rays) * depth[rows, columns]).T.astype(np.float32).tofile(scans / f"{index:010d}.bin")
    for name, numbers in {
        "train": range(1, len(street) - 5),
        "val": [len(street) - 3],
        "test": [len(street) - 1],
    }.items():
        (root / f"{name}_files.txt").write_text("".join(f"{DRIVE} {number} l\n" for number in numbers))


@pytest.fixture(scope="session")
def readers_files(tmp_path_factory):
    folder, street = tmp_path_factory.mktemp("reader"), Street((320, 96), frames=18, fov=70, step=1.0)
    street.write_video(folder / "drive.mp4")
    Image.fromarray(street.render(0)[0]).save(folder / "frame.png")
    write_kitti(folder / "kitti", street)
    with tiny_budgets():
        egodepth.train(folder / "drive.mp4", folder / "run")
    return folder


@pytest.fixture
def readers_folder(readers_files, tmp_path, monkeypatch):
    shutil.copytree(readers_files, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    with tiny_budgets():
        yield tmp_path
    shutil.rmtree(tmp_path)
