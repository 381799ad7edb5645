import hashlib
import json
from pathlib import Path, PurePath

import cv2
import numpy as np
import pytest
import torch

from egodepth.data.footage import Footage, Frame
from egodepth.data.inputs import Selection, open_inputs
from egodepth.data.street import Street
from egodepth.errors import UserError
from egodepth.motion.hints import FARTHEST
from egodepth.prepare import PrepareSettings, prepare
from egodepth.prepare.plan import spread
from egodepth.prepare.store import resize_hint

SIZE, SMALL = (320, 96), (160, 48)
DEFAULT = PrepareSettings()


class Pictures(Footage):
    """Footage in memory, which notes what is read."""

    def __init__(self, pictures, calibration=None, fps=10, listed=None):
        self.pictures, self.calibration, self.fps, self.listed = pictures, calibration, fps, listed
        self.path, self.size, self.seen = Path("drive"), pictures[0].shape[1::-1], set()

    def __len__(self):
        return len(self.pictures)

    def read(self, positions=None, size=None):
        for position in positions:
            self.seen.add(position)
            rgb = cv2.resize(self.pictures[position], size or self.size, interpolation=cv2.INTER_AREA)
            yield Frame(position, position / self.fps, PurePath(str(position)), rgb)

    def fingerprint(self):
        return hashlib.sha256(np.array(self.pictures).tobytes()).hexdigest()


def film(street, indices=None, **options):
    return Pictures([street.render(i)[0] for i in indices or range(len(street))], street.calibration, **options)


def everything(prepared):
    return prepared.clips(range(len(prepared)))


def error_of(clips, truth):
    """Relative error in depth on the hinted pixels within 80 m, with no scaling, and the share that they are."""
    solid = truth.hint > 0.2
    hinted = solid & (clips.hint > 0)
    return (truth.hint[hinted] / clips.hint[hinted] - 1).abs().mean().item(), (hinted.sum() / solid.sum()).item()


@pytest.fixture(scope="module")
def street():
    return Street(SIZE, frames=48, step=np.linspace(0.6, 1.1, 48), turn=20, sway=0.3)


@pytest.fixture(scope="module")
def prepared(street):
    return prepare([film(street)], DEFAULT, SIZE)


def test_hints_are_dense_true_and_in_the_unit_of_the_cameras_height(street, prepared):
    assert prepared.position.tolist() == list(range(1, 47))
    assert prepared.hinted.all() and prepared.grounded.all()
    error, coverage = error_of(everything(prepared), street.clips(prepared.position))
    assert error < 0.06
    assert coverage > 0.7


def test_frames_cameras_and_motions_are_the_true_ones(street, prepared):
    clips, truth = everything(prepared), street.clips(prepared.position)
    assert clips.views is clips.frames
    torch.testing.assert_close(clips.frames, truth.frames)
    torch.testing.assert_close(clips.camera.matrix(), truth.camera.matrix())
    torch.testing.assert_close(clips.source_from_target.matrix(), truth.source_from_target.matrix(), atol=4e-3, rtol=0)


def test_the_sky_is_far_and_little_else_is(street, prepared):
    hint, sky = everything(prepared).hint, street.clips(prepared.position).hint == 0
    far = (hint - FARTHEST).abs() < 1e-3
    assert far[sky].float().mean() > 0.6
    assert (hint[sky] > 0.2).float().mean() < 0.06
    assert sky[far].float().mean() > 0.9


def test_a_car_at_the_cameras_speed_has_the_depth_of_the_road_under_it():
    street = Street(SIZE, frames=12, lead_car=9)
    prepared = prepare([film(street)], DEFAULT, SIZE)
    truth = street.clips(prepared.position).hint
    car = truth > 1.2 * Street(SIZE, frames=12).clips(prepared.position).hint
    hint = everything(prepared).hint
    assert ((hint > 0) & (hint < 0.5 * truth))[car].float().mean() < 0.05
    assert ((hint / truth - 1).abs() < 0.15)[car].float().mean() > 0.6


