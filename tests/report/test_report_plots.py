import base64
import io
from collections import defaultdict

import numpy as np
import pytest
import torch
from PIL import Image

from egodepth.augment import load_schedule
from egodepth.data.calibration import Calibration
from egodepth.report import curves, setup
from egodepth.report.runs import Record
from egodepth.report.schedule import timeline, uses
from egodepth.report.trials import Subject, difference
from egodepth.training.exhibits import Exhibits, Route, View


@pytest.mark.parametrize("name", ["robust", "thesis"])
def test_plotted_probabilities_and_magnitudes_are_what_the_policy_draws(name):
    policy, generator, drawn = load_schedule(name).at(0.9), torch.Generator().manual_seed(0), defaultdict(list)
    for _ in range(6000):
        for step in policy.draw(generator):
            drawn[step.op].append(step.magnitude)
    assert drawn.keys() == uses(policy).keys()
    for op, use in uses(policy).items():
        assert use.probability == pytest.approx(len(drawn[op]) / 6000, abs=0.02)
        assert use.magnitude == pytest.approx(np.mean(drawn[op]), abs=0.7)


def test_segments_are_as_wide_as_they_last():
    epochs = [round(35 * share) for share in timeline(load_schedule("thesis")).shares]
    assert epochs == [3, 4, 6, 1, 2, 3, 1, 2, 2, 1, 2, 5, 3]


def test_a_long_curve_is_thinned_and_lies_where_its_axes_say():
    log = [{"step": n, "loss": 2 - n / 10_000, "hint": 2 - n / 10_000, "finite": 1} for n in range(1, 20_001)]
    (chart,) = curves.charts([Record("run", None, None, log=log)])
    x, y = np.array(chart.lines[0].points).T
    assert len(x) == curves.MOST_POINTS
    steps = np.interp(x, *np.array([(at, float(label.replace(",", ""))) for at, label in chart.x_ticks]).T)
    losses = np.interp(y, *np.array([(at, float(label)) for at, label in chart.y_ticks[::-1]]).T)
    assert losses == pytest.approx(2 - steps / 10_000, abs=0.005)


def test_the_mask_is_drawn_and_the_map_faces_up():
    fixed = np.zeros((40, 80), bool)
    fixed[30:] = True
    view = View(Calibration.from_fov((320, 160), 90), np.full((80, 160, 3), 100, np.uint8), fixed)
    right_turn = Route("drive", np.array([[0, 0, 0], [0, 0, 4], [3, 0, 4]]))
    subject = Subject(Record("run", None, None, exhibits=Exhibits([], [view], [right_turn], 3, 3)))

    (card,) = setup.cameras(subject)
    shown = np.array(Image.open(io.BytesIO(base64.b64decode(card.picture.uri.split(",")[1])))).astype(int)
    assert card.masked == 0.25
    assert np.ptp(shown[:50]) < 8 and (shown[66:, :, 0] - shown[66:, :, 1] > 80).all()

    (drawn,) = setup.maps(subject)
    start, corner, end = np.array(drawn.points)
    unit = drawn.bar_width / drawn.bar
    assert drawn.length == 7 and [*(corner - start), *(end - corner)] == pytest.approx([0, -4 * unit, 3 * unit, 0])


def test_scale_alone_is_no_difference():
    depth = np.random.default_rng(0).uniform(1, 9, (20, 30))
    assert difference([depth, 5 * depth]) < 1e-9 < 0.3 < difference([depth, 5 * depth, depth[::-1]])
