import json
import socket
from collections import Counter
from pathlib import Path
from random import Random

import numpy as np
import pytest
import torch

from egodepth.augment import OP_SETS, load_schedule
from egodepth.augment.space import Space, named_ops
from egodepth.data.street import Street
from egodepth.errors import UserError
from egodepth.population.nodes import share_out
from egodepth.population.pace import next_steps
from egodepth.population.study.definition import read_study
from egodepth.report.search import op_tables
from egodepth.training.history import START, History, Lap, SearchSettings, read_history


def test_exploring_follows_algorithm_2():
    space, random = Space(ops=("Fog",), shape="one-slot"), Random(0)
    draws = np.array([space.explore([5, 0], random) for _ in range(40_000)])
    near = np.array([0, 0, 1, 1, 1, 2, 1, 1, 1, 0, 0]) / 8
    clipped = np.array([5, 1, 1, 1, 0, 0, 0, 0, 0, 0]) / 8
    assert np.bincount(draws[:, 0]) / len(draws) == pytest.approx(0.2 / 11 + 0.8 * near, abs=0.006)
    assert np.bincount(draws[:, 1]) / len(draws) == pytest.approx(0.2 / 10 + 0.8 * clipped, abs=0.006)


@pytest.mark.parametrize("shape", ["full", "magnitudes", "one-slot"])
def test_a_local_search_moves_a_few_ops_and_stays_in_its_space(shape):
    space, random, touched = Space(method="local", shape=shape), Random(0), set()
    vector, width = space.start, 1 if shape == "magnitudes" else 2
    for _ in range(300):
        before, vector = vector, space.explore(vector, random)
        ops = {space.slots[place // width] for place in np.flatnonzero(np.subtract(vector, before))}
        assert 1 <= len(ops) <= 4 and all(0 <= n <= top for n, top in zip(vector, space.highest, strict=True))
        touched |= ops
    assert touched == set(OP_SETS["thesis"])


def test_only_a_local_search_mirrors_and_zooms_beside_a_clips_count():
    local, thesis, generator = Space(method="local", counts=(1,)), Space(counts=(1,)), torch.Generator().manual_seed(0)
    policy = local.policy(local.start)
    fired = Counter(step.op for _ in range(2000) for step in policy.draw(generator))
    assert {op: count / 2000 for op, count in fired.items()} == pytest.approx(
        {"FlipLR": 0.6, "ScaleCrop": 0.6}, abs=0.05
    )
    assert not any(thesis.policy(local.start).draw(generator) for _ in range(100))
    assert not any(thesis.start)


def test_the_spaces_have_the_sizes_of_table_4_6():
    def size(**settings):
        return np.prod([highest + 1 for highest in Space(**settings).highest], dtype=object)

    assert (size(), size(shape="magnitudes"), size(shape="one-slot")) == (110**38, 10**38, 110**19)
    assert size(ops=named_ops("top:thesis")) == 110**20
    policy = Space(shape="magnitudes").policy([7] * 38)
    assert Counter((slot.probability, slot.magnitude) for slot in policy.shuffled) == {(1 / 19, 7): 38}


def test_ops_are_named_by_sets_and_one_by_one():
    assert named_ops("10AugW") == OP_SETS["10augw"]
    assert named_ops("weather, night,fog") == ("Rain", "Snow", "Fog", "SpeedBlur", "Night")
    with pytest.raises(UserError, match="Did you mean 'real-weather'"):
        named_ops("realweather")


@pytest.fixture
def history():
    """Member 1 copies member 0 after round 1, and member 0 copies it back after failing in round 3."""

    def lap(round, member, donor, policy, score):
        name, parent = f"{round}-{member}-0", f"{round - 1}-{donor}-0" if round > 1 else START
        scores = {"score": score, "abs_rel": score, "constant": 0.5, "images": 3} if score else {}
        outcome = {"scores": scores, "failure": None if score else "<b>died</b>", "training_seconds": 10}
        return Lap(name=name, member=member, round=round, parent=parent, weights=name, policy=policy, **outcome)

    empty, fog, both = (0, 0, 0, 0), (4, 6, 0, 0), (2, 8, 6, 1)
    laps = [lap(1, 0, 0, empty, 0.3), lap(1, 1, 1, empty, 0.3), lap(2, 0, 0, empty, 0.2), lap(2, 1, 0, fog, 0.1)]
    laps += [lap(3, 0, 1, empty, None), lap(3, 1, 1, fog, 0.05), lap(4, 0, 1, both, 0.11), lap(4, 1, 1, fog, 0.12)]
    space = Space(ops=("Fog", "Rain"), shape="one-slot")
    settings = SearchSettings(population=2)
    return History(
        settings=settings, space=space, reference="geometry", footage={}, rounds=4, steps=[5, 20, 20, 20], laps=laps
    )


def test_the_schedule_is_traced_through_the_winners_ancestors(history, tmp_path):
    history.schedule(history.winner).save(tmp_path / "schedule.json")
    segments = load_schedule(tmp_path / "schedule.json").segments
    found = [(each.epochs, [slot.probability for slot in each.policy.shuffled]) for each in segments]
    assert found == [(1, [0, 0]), (8, [0.4, 0]), (4, [0.2, 0.6])]
    assert named_ops(f"top:{tmp_path}") == ("Rain", "Fog")
    probability, magnitude = op_tables(history, history.ancestry(history.winner))
    assert probability == pytest.approx(np.array([[0, 1, 1, 0.25], [0, 0, 0, 0.75]]))
    assert magnitude.tolist() == [[0, 6, 6, 8], [0, 0, 0, 1]]


def test_the_page_is_made_from_the_history_alone(cli, history, tmp_path):
    history.save(tmp_path)
    assert cli("report", tmp_path, "--json").json["written"]
    page = (tmp_path / "report.html").read_text()
    assert "Member 0 won" in page and page.count("data:image/png") == 4 and "&lt;b&gt;died" in page
    assert not cli("report", tmp_path, "--json").json["written"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"format_version": 2', '"format_version": 3', "Upgrade"),
        ('"weights": "4-1-0"', '"weights": "../../x"', "damaged"),
        ('"parent": "start"', '"parent": "4-1-0"', "damaged"),
        ("}]}", "", "damaged"),
    ],
)
def test_a_newer_or_damaged_history_is_refused(history, tmp_path, old, new, message):
    history.save(tmp_path)
    assert read_history(tmp_path) == history
    (tmp_path / "history.json").write_text((tmp_path / "history.json").read_text().replace(old, new))
    with pytest.raises(UserError, match=message):
        read_history(tmp_path)


def test_the_next_round_gets_an_equal_part_of_the_time_that_is_left(history):
    history.steps, history.laps, history.seconds = [5, 20], history.laps[:4], 112
    # 240 s are left for two rounds of two waves. Each spends 10 s between laps, and a step takes half a second.
    assert next_steps(history, minutes=6, slots=1, round_seconds=30) == 110


@pytest.mark.parametrize(
    ("nodes", "expected"),
    [
        ([{"CPU": 2}], (1, 0, 2)),
        ([{"CPU": 20}, {"CPU": 12}], (4, 0, 8)),
        ([{"CPU": 16, "GPU": 1}], (4, 0.25, 4)),
        ([{"CPU": 8, "GPU": 2}, {"CPU": 8, "GPU": 2}, {"CPU": 64}], (2, 0.5, 8)),
        ([{"CPU": 64, "GPU": 8}], (8, 1, 8)),
    ],
)
def test_eight_members_share_out_a_cluster(nodes, expected):
    share = share_out(8, None, nodes)
    assert (share.cpus, share.gpus, share.slots) == expected


@pytest.fixture(scope="module")
def short(tmp_path_factory):
    folder = tmp_path_factory.mktemp("footage") / "short"
    Street((320, 96), frames=8, step=1.0).write_frames(folder)
    return folder


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--population", 1], "population of at least two"),
        (["--minutes", 0.2], "too small for 2 rounds"),
        (["--steps", 1], "too small for 2 rounds"),
        ([], "too short to hold any out"),
        (["--address", "closed"], "No Ray cluster answers"),
        (["--address", "ray://127.0.0.1:1"], "HOST:PORT"),
        (["--method", "best"], "'local' or 'thesis'"),
        (["--schedule", "robust"], "learns its own schedule"),
        (["--set", "search.quantil=0.2"], "Did you mean 'search.quantile'"),
        (["--set", "search.counts=[0.5]"], "add up to 1"),
        (["--preset", "geonet", "--faithful"], "Give --val too"),
    ],
)
def test_bad_input_is_refused_before_ray_starts(cli, short, tmp_path, monkeypatch, arguments, message):
    monkeypatch.setattr("egodepth.population.cluster._connect", lambda *_, **__: pytest.fail("Ray was started"))
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        given = [f"127.0.0.1:{unheard.getsockname()[1]}" if word == "closed" else word for word in arguments]
        outcome = cli("search", short, "-o", tmp_path / "s", "--fov", 80, "--set", "networks.pretrained=false", *given)
    assert outcome.status == 2 and message in outcome.err and outcome.err.count("\n") == 1
    assert not (tmp_path / "s").exists()