def test_a_bonnet_and_a_time_stamp_get_no_hints(street):
    footage = film(street, range(16))
    for picture in footage.pictures:
        picture[84:] = 150, 30, 30
        cv2.putText(picture, "12:45", (10, 16), cv2.FONT_HERSHEY_SIMPLEX, 0.5, (255, 255, 0))
    prepared = prepare([footage], DEFAULT, SIZE)
    clips, truth = everything(prepared), street.clips(prepared.position)
    stamp = (clips.target[:, 0] > 0.9) & (clips.target[:, 2] < 0.1)
    assert (clips.hint[:, 86:] > 0).float().mean() < 0.05
    assert (clips.hint[stamp] > 0).float().mean() < 0.1
    assert error_of(clips, truth)[0] < 0.08


def test_an_unknown_camera_is_announced_and_survives_a_bend(capsys):
    street = Street((240, 160), frames=16, fov=40, turn=40)
    footage = film(street)
    footage.calibration = None
    prepared = prepare([footage], DEFAULT, street.size)
    assert "measured from its turns" in capsys.readouterr().err
    clips, truth = everything(prepared), street.clips(prepared.position)
    truth.hint.mul_(street.calibration.fx / prepared.cameras[0].fx)
    assert error_of(clips, truth)[0] < 0.06


def test_stops_and_repeated_frames_give_no_clips_of_their_own(street):
    shown = [0, 0, 1, 1, 2, 2, *[3] * 12, 4, 4, 5, 5, 6]
    prepared = prepare([film(street, shown)], DEFAULT, SIZE)
    assert [shown[position] for position in prepared.position] == [1, 2, 3, 4, 5]
    torch.testing.assert_close(everything(prepared).frames, street.clips(range(1, 6)).frames)


def test_fast_video_has_neighbours_with_parallax(tmp_path):
    video = Street(SIZE, frames=44, step=0.1).write_video(tmp_path / "fast.mp4", fps=60)
    prepared = prepare(open_inputs([video], Selection(fov=80)), DEFAULT, SMALL)
    metres = 16.5 * everything(prepared).source_from_target.translation.norm(dim=-1)
    assert len(prepared) >= 3
    assert 0.25 < metres.min() <= metres.max() < 1


def test_no_clip_spans_a_cut(street):
    footage = film(street, range(7))
    footage.pictures += film(Street(SIZE, frames=7, seed=5)).pictures
    assert prepare([footage], DEFAULT, SMALL, frames=5).position.tolist() == [2, 3, 4, 9, 10, 11]


def test_a_split_list_limits_targets_and_reading(street):
    footage = film(street, listed=(10, 11, 40))
    assert prepare([footage], DEFAULT, SMALL).position.tolist() == [10, 11, 40]
    assert len(footage.seen) <= 16


@pytest.mark.parametrize("kind", ["parked", "turning", "turning, unknown camera", "unrelated", "black"])
def test_footage_without_parallax_is_refused(street, kind):
    random = np.random.default_rng(0)
    if kind == "parked":
        noisy = street.render(0)[0] + random.normal(0, 2, (12, 96, 320, 3))
        footage = Pictures(list(noisy.clip(0, 255).astype(np.uint8)))
    elif kind == "unrelated":
        footage = Pictures([Street(SIZE, frames=1, seed=seed).render(0)[0] for seed in range(6)])
    elif kind == "black":
        footage = Pictures([np.zeros((96, 320, 3), np.uint8)] * 5)
    else:
        footage = film(Street(SIZE, frames=14, step=0, pan=3, fov=90))
        footage.calibration = footage.calibration if kind == "turning" else None
    with pytest.raises(UserError, match="never moves"):
        prepare([footage], DEFAULT, SMALL)


def test_two_frames_are_too_few(street):
    with pytest.raises(UserError, match="too few frames"):
        prepare([film(street, range(2))], DEFAULT, SMALL)


def test_the_papers_way_takes_adjacent_frames_as_they_come(street):
    shown = [0, 1, 1, 2, 3]
    clips = everything(prepare([film(street, shown)], PrepareSettings(faithful=True), SIZE))
    assert clips.hint is None and clips.source_from_target is None
    assert (clips.frames[0] * 255).round().byte().permute(0, 2, 3, 1).numpy().tobytes() == b"".join(
        street.render(index)[0].tobytes() for index in shown[:3]
    )
    assert len(clips) == 3


