import pytest
import torch

from egodepth.losses.hints import log_slope_error


def test_slope_error_ignores_scale_and_holes_and_measures_a_tilt():
    known = torch.rand(2, 60, 600) + 0.5
    holed = known * (torch.rand_like(known) > 0.3)
    assert log_slope_error(torch.where(holed > 0, 3 * known, 99), holed) == pytest.approx(0, abs=1e-6)
    tilted = known * (0.01 * torch.arange(600)).exp()
    assert log_slope_error(tilted, known) == pytest.approx(0.01 * (2 + 6) / 2, rel=0.02)