def test_without_ray_the_command_says_how_to_install_it(cli, short, tmp_path, monkeypatch):
    monkeypatch.setattr("egodepth.population.cluster.find_spec", lambda name: None)
    outcome = cli("search", short, "-o", tmp_path / "s")
    assert outcome.status == 2 and "`search` extra" in outcome.err and "pip install" in outcome.err


@pytest.mark.parametrize(("version", "method"), [(1, "thesis"), (2, "local")])
def test_a_stored_search_opens_whole(cli, tmp_path, version, method):
    stored = Path(__file__).parents[1] / "stored" / f"search-{version}"
    history, text = read_history(stored), json.loads((stored / "history.json").read_text())
    assert [lap.model_dump(mode="json") for lap in history.laps] == text["laps"]
    assert history.settings.method == history.space.method == method
    assert history.schedule(history.winner).segments == load_schedule(stored / "schedule.json").segments
    assert cli("report", stored, "-o", tmp_path / "page.html").status == 0


def test_resuming_never_clears_what_is_no_search(cli, short, tmp_path):
    (tmp_path / "model.safetensors").write_text("mine")
    outcome = cli("search", short, "-o", tmp_path, "--resume")
    assert outcome.status == 2 and "no search to resume" in outcome.err
    assert (tmp_path / "model.safetensors").read_text() == "mine"


def test_the_benchmarks_fixed_row_is_where_a_local_search_starts():
    rows = read_study(str(Path(__file__).parents[2] / "benchmarks" / "search_methods.toml"))[1].rows
    (written,), space = [row.policy for row in rows if row.policy], Space(method="local")
    start = space.policy(space.start)
    assert (set(written.in_order), set(written.shuffled)) == (set(start.in_order), set(start.shuffled))
