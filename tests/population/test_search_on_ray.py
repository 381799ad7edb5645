"""The command on real Ray, in processes of its own."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import psutil
import pytest
import torch
from safetensors.torch import load_file

from egodepth.augment import load_schedule
from egodepth.data.inputs import Selection, open_inputs
from egodepth.data.street import Street
from egodepth.population.cluster import private_environment
from egodepth.population.folder import SearchFolder
from egodepth.population.laps import Runner
from egodepth.population.search import members_material, plan_search, save_start
from egodepth.training.history import START, read_history
from egodepth.training.trainer import fresh_networks

pytestmark = pytest.mark.slow
HOOKS = Path(__file__).with_name("hooks")
SMALL = ["--fov", 80, "--size", "96x32", "--batch", 2, "--set", "networks.pretrained=false", "--device", "cpu"]
FIVE_ROUNDS = ["--population", 4, "--rounds", 5, "--steps", 22, *SMALL]


@pytest.fixture(scope="module")
def street(tmp_path_factory):
    folder = tmp_path_factory.mktemp("footage") / "street"
    Street((320, 96), frames=36, step=1.0).write_frames(folder)
    return folder


def environment(notes, faults=None):
    hooks = {"PYTHONPATH": str(HOOKS), "SEARCH_TEST_NOTES": str(notes), "SEARCH_TEST_FAULTS": json.dumps(faults or {})}
    return os.environ | hooks | {"OMP_NUM_THREADS": "2"}


def hear_ctrl_c():
    """A shell starts its background jobs deaf to it."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


class Watched:
    """A search, with every process that it starts, every address that they use, and the most weights on its disk."""

    def __init__(self, street, folder, arguments, env):
        self.folder, self.processes, self.addresses, self.most_weights = folder, set(), set(), 0
        command = [sys.executable, "-m", "egodepth", "search", street, "-o", folder, "--json", *arguments]
        self.command = psutil.Popen(
            list(map(str, command)),
            env=env,
            text=True,
            stdout=-1,
            stderr=-1,
            start_new_session=True,
            preexec_fn=hear_ctrl_c,
        )

    def watch(self, until=lambda: False):
        deadline = time.monotonic() + 400
        while self.command.poll() is None and not until():
            assert time.monotonic() < deadline
            with suppress(psutil.Error):
                self.processes.update(family := self.command.children(recursive=True))
                for link in (link for each in (self.command, *family) for link in each.net_connections("inet")):
                    self.addresses.update(end.ip.removeprefix("::ffff:") for end in (link.laddr, link.raddr) if end)
            self.most_weights = max(self.most_weights, len(SearchFolder(self.folder).all_weights()))
            time.sleep(0.5)
        return self

    def has(self, laps):
        return lambda: (self.folder / "history.json").exists() and len(read_history(self.folder).laps) >= laps

    def survivors(self, seconds=0):
        alive = psutil.wait_procs(self.processes, seconds)[1]
        return [each.cmdline() for each in alive if each.status() != psutil.STATUS_ZOMBIE]

    def result(self):
        out, self.err = self.watch().command.communicate()
        assert self.command.returncode == 0, self.err
        return json.loads(out)


@pytest.fixture(scope="module")
def alone(street, tmp_path_factory):
    notes = tmp_path_factory.mktemp("notes")
    search = Watched(street, notes / "a séarch #1", FIVE_ROUNDS, environment(notes))
    search.outcome, search.left, search.notes = search.result(), search.survivors(), notes
    return search


def test_a_private_ray_stays_on_loopback_and_leaves_nothing(alone):
    assert len(alone.processes) > 5 and alone.left == []
    assert alone.addresses == {"127.0.0.1"}
    assert not (alone.notes / "outward").exists()
    # The start, three rounds, and members of a fourth that have written their weights but not reported. All are 21.
    assert 8 <= alone.most_weights <= 1 + 4 * 4
    kept = {path.name for path in alone.folder.rglob("*") if path.is_file()}
    assert kept == {".lock", "history.json", "model.safetensors", "recipe.json", "report.html", "schedule.json"}
    assert "Round 5 of 5" in alone.err and "Traceback" not in alone.err


