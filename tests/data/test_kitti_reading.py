import contextlib
import functools
import hashlib
import http.server
import shutil
import threading

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from egodepth.data import published
from egodepth.data.inputs import Selection, open_inputs
from egodepth.data.splits import parse_line
from egodepth.errors import UserError

DAY, DRIVE = "2011_09_26", "2011_09_26_drive_0001_sync"
MATRIX = "{} 0 30 0 0 40 10 0 0 0 1 0"


@pytest.fixture
def root(tmp_path):
    """A raw drive and an odometry sequence. Frame 3 is missing, and camera n has a focal length of 40 + n."""
    root = tmp_path / "kitti"
    for camera in (0, 2, 3):
        for folder, digits in ((f"{DAY}/{DRIVE}/image_0{camera}/data", 10), (f"sequences/09/image_{camera}", 6)):
            (root / folder).mkdir(parents=True)
            for number in (0, 1, 2, 4):
                Image.new("RGB", (60, 20), (number,) * 3).save(root / folder / f"{number:0{digits}d}.jpg")
    raw = "".join(f"S_rect_0{n}: 60 20\nP_rect_0{n}: {MATRIX.format(40 + n)}\n" for n in range(4))
    (root / DAY / "calib_cam_to_cam.txt").write_text("calib_time: 09-Jan-2012 13:57:47\n" + raw)
    (root / "sequences/09/calib.txt").write_text("".join(f"P{n}: {MATRIX.format(40 + n)}\n" for n in range(4)))
    (root / "sequences/09/times.txt").write_text("0\n1.1e-01\n0.22\n0.33\n0.44\n")
    dates = "".join(f"2011-09-26 13:04:32.{n}50000000\n" for n in (0, 2, 4, 6, 8))
    (root / DAY / DRIVE / "image_02/timestamps.txt").write_text(dates)
    return root


def listed(root, content, **selection):
    (root / "list.txt").write_bytes(content.encode())
    return open_inputs([root / "list.txt"], Selection(**selection))


def test_a_root_gives_its_colour_cameras_and_names_missing_frames(root, capsys):
    footages = open_inputs([root])
    assert [(f.name(3).as_posix(), f.calibration.fx, next(f.read([3])).seconds) for f in footages] == [
        (f"{DAY}/{DRIVE}/image_02/data/0000000004", 42, 0.8),
        (f"{DAY}/{DRIVE}/image_03/data/0000000004", 43, 0.4),
        ("sequences/09/image_2/000004", 42, 0.44),
        ("sequences/09/image_3/000004", 43, 0.44),
    ]
    assert "lacks frames 3." in capsys.readouterr().err


def test_frames_that_are_missing_at_either_end_are_named_too(root, capsys):
    folder = root / "sequences/09/image_2"
    (folder / "000000.jpg").unlink(), (folder / "000004.jpg").unlink()
    assert [frame.seconds for frame in open_inputs([folder])[0].read()] == [0.11, 0.22]
    assert "lacks frames 0, 3-4." in capsys.readouterr().err


def test_anything_inside_a_root_uses_its_calibration(root, tmp_path, monkeypatch):
    folder = root / DAY / DRIVE / "image_03/data"
    (tmp_path / "link").symlink_to(folder)
    monkeypatch.chdir(folder)
    for path, name in ((".", ""), (tmp_path / "link", ""), ("..", "data/"), ("0000000000.jpg", "")):
        (footage,) = open_inputs([path])
        assert (footage.calibration.fx, footage.name(0).as_posix()) == (43, name + "0000000000")
    assert open_inputs([folder], Selection(fov=90))[0].calibration.fx == pytest.approx(30)
    assert open_inputs([shutil.copytree(folder, tmp_path / "copy")])[0].calibration is None


def test_resized_frames_get_a_resized_camera_and_cropped_ones_are_refused(root):
    first = root / DAY / DRIVE / "image_02/data/0000000000.jpg"
    Image.new("RGB", (30, 10)).save(first)
    assert open_inputs([first])[0].calibration.fx == 21
    Image.new("RGB", (30, 20)).save(first)
    with pytest.raises(UserError, match="cropped"):
        open_inputs([first])


