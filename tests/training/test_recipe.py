import pytest

from egodepth import UserError
from egodepth.training.optimiser import rate_factor
from egodepth.training.resolve import PRESETS, Situation, nest, parse_assignments, read_config, resolve

KITTI = Situation(frames=40_000, picture=(1242, 375))
SHORT = Situation(frames=100, picture=(640, 480))


def recipe(situation=KITTI, **settings):
    return resolve(nest({key.replace("__", "."): value for key, value in settings.items()}), situation)


@pytest.mark.parametrize(
    ("preset", "size", "batch", "rate"),
    [
        ("monodepth2", (640, 192), 12, 1e-4),
        ("sfmlearner", (416, 128), 4, 2e-4),
        ("geonet", (416, 128), 4, 2e-4),
        ("lego", (416, 128), 4, 2e-4),
        ("laps", (416, 128), 8, 2e-4),
    ],
)
def test_papers_presets_are_as_published_with_safeguards_on_top(preset, size, batch, rate):
    safe, faithful = recipe(preset=preset), recipe(preset=preset, faithful=True)
    for each in (safe, faithful):
        assert (each.size, each.batch, each.optimiser.rate) == (size, batch, rate)
    assert not safe.prepare.faithful and safe.losses.pose_hint and safe.losses.images == "clean"
    assert faithful.prepare.faithful and not (faithful.losses.hint or faithful.losses.pose_hint)
    assert faithful.losses.images == ("clean" if preset == "monodepth2" else "augmented")


def test_published_rate_schedules():
    def factors(preset, epochs, total):
        return [rate_factor(recipe(preset=preset, faithful=True).optimiser, epoch / total) for epoch in epochs]

    assert factors("monodepth2", [0, 14.9, 15.1], 20) == pytest.approx([1, 1, 0.1])
    assert factors("laps", [14.9, 15.1, 29.9, 30.1], 35) == pytest.approx([1, 0.1, 0.1, 0.01])


def test_with_no_budget_the_footage_decides():
    assert recipe(preset="monodepth2").epochs == 20
    assert recipe(SHORT, preset="monodepth2").steps == 1000
    assert recipe(SHORT).minutes < recipe(KITTI).minutes


def test_default_keeps_the_pictures_shape():
    width, height = recipe(SHORT, minutes=5).size
    assert width / height == pytest.approx(4 / 3, rel=0.05)


def test_default_spends_hours_or_a_gpu():
    short, hours = recipe(minutes=5), recipe(minutes=180)
    gpu = recipe(Situation(40_000, (1242, 375), speed=30), minutes=5)
    assert short.networks.vit.unfrozen == 0
    for more in (hours, gpu):
        assert more.size[0] > short.size[0] and more.networks.vit.unfrozen > 0
    assert recipe(minutes=180, size="448x140").size == (448, 140)


@pytest.mark.parametrize("preset", PRESETS)
def test_a_stored_recipe_resolves_to_itself(preset):
    first = recipe(preset=preset, steps=7)
    assert resolve(first.model_dump(mode="json"), SHORT) == first


def test_assignments_are_typed():
    words = ["compile=true", "optimiser.rate=3e-4", "optimiser.cuts=[0.5]", "size=64X32", "bank=null", "schedule=none"]
    got = recipe(**parse_assignments(words))
    assert (got.compile, got.optimiser.rate, got.optimiser.cuts) == (True, 3e-4, (0.5,))
    assert (got.size, got.bank, got.schedule) == ((64, 32), None, "none")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"optimizer__rate": 1}, "Unknown setting 'optimizer.rate'. Did you mean 'optimiser.rate'"),
        ({"losses__smothness": 1}, "Did you mean 'losses.smoothness'"),
        ({"preset": "monodepth"}, "Did you mean 'monodepth2'"),
        ({"size": "640"}, "WIDTHxHEIGHT"),
        ({"minutes": -1}, "minutes can't be -1"),
        ({"minutes": 1, "steps": 5}, "one budget"),
        ({"faithful": True}, "Leave out --faithful"),
        ({"prepare__faithful": True}, "need geometry"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(UserError, match=message):
        recipe(**settings)


def test_config_saved_on_windows(tmp_path):
    path = tmp_path / "recipe.toml"
    path.write_bytes(b"\xef\xbb\xbfbatch = 3\r\n\r\n[optimiser]\r\nrate = 0.5\r\n")
    assert read_config(path) == {"batch": 3, "optimiser": {"rate": 0.5}}
    path.write_text("batch = 3\nrate: 1\n")
    with pytest.raises(UserError, match="line 2"):
        read_config(path)
