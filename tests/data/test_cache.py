import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from egodepth.data.cache import Cache, key_of

A, B, C = map(key_of, "abc")


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("EGODEPTH_CACHE", str(tmp_path))


def ones():
    return {"values": np.ones(10_000, np.uint8)}


def total(entry):
    with entry.open() as file:
        return file.get_tensor("values").sum()


def test_commands_that_race_build_an_entry_once():
    built = []

    def slowly():
        built.append(time.sleep(0.1))
        return ones()

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(lambda _: total(Cache().fetch(A, slowly)), range(3))) == [10_000] * 3
    assert len(built) == 1


@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: data[:-5], lambda data: data[:-1] + b"\7"])
def test_a_damaged_entry_is_rebuilt(damage):
    path = Cache().fetch(A, ones).path
    path.write_bytes(damage(path.read_bytes()))
    assert total(Cache().fetch(A, ones)) == 10_000


def test_a_failed_build_leaves_nothing():
    with pytest.raises(ZeroDivisionError):
        Cache().fetch(A, lambda: 1 / 0)
    assert Cache().usage().entries == 0


def test_the_least_recently_used_entry_goes_first():
    for age, key in enumerate((A, B)):
        os.utime(Cache().fetch(key, ones).path, (age, age))
    Cache().fetch(A, ones)
    cache = Cache(25_000)
    cache.fetch(C, ones)
    assert [cache.has(key) for key in (A, B, C)] == [True, False, True]


def test_an_entry_is_kept_while_another_process_uses_it_and_no_longer():
    Cache().fetch(A, ones)
    script = f"from egodepth.data.cache import Cache; c = Cache(); c.fetch({A!r}, None); print(flush=True); input()"
    with subprocess.Popen([sys.executable, "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        other.stdout.readline()
        Cache(1).fetch(B, ones)
        assert Cache().has(A)
        other.kill()
    Cache().shrink(0)
    assert Cache().usage().entries == 0


def test_the_command_clears_only_what_egodepth_wrote(cli, tmp_path):
    entry = Cache().fetch(A, ones)
    theirs = [tmp_path / "thesis.txt", entry.path.with_name("diary.entry")]
    for path in theirs:
        path.write_text("mine")
    size = entry.path.stat().st_size
    assert cli("cache", "--json").json.items() >= {"entries": 1, "bytes": size}.items()
    assert cli("cache", "--clear", "--json").json.items() >= {"entries": 0, "freed_bytes": size}.items()
    assert all(path.exists() for path in theirs)
    assert "0 entries" in cli("cache").out


def test_the_command_covers_split_lists_and_compiled_code(cli, tmp_path):
    ours, theirs = (
        ["splits/eigen/test_files.txt", "compiled/ab/kernel.so"],
        ["splits/mine.txt", "compiled/thesis/a.pdf"],
    )
    for name in ours + theirs:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("12345")
    assert cli("cache", "--json").json["parts"] == {"prepared": 0, "splits": 5, "compiled": 5}
    assert cli("cache", "--clear", "--json").json["freed_bytes"] == 10
    assert [(tmp_path / name).exists() for name in ours + theirs] == [False, False, True, True]