@pytest.mark.parametrize(
    ("line", "folder"),
    [
        (f"{DAY}/{DRIVE} 4 l", "image_02/data"),
        (f"{DAY}/{DRIVE} 0000000004 r", "image_03/data"),
        (f"{DAY}\\{DRIVE.upper()}\t4\tR", "image_03/data"),
        (f"{DAY}/{DRIVE};4;l", "image_02/data"),
        (f"{DAY}/{DRIVE}/image_02/data/0000000004.png", "image_02/data"),
        (f"{DAY} {DRIVE} 0000000004", "image_02/data"),
        (f"{DRIVE}_03 0000000004", "image_03/data"),
        ("9 4 r", "sequences/09/image_3"),
    ],
)
def test_each_format_of_list(root, line, folder):
    (footage,) = listed(root, f"\ufeffMy frames\r\n\r\n# a comment\r\n{line} \r\n{line}")
    assert (len(footage), footage.listed) == (4, (3,))
    assert footage.prefix == footage.path.relative_to(root)
    assert footage.prefix.as_posix().endswith(folder)


def test_lists_of_drives_thinned_lists_and_two_lists(root, tmp_path):
    assert listed(root, DRIVE.removesuffix("_sync"), every=2)[0].listed == (0, 2)
    (tmp_path / "a.txt").write_text("9 0 l"), (tmp_path / "b.txt").write_text("9 2 l")
    (both,) = open_inputs([tmp_path / "a.txt", tmp_path / "b.txt"], Selection(root=root))
    assert both.listed == (0, 2)


def test_a_list_cannot_name_outputs_outside_their_folder(root):
    for start in ("../kitti", root):
        name = listed(root, f"{start}/sequences/09/image_2/000001.png")[0].name(1)
        assert not name.is_absolute() and ".." not in name.parts


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("9 1 l\n9 3 l\n9 5 l\n9 6 l", "line 2: .* has no frame 3, 5-6"),
        ("9 1 l\n8 1 l", "line 2: there are no frames in .*--root"),
        ("9 1 l\n\nnonsense", "line 3: 'nonsense' names no frame"),
        (f"{DAY}/{DRIVE} x l\n9 1 l", "line 1: .* names no frame"),
        ("\n", "lists no frames"),
    ],
)
def test_a_fault_in_a_list_is_named_with_its_line(root, content, message):
    with pytest.raises(UserError, match=message):
        listed(root, content)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.sampled_from([DAY, DRIVE, "/", " ", ",", "_02", "7", "l", "R", ".png", "é", "\0"])).map("".join))
def test_any_line_is_parsed_or_rejected(line):
    entry = parse_line(line)
    assert entry is None or isinstance(entry[1], str) or "image_" in entry[0].as_posix()


@contextlib.contextmanager
def serving(folder):
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/"
        finally:
            server.shutdown()


def test_a_published_split_is_downloaded_once_and_checked(root, tmp_path, monkeypatch):
    monkeypatch.setenv("EGODEPTH_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    site = tmp_path / "site"
    for name, frame in (("eigen_zhou/train_files.txt", 1), ("eigen/test_files.txt", 2), ("odom/train_files.txt", 0)):
        (site / name).parent.mkdir(parents=True)
        (site / name).write_text(f"{DAY}/{DRIVE} {frame} l\n")
        if "eigen" in name:
            monkeypatch.setitem(published.SHA256, name, hashlib.sha256((site / name).read_bytes()).hexdigest())

    def frames(split, purpose="train"):
        return open_inputs([root], Selection(split=split), purpose)[0].listed

    with serving(site) as address:
        monkeypatch.setattr(published, "BASE_URL", address)
        assert (frames("eigen_zhou"), frames("eigen_zhou", "test")) == ((1,), (2,))
        with pytest.raises(UserError, match="not the published file"):
            frames("odom")
        shutil.rmtree(site)
        assert frames("eigen_zhou") == (1,)
        with pytest.raises(UserError, match=r"Can't download .*Save it as"):
            frames("odom")
        with pytest.raises(UserError, match="only for testing"):
            frames("eigen_benchmark")
        with pytest.raises(UserError, match="Did you mean 'eigen_zhou'"):
            frames("eigen-zou")


def test_unrectified_drives_get_their_lens(root):
    drive = (root / DAY / DRIVE).rename(root / DAY / DRIVE.replace("sync", "extract"))
    with (root / DAY / "calib_cam_to_cam.txt").open("a") as file:
        file.write("S_02: 60 20\nK_02: 50 0 30 0 50 10 0 0 1\nD_02: -0.3 0.1 0 0 0\n")
    camera = open_inputs([drive / "image_02"])[0].calibration
    assert np.array([camera.fx, *camera.distortion]).tolist() == [50, -0.3, 0.1, 0, 0, 0]
