from types import SimpleNamespace

import numpy as np
import pytest

import egodepth
from egodepth.data.inputs import Selection, open_inputs
from egodepth.data.street import CAMERA_HEIGHT, Street
from egodepth.errors import UserError
from egodepth.prepare import PrepareSettings, prepare
from egodepth.training.metres import MetresSettings, make_ruler

STEP = 1.0
"""Metres a frame, in the `drive` fixture."""


@pytest.fixture(scope="module")
def footages(drive):
    return open_inputs([drive], Selection(fov=80))


@pytest.fixture(scope="module")
def prepared(footages):
    return prepare(footages, PrepareSettings(), (96, 32))


def speed_log(folder, speeds):
    (folder / "log.csv").write_text("time,speed (m/s)\n" + "".join(f"{n / 20},{v}\n" for n, v in enumerate(speeds)))
    return folder / "log.csv"


@pytest.mark.parametrize("source", ["height", "speed"])
def test_a_trained_model_gives_the_streets_depth_in_metres(cli, quick, tmp_path, source):
    given = ("--speed", speed_log(tmp_path, [20 * STEP] * 24))
    given = given if source == "speed" else ("--camera-height", CAMERA_HEIGHT)
    assert cli(*quick(tmp_path / "run", "--steps", 2, "--json", *given)).json["units"] == "metres"
    model = egodepth.load(tmp_path / "run")
    street = Street((320, 96), frames=24, step=STEP)
    ratios = [(truth / model.depth(rgb))[truth < 60] for rgb, truth in map(street.render, (4, 12, 20))]
    assert model.units == "metres" and np.median(np.concatenate(ratios)) == pytest.approx(1, rel=0.2)


def test_a_speed_log_and_the_ground_agree_on_the_hints_unit(footages, prepared, tmp_path):
    for settings in ({"speed": speed_log(tmp_path, [20 * STEP] * 24)}, {"camera_height": CAMERA_HEIGHT}):
        ruler = make_ruler(MetresSettings(**settings), footages, prepared)
        assert np.median(list(ruler.metres.values())) == pytest.approx(10 * CAMERA_HEIGHT, rel=0.03)


@pytest.mark.parametrize("speeds", [np.zeros(24), np.geomspace(1, 40, 24)])
def test_a_log_of_another_drive_gives_no_metres(footages, prepared, tmp_path, speeds):
    with pytest.raises(UserError, match="this footage's log"):
        make_ruler(MetresSettings(speed=speed_log(tmp_path, speeds)), footages, prepared)


def test_a_height_without_a_ground_gives_no_metres(footages):
    aloft = SimpleNamespace(hinted=np.ones(20, bool), grounded=np.arange(20) < 2)
    with pytest.raises(UserError, match="No ground was found in 90%"):
        make_ruler(MetresSettings(camera_height=1.5), footages, aloft)


def test_mistakes_are_refused_before_a_run_starts(cli, quick, tmp_path):
    (tmp_path / "bare.csv").write_text("time,speed\n0,10\n1,10\n")
    for options, cure in (
        (("--camera-height", 165), "give 1.65"),
        (("--speed", tmp_path / "bare.csv"), "speed (km/h)"),
        (("--speed", tmp_path / "absent.csv"), "no speed log"),
        (("--speed", tmp_path / "bare.csv", "--camera-height", 1.5), "one of them"),
        (("--camera-height", 1.5, "--preset", "monodepth2", "--faithful"), "--faithful"),
    ):
        refused = cli(*quick(tmp_path / "run", "--steps", 1, *options))
        assert refused.status == 2 and cure in refused.err
        assert not (tmp_path / "run").exists()
