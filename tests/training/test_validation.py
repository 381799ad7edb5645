import numpy as np
import pytest
from safetensors.torch import load_file

from egodepth.data.inputs import Selection, open_inputs
from egodepth.data.street import Street
from egodepth.evaluation.depth import Sample, score
from egodepth.prepare import PrepareSettings, prepare
from egodepth.training import best, judge
from egodepth.training.best import Standings
from egodepth.training.holdout import ValidationSettings, hold_out


def test_held_out_stretches_have_a_gap_on_both_sides_in_both_cameras():
    position, footage = np.tile(np.arange(300), 2), np.repeat([0, 1], 300)
    training, held = hold_out(
        np.ones(600, bool), footage, position, ["drive"] * 2, ValidationSettings(share=0.05, gap=4)
    )
    assert len(held) == 30
    assert np.abs(position[training][:, None] - position[held]).min() == 5
    assert len(np.flatnonzero(np.diff(held) > 1)) == 2


def test_short_footage_is_all_trained_on():
    training, held = hold_out(np.ones(40, bool), np.zeros(40, int), np.arange(40), ["drive"], ValidationSettings())
    assert training.all() and not len(held)


def test_an_earlier_checkpoint_wins_only_by_more_than_noise():
    def kept(*scores):
        return Standings([{"step": step, "score": value} for step, value in enumerate(scores)]).best()["step"]

    assert (kept(0.2, 0.1, 0.104), kept(0.2, 0.1, 0.2), kept(0.1, 0.104, 0.108)) == (2, 1, 1)


def test_the_label_free_score_ranks_depth_maps_as_the_truth_does(drive):
    street = Street((320, 96), frames=24, step=1.0)
    prepared = prepare(open_inputs([drive], Selection(fov=80)), PrepareSettings(), (320, 96))
    indices = np.flatnonzero(prepared.hinted)[2:8]
    sure = judge.sure_samples(prepared, indices, 6)
    truths = [street.render(int(at))[1].clip(max=200) for at in prepared.position[indices]]

    def errors(power):
        pairs = list(zip(sure, truths, strict=True))
        free = [score(sample, truth**power).abs_rel for sample, truth in pairs]
        true = [score(Sample(sample.name, sample.rgb, truth), truth**power).abs_rel for sample, truth in pairs]
        return np.mean(free), np.mean(true)

    free, true = np.array([errors(power) for power in (1, 0.8, 1.4, 0.4, 0)]).T
    assert (np.argsort(free) == np.argsort(true)).all()
    assert free[0] < 0.08 < 0.3 < free[-1]

    first, second = (judge.Judge.of("geometry", sure, ValidationSettings()) for _ in range(2))
    assert first.constant == pytest.approx(free[-1])
    assert all(np.array_equal(a.rgb, b.rgb) for a, b in zip(first.spoiled, second.spoiled, strict=True))
    assert not any(np.array_equal(a.rgb, b.rgb) for a, b in zip(first.spoiled, sure, strict=True))


def test_train_prints_the_score_and_never_learns_from_held_out_clips(cli, quick, tmp_path, monkeypatch):
    from egodepth.training.feed import Feed

    seen, scored = [], []
    index, samples = Feed._index, judge.sure_samples
    monkeypatch.setattr(Feed, "_index", lambda feed, place: seen.append(index(feed, place)) or seen[-1])
    monkeypatch.setattr(
        "egodepth.training.material.sure_samples", lambda *given: scored.extend(given[1]) or samples(*given)
    )
    outcome = cli(*quick(tmp_path / "run", "--steps", 14, "--set", "validation.share=0.15"))
    assert "Score: 0." in outcome.out and "against geometry" in outcome.out
    assert np.abs(np.array(seen)[:, None] - scored).min() == 4


def test_weather_that_moves_pixels_is_refused(cli, quick, drive, tmp_path):
    outcome = cli(*quick(tmp_path / "run", "--steps", 1, "--val", drive, "--set", 'validation.weather=["FlipLR"]'))
    assert outcome.status == 2 and "FlipLR moves pixels" in outcome.err


def test_a_run_that_gets_worse_ends_with_its_best_checkpoint(cli, quick, drive, tmp_path, monkeypatch):
    scores = iter([0.3, 0.1, 0.2, 0.3, 0.4])
    monkeypatch.setattr(best, "STEPS_APART", 2)
    monkeypatch.setattr(judge.Judge, "__call__", lambda *_: {"score": next(scores), "abs_rel": 0, "constant": 1})
    run = tmp_path / "run"
    for more in ([], ["--resume"]):
        result = cli(*quick(run, "--steps", 10, "--val", drive, "--json", *more)).json
        assert (result["steps"], result["validation"]["step"], result["validation"]["score"]) == (10, 4, 0.1)
        kept, model = load_file(run / "checkpoints/step-000000004.safetensors"), load_file(run / "model.safetensors")
        assert all(tensor.equal(kept[f"networks:{name}"]) for name, tensor in model.items())
    assert len(list((run / "checkpoints").iterdir())) == 3


def test_a_faithful_run_is_judged_by_its_training_loss(cli, quick, tmp_path, monkeypatch, log_of):
    from egodepth.training.checkpoint import load_checkpoint

    monkeypatch.setattr(best, "STEPS_APART", 2)
    monkeypatch.setattr("egodepth.training.loop.LOG_STEPS", 2)
    run = tmp_path / "run"
    assert cli(*quick(run, "--preset", "sfmlearner", "--faithful", "--steps", 4, "--json")).json["validation"] is None
    marks = load_checkpoint(run / "checkpoints").state["standings"]["marks"]
    assert [mark["score"] for mark in marks] == pytest.approx([entry["loss"] for entry in log_of(run)])
