"""Past the stated limits, every reader of text refuses quickly, in little memory, and says why."""

import os

import pytest

from egodepth import UserError
from egodepth.augment import load_schedule
from egodepth.data import text
from egodepth.data.camera_files import read_camera
from egodepth.data.poses import read_trajectory
from egodepth.data.speed_csv import read_speed_csv
from egodepth.data.splits import open_list
from egodepth.data.street import Street
from egodepth.training.resolve import parse_assignments
from egodepth.training.run import read_recipe

SETTINGS = {"camera": read_camera, "recipe": read_recipe, "schedule": load_schedule}
TABLES = {"speed": read_speed_csv, "path": read_trajectory, "list": lambda path: open_list(path, path.parent)}
READERS = SETTINGS | TABLES


def zeros(path, megabytes):
    path.touch()
    os.truncate(path, megabytes * 2**20)


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    return Street((32, 32), frames=2).write_video(tmp_path_factory.mktemp("footage") / "drive.mp4")


@pytest.mark.parametrize("kind", READERS)
@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda path, video: os.mkfifo(path), "a pipe"),
        (lambda path, video: path.mkdir(), "a folder"),
        (lambda path, video: path.hardlink_to(video), "not UTF-8 text"),
        (lambda path, video: path.write_text("time,speed", "utf-16"), "save it as UTF-8"),
        (lambda path, video: zeros(path, 4000), "over (4|256) MB"),
        (lambda path, video: zeros(path, 255), "over (4 MB|65536 characters)"),
    ],
)
def test_what_is_not_a_text_file_is_refused(capped, video, tmp_path, kind, make, cause):
    make(tmp_path / "given.txt", video)
    with capped(), pytest.raises(UserError, match=rf"given\.txt.*{cause}"):
        READERS[kind](tmp_path / "given.txt")


@pytest.mark.parametrize("kind", TABLES)
def test_a_long_wrong_table_is_refused_at_its_start(capped, tmp_path, kind):
    (tmp_path / "given.txt").write_bytes(b"1\n" * 10_000_000)
    with capped(), pytest.raises(UserError, match=r"line 1\b|no header"):
        TABLES[kind](tmp_path / "given.txt")


def test_lines_are_counted(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "MAX_LINES", 3)
    (tmp_path / "given.txt").write_text("a\n\nb\n")
    assert list(text.lines(tmp_path / "given.txt")) == [(1, "a"), (3, "b")]
    (tmp_path / "given.txt").write_text("a\n\nb\nc")
    with pytest.raises(UserError, match="over 3 lines"):
        list(text.lines(tmp_path / "given.txt"))


def doubling(step):
    """YAML in which each line names the one before it twice."""
    return "a0: &a0 {x: 1}\n" + "".join(f"a{n + 1}: &a{n + 1} {step % (n, n)}\n" for n in range(29)) + "k: *a29"


@pytest.mark.parametrize(
    ("kind", "name", "content", "cause"),
    [
        *((kind, "a.json", '{"a":' * n + "1" + "}" * n, "32 levels") for kind in SETTINGS for n in (33, 500_000)),
        ("recipe", "a.toml", "a = " + "[" * 10**6, "32 levels"),
        ("recipe", "a.toml", "a." * 10**6 + "a = 1", "32 levels"),
        ("recipe", "a.toml", "[" + '"a b" . ' * 10**5 + "a]", "32 levels"),
        ("camera", "a.yaml", "- " * 10**6, "32 levels"),
        ("camera", "a.yaml", "a: &a [*a]", "32 levels"),
        ("camera", "a.yaml", doubling("[*a%d, *a%d]"), "not a finite number"),
        ("camera", "a.yaml", doubling("{<<: [*a%d, *a%d]}"), "not valid YAML"),
        ("camera", "a.yaml", "\n" * 10**6, "is empty"),
        ("schedule", "a.txt", "[" + "1," * 10**6 + "]", "65536 characters"),
    ],
    ids=lambda value: value[:12],
)
def test_deep_or_self_multiplying_settings_are_refused(capped, tmp_path, kind, name, content, cause):
    (tmp_path / name).write_text(content)
    with capped(), pytest.raises(UserError, match=cause):
        SETTINGS[kind](tmp_path / name)


@pytest.mark.parametrize("assignment", ["a=" + "[" * 5000, "a." * 5000 + "a=1"], ids=len)
def test_a_deep_assignment_is_refused(assignment):
    with pytest.raises(UserError, match="32 levels"):
        parse_assignments([assignment])


def test_an_hours_log_at_ten_rows_a_second_is_well_within_the_limits(capped, tmp_path):
    path = tmp_path / "log.csv"
    path.write_text("time (s),speed (m/s)\n" + "".join(f"{row / 10},{row % 30}\n" for row in range(36_000)))
    with capped():
        log = read_speed_csv(path)
    assert (len(log.seconds), log.seconds[-1], log.speeds[-1]) == (36_000, 3599.9, 29)
