import sys

import pytest

from egodepth.errors import UserError
from egodepth.training.run import Run
from egodepth.training.tensorboard import mirrored_log, require_tensorboard


def test_tensorboard_reads_the_log_without_the_steps_that_a_resumed_run_dropped(tmp_path):
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    run = Run(tmp_path)
    with pytest.raises(KeyboardInterrupt), mirrored_log(run):
        run.record({"step": 10, "loss": 0.5})
        saved = run.log.stat().st_size
        run.record({"step": 20, "loss": 9})
        raise KeyboardInterrupt
    run.rewind_log(saved)
    with mirrored_log(run):
        run.record({"step": 20, "loss": 0.25})
        run.record({"step": 20, "validation": {"abs_rel": 0.125}})

    read = events.EventAccumulator(str(tmp_path / "tensorboard")).Reload()
    scalars = {tag: [(each.step, each.value) for each in read.Scalars(tag)] for tag in read.Tags()["scalars"]}
    assert scalars == {"loss": [(10, 0.5), (20, 0.25)], "validation/abs_rel": [(20, 0.125)]}


def test_without_the_extra_it_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorboard", None)
    with pytest.raises(UserError, match="pip install tensorboard"):
        require_tensorboard()
