import json

import pytest

from egodepth import UserError
from egodepth.augment import OP_SETS, Policy, load_schedule, schedule_names

LENGTHS = {
    "thesis": [3, 4, 6, 1, 2, 3, 1, 2, 2, 1, 2, 5, 3],
    "thesis-10aug": [4, 2, 1, 4, 1, 6, 2, 1, 8, 3, 2, 1],
    "thesis-10augw": [2, 8, 9, 2, 2, 1, 1, 6, 1, 1, 2],
    "thesis-15aug": [1, 5, 2, 10, 2, 1, 3, 1, 3, 2, 1, 2, 2],
}


def entry(receiver, donor, epoch, before, after, length=76):
    policies = [{"hp_policy": [value] * length, "num_epochs": 20, "restore": None} for value in (before, after)]
    return [receiver, donor, 0, epoch, *policies]


LOG = [entry("7", "6", 9, 8, 9), entry("1", "0", 2, 0, 1), entry("2", "1", 5, 1, 2), entry("3", "2", 5, 2, 3)]
LOG_TEXT = "".join(json.dumps(line) + "\n" for line in LOG)


def loaded(tmp_path, text, name="log.txt"):
    (tmp_path / name).write_bytes(text.encode())
    return load_schedule(tmp_path / name)


@pytest.mark.parametrize("name", LENGTHS)
def test_the_thesis_schedules(name):
    schedule = load_schedule(name)
    assert [segment.epochs for segment in schedule.segments] == LENGTHS[name]
    assert tuple(slot.op for slot in schedule.at(1).shuffled) == 2 * OP_SETS[name.removeprefix("thesis-")]
    assert "laps-depth" in schedule.description
    assert load_schedule(name.replace("thesis", "ours").replace("aug", "Aug")) == schedule


def test_a_schedule_stretches_to_any_budget():
    schedule = load_schedule("thesis")
    by_epoch = [segment.policy for segment in schedule.segments for _ in range(segment.epochs)]
    assert all(schedule.at(step / 350) is by_epoch[step // 10] for step in range(350))
    assert all(schedule.at_epoch(epoch) is policy for epoch, policy in enumerate(by_epoch))
    assert schedule.at(1.2) is by_epoch[-1]


@pytest.mark.parametrize("name", schedule_names())
def test_saved_and_loaded(name, tmp_path):
    load_schedule(name, 3).save(tmp_path / "saved.json")
    assert load_schedule(tmp_path / "saved.json") == load_schedule(name, 3)
    assert json.loads((tmp_path / "saved.json").read_text())["version"] == 1


def test_random_is_one_policy_from_the_seed():
    assert load_schedule("random", 1).at(0) == load_schedule("random", 1).at(1) != load_schedule("random", 2).at(0)


@pytest.mark.parametrize(
    "text", [LOG_TEXT, "\n".join(map(repr, LOG)), "\ufeff\r\n" + LOG_TEXT.replace("\n", " \r\n\r\n ")], ids=len
)
def test_a_log_gives_the_last_unbroken_lineage(text, tmp_path):
    segments = [(segment.epochs, segment.policy) for segment in loaded(tmp_path, text).segments]
    assert segments == [(epochs, Policy.from_vector([value] * 76)) for epochs, value in ((2, 0), (3, 1), (15, 3))]


def test_sixty_numbers_are_the_thesis_15_ops_or_cifars(tmp_path):
    ours = loaded(tmp_path, json.dumps(entry("1", "0", 2, 0, 1, length=60)))
    assert ours.at(1).shuffled[-1].op == "ScaleCrop"
    with pytest.raises(UserError, match=r"line 1: .*CIFAR"):
        loaded(tmp_path, repr(["1", "0", 11, 12, [0] * 60, [1] * 60]))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        (LOG_TEXT[:-200], "line 4 is cut off"),
        (LOG_TEXT + "[1, 2]", "line 5 is cut off or malformed"),
        (LOG_TEXT + "[" * 5000, "line 5 is cut off or malformed"),
        (LOG_TEXT + json.dumps(entry("4", "3", 1, 3, 4)), "line 5: epoch 1"),
        (LOG_TEXT + json.dumps(entry("4", "3", 8, 3, 10)), "line 5: Magnitude 10"),
        (json.dumps(entry("4", "3", 8, 3, 4, length=44)), "line 1: .*other ops"),
    ],
    ids=len,
)
def test_a_bad_log_names_its_line(text, message, tmp_path):
    with pytest.raises(UserError, match=message):
        loaded(tmp_path, text)


def test_a_log_is_never_run(tmp_path):
    with pytest.raises(UserError, match="line 1"):
        loaded(tmp_path, f"[open({str(tmp_path / 'ran')!r}, 'w')]")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("ColorJitter", "ColourJitter", "line 10: .*Did you mean 'ColorJitter'"),
        ('"magnitude": 9', '"magnitude": 12', "line 10: Magnitude 12"),
        ('"magnitude": 9', '"magnitde": 9', "line 10: magnitde"),
        ('"magnitude": 9', '"magnitude": 9, "magnitude": 2', "line 10: .*twice"),
        ("0.5", "50", "line 9: probability"),
        ("0.5", "0,5", "not valid JSON: .* line 9"),
        ('"epochs": 1', '"epochs": 0', "line 5: epochs"),
        ('"version": 1', '"version": 2', "version"),
    ],
)
def test_a_bad_schedule_names_its_line(old, new, message, tmp_path):
    load_schedule("monodepth2").save(tmp_path / "good.json")
    with pytest.raises(UserError, match=message):
        loaded(tmp_path, (tmp_path / "good.json").read_text().replace(old, new), "bad.json")


def test_unknown_names_and_missing_files():
    with pytest.raises(UserError, match="Did you mean 'robust'"):
        load_schedule("robsut")
    with pytest.raises(UserError, match=r"Can't read missing\.json"):
        load_schedule("missing.json")