def test_members_keep_their_processes_from_round_to_round(alone):
    laps = (alone.notes / "processes").read_text().split()
    assert len(laps) == 20 and len(set(laps)) <= 2


def test_the_worse_half_copies_the_better_and_keeps_its_mutation(alone):
    history = read_history(alone.folder)
    assert sum(history.steps) == alone.outcome["steps"] == 22 and len(history.laps) == 20
    assert all(lap.policy == (3, 2) * 19 + (3, 7) * 19 for lap in history.latest(1).values())
    for round in range(2, 6):
        median = sorted(lap.score for lap in history.latest(round - 1).values())[1]
        pairs = [(lap, history.named(lap.parent)) for lap in history.latest(round).values()]
        assert all(parent.round == round - 1 and parent.score <= median for _, parent in pairs)
        assert sum(lap.member != parent.member for lap, parent in pairs) == 2
        assert all((lap.policy == parent.policy) == (lap.member == parent.member) for lap, parent in pairs)


def test_every_member_has_the_weights_and_optimiser_of_its_recorded_ancestors(alone, street, tmp_path):
    history, footages = read_history(alone.folder), open_inputs([street], Selection(fov=80))
    planned = plan_search({}, footages, SearchFolder(alone.folder), resume=True, slots=2)
    folder, threads = SearchFolder(tmp_path), torch.get_num_threads()
    save_start(fresh_networks(planned.recipe), folder)
    runner = Runner(planned.recipe, members_material(planned, footages, []), folder, torch.device("cpu"))
    torch.set_num_threads(1)
    try:
        for lap in history.laps:
            assert runner.run(history, lap.round, lap.policy, lap.parent, lap.name)["scores"] == lap.scores
    finally:
        torch.set_num_threads(threads)
    again, model = load_file(folder.weights(history.winner.name)), load_file(alone.folder / "model.safetensors")
    assert all(tensor.equal(again[f"networks:{name}"]) for name, tensor in model.items())
    schedule, line = load_schedule(alone.outcome["schedule"]), history.ancestry(history.winner)
    assert [lap.round for lap in line] == [1, 2, 3, 4, 5] and line[0].parent == START
    assert all(schedule.at(sum(history.span(lap.round)) / 2) == history.space.policy(lap.policy) for lap in line)


def test_a_local_search_scores_the_mean_weights_and_goes_on_from_the_last(alone, street, tmp_path):
    history, footages = read_history(alone.folder), open_inputs([street], Selection(fov=80))
    planned, folder = plan_search({}, footages, SearchFolder(alone.folder), True, 2), SearchFolder(tmp_path)
    save_start(fresh_networks(planned.recipe), folder)
    runner = Runner(planned.recipe, members_material(planned, footages, []), folder, torch.device("cpu"))
    seen, step, networks = [], runner.trainer.step, runner.trainer.networks

    def noted(*arguments):
        figures = step(*arguments)
        seen.append({name: each.clone() for name, each in networks.state_dict().items() if each.is_floating_point()})
        return figures

    runner.trainer.step = noted
    for method, round, averaged in (("local", 2, 3), ("local", 5, 1), ("thesis", 2, 1)):
        history.space = history.space.model_copy(update={"method": method})
        runner.run(history, round, history.space.start, START, "2-0-0")
        scored, saved = networks.state_dict(), load_file(folder.weights("2-0-0"))
        for name, last in seen[-1].items():
            torch.testing.assert_close(scored[name], sum(each[name] for each in seen[-averaged:]) / averaged)
            assert saved[f"networks:{name}"].equal(last)


