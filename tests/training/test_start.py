import pytest

from egodepth.training.clock import Speedometer
from egodepth.training.start import Stage, StartSettings, stage_at


def test_a_short_run_starts_on_hints_and_ends_on_the_papers_loss():
    stages = [stage_at(StartSettings(), step, step / 100) for step in range(100)]
    assert [stage.starting for stage in stages] == [True] * 50 + [False] * 50
    assert (stages[0].boost, stages[10].boost, stages[50].boost) == (1, 4, 1)
    assert stages[70].guidance == pytest.approx(0.5)
    assert stages[91].guidance == 0
    assert [stages[step].fraction for step in (0, 49, 50, 75)] == [0, 0, 0, 0.5]


def test_a_long_run_is_the_papers_nearly_throughout():
    assert stage_at(StartSettings(), 4000, 0.02) == Stage(guidance=0, fraction=pytest.approx(0.01 / 0.99))


def test_the_starts_cheaper_steps_do_not_count_in_the_speed():
    meter = Speedometer()
    for seconds, starting in [(0.1, True)] * 5 + [(60, False), (3, False), (2, False), (2, False)]:
        speed = meter.add(seconds, starting)
    assert speed == 0.5