def test_a_warm_cache_reads_nothing_and_another_size_shares_the_geometry(street, prepared, monkeypatch):
    monkeypatch.setattr("egodepth.prepare.survey.make_hints", None)
    footage = film(street)
    assert torch.equal(everything(prepare([footage], DEFAULT, SIZE)).hint, everything(prepared).hint)
    assert len(footage.seen) <= 2
    five = prepare([footage], DEFAULT, SMALL, frames=5)
    clips = five.clips([0])
    assert clips.frames.shape == (1, 5, 3, 48, 160)
    assert clips.camera.focal[0, 0] == pytest.approx(street.calibration.fx / 2)
    assert torch.equal(five.clips([0], frames=1).target, clips.target)
    assert torch.equal(five.clips([0], frames=3).source_from_target.matrix(), clips.source_from_target[:, 1:3].matrix())


def test_a_spent_budget_gives_some_clips_and_they_can_be_rebuilt_exactly(street, tmp_path, monkeypatch):
    footage = film(street, listed=(5, 15, 25, 35, 45))
    monkeypatch.setattr(torch, "get_num_threads", lambda: 1)
    monkeypatch.setenv("EGODEPTH_CACHE", str(tmp_path / "first"))
    first = prepare([footage], DEFAULT, SMALL, seconds=0)
    assert first.position.tolist() == [25]
    assert len(prepare([footage], DEFAULT, SMALL)) == len(prepare([footage], DEFAULT, SMALL, seconds=0)) == 5
    monkeypatch.setenv("EGODEPTH_CACHE", str(tmp_path / "second"))
    again = prepare([footage], DEFAULT, SMALL, only=json.loads(json.dumps(first.stretches)))
    assert torch.equal(everything(again).hint, everything(first).hint)
    with pytest.raises(UserError, match="same inputs"):
        prepare([footage], DEFAULT, SMALL, only=["0:7"])


def test_preparation_stops_at_the_caches_cap(street, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 1)
    monkeypatch.setenv("EGODEPTH_CACHE", str(tmp_path))
    prepared = prepare([film(street, listed=(5, 15, 25, 35, 45))], PrepareSettings(faithful=True, cache_gb=5e-4), SMALL)
    assert 0 < len(prepared) < 5
    assert sum(path.stat().st_size for path in tmp_path.rglob("*.entry")) <= 5e5
    assert "cache is full" in capsys.readouterr().err


def test_each_clip_has_its_own_camera(street, prepared):
    other = Street((200, 120), frames=6, fov=60)
    both = prepare([film(street), film(other)], DEFAULT, SIZE)
    assert both.cameras == (street.calibration, other.calibration)
    focal = both.clips([0, len(both) - 1]).camera.focal
    expected = [street.calibration.fx] * 2 + [other.calibration.fx * 320 / 200, other.calibration.fy * 96 / 120]
    assert focal.flatten().tolist() == pytest.approx(expected)


def test_stretches_with_no_ground_share_one_scale(street, tmp_path, monkeypatch):
    monkeypatch.setenv("EGODEPTH_CACHE", str(tmp_path))
    monkeypatch.setattr("egodepth.prepare.plan.LENGTH", 8)
    monkeypatch.setattr("egodepth.motion.hints.fit_ground", lambda *_: None)
    prepared = prepare([film(street, range(24))], DEFAULT, SIZE)
    clips, truth = everything(prepared), street.clips(prepared.position)
    scale = clips.source_from_target.translation[:, 1, 2] / truth.source_from_target.translation[:, 1, 2]
    assert not prepared.grounded.any()
    assert scale.std() / scale.mean() < 0.04
    assert 1 / clips.hint[clips.hint > 0.1].median() == pytest.approx(0.8, rel=0.15)


@pytest.mark.parametrize("count", [1, 2, 7, 64, 1000])
def test_every_beginning_of_the_order_covers_the_footage(count):
    order = spread(count)
    assert sorted(order) == list(range(count))
    for taken in range(1, count):
        assert np.diff([0, *sorted(order[:taken]), count]).max() <= 2 * count / taken + 1


def test_resized_hints_mix_neither_holes_nor_surfaces():
    hint = np.repeat(np.array([[0, 2, 2, 0.5, 0.5, 0]], np.float32), 4, 0)
    assert set(np.round(resize_hint(hint, (17, 9)), 4).ravel()) == {0, 0.5, 2}