def test_ctrl_c_kill_and_a_damaged_round_change_nothing(alone, street, tmp_path):
    folder, env = tmp_path / "search", environment(tmp_path)
    first = Watched(street, folder, [*FIVE_ROUNDS, "--resume"], env)
    os.killpg(first.watch(first.has(6)).command.pid, signal.SIGINT)
    said = first.command.communicate()[1]
    assert first.command.returncode == 130 and "--resume" in said and "Traceback" not in said, said
    assert first.survivors() == []

    second = Watched(street, folder, [*FIVE_ROUNDS, "--resume"], env)
    second.watch(second.has(13)).command.kill()
    history = read_history(folder)
    SearchFolder(folder).weights(history.latest(history.whole_rounds)[2].name).write_bytes(b"cut off")

    third = Watched(street, folder, [*FIVE_ROUNDS, "--resume"], env)
    assert third.result()["validation"] == alone.outcome["validation"]
    assert f"after round {history.whole_rounds - 1}" in third.err
    assert (folder / "schedule.json").read_bytes() == (alone.folder / "schedule.json").read_bytes()
    ours, theirs = (load_file(each / "model.safetensors") for each in (folder, alone.folder))
    assert all(tensor.equal(theirs[name]) for name, tensor in ours.items())
    assert second.survivors(90) == []


@contextmanager
def two_nodes(env):
    """Yields the cluster's address, and the environment that joins it."""
    reports = HTTPServer(("127.0.0.1", 0), BaseHTTPRequestHandler)  # Such a head posts that statistics are off.
    threading.Thread(target=reports.serve_forever, daemon=True).start()
    with tempfile.TemporaryDirectory() as home:
        url = f"http://127.0.0.1:{reports.server_port}"
        env = env | private_environment(Path(home)) | {"RAY_USAGE_STATS_REPORT_URL": url, "RAY_TMPDIR": home}
        command = [sys.executable, HOOKS / "two_nodes.py"]
        with subprocess.Popen(command, env=env, text=True, stdin=-1, stdout=-1) as cluster:
            yield cluster.stdout.readline().strip(), env
    reports.shutdown()


def test_on_two_nodes_members_that_crash_or_diverge_are_replaced(street, tmp_path):
    faults = {"1-0": 1, "2-1": "diverge", "2-2": 2}
    with two_nodes(environment(tmp_path, faults)) as (address, env):
        arguments = ["--population", 4, "--rounds", 3, "--steps", 12, "--address", address, *SMALL]
        search = Watched(street, tmp_path / "search", arguments, env)
        assert search.result()["failures"] == 2
    history = read_history(search.folder)
    assert len(set((tmp_path / "nodes").read_text().split())) == 2
    assert [lap.member for lap in history.laps if lap.failure and "died" in lap.failure] == [2]
    assert {history.named(lap.parent).member for lap in history.latest(3).values()} == {0, 3}
    assert search.addresses == {"127.0.0.1"} and not (tmp_path / "outward").exists()


def test_an_asynchronous_search_of_the_default_preset_keeps_to_its_minutes(cli, street, tmp_path):
    small = [*SMALL, "--preset", "default", "--size", "70x42", "--set", "networks.vit.taps=[1]", "--ops", "weather"]
    arguments = ["--population", 3, "--rounds", 3, "--minutes", 0.75, "--set", "search.synchronous=false", *small]
    arguments += ["--method", "thesis"]
    search = Watched(street, tmp_path / "search", arguments, environment(tmp_path))
    outcome, history = search.result(), read_history(search.folder)
    assert outcome["failures"] == 0 and history.whole_rounds == 3 and outcome["seconds"] > 25
    assert {any(lap.policy) for lap in history.laps} == {False, True}
    trained = cli(
        "train",
        street,
        "-o",
        tmp_path / "run",
        *SMALL,
        "--preset",
        "lite",
        "--steps",
        3,
        "--schedule",
        outcome["schedule"],
    )
    assert trained.status == 0, trained.err


def test_asynchronous_members_that_tie_and_report_in_order_still_explore(street, tmp_path):
    arguments = ["--population", 3, "--rounds", 2, "--steps", 10, "--set", "search.synchronous=false", *SMALL]
    one_at_a_time = environment(tmp_path) | {"OMP_NUM_THREADS": "1"}
    search = Watched(street, tmp_path / "search", arguments, one_at_a_time)
    assert search.result()["failures"] == 0
    history = read_history(search.folder)
    first, second = history.latest(1), history.latest(2)
    assert len({lap.score for lap in first.values()}) == 1
    earliest, *later = first
    assert second[earliest].policy == first[earliest].policy
    for member in later:
        assert second[member].parent == first[earliest].name and second[member].policy != first[earliest].policy
