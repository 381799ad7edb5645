from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
from PIL import ExifTags, Image

from egodepth.augment.ops.moving import flip_ud, zoom
from egodepth.data.cache import Cache
from egodepth.data.calibration import Calibration
from egodepth.data.inputs import Selection, open_inputs
from egodepth.data.lens import rays
from egodepth.data.street import Street
from egodepth.errors import UserError
from egodepth.losses import LossSettings, Prediction, objective
from egodepth.motion.cameras import identify
from egodepth.motion.inspection import Inspection, by_camera
from egodepth.prepare import PrepareSettings, prepare

SIZE = (320, 96)


def saved(folder, pictures, **selection):
    for number, picture in enumerate(pictures):
        Image.fromarray(picture).save(folder / f"{number}.png", compress_level=1)
    return open_inputs([folder], Selection(**selection))


def pictures_of(street):
    return [street.render(index)[0] for index in range(len(street))]


@pytest.fixture(scope="module")
def straight():
    return Street(SIZE, frames=14, step=1.2)


def test_a_turn_gives_focal_length_and_distortion_and_tells_cameras_apart(tmp_path, capsys):
    true = Calibration.from_fov((288, 112), 80).model_copy(update={"distortion": (-0.15, 0.02, 0, 0, 0)})
    street = Street((400, 160), frames=20, fov=92, pan=2, turn=20)
    pixels = np.dstack(np.meshgrid(np.arange(288.0), np.arange(112.0))).reshape(-1, 1, 2)
    flat = cv2.undistortPoints(pixels, true.matrix(), np.array(true.distortion), P=street.calibration.matrix())
    places = flat.reshape(112, 288, 2).astype(np.float32)
    (footage,) = saved(tmp_path, [cv2.remap(each, places, None, cv2.INTER_LINEAR) for each in pictures_of(street)])
    identify([footage], [Calibration.from_fov(true.size, 55)])
    assert "not from the training camera" in capsys.readouterr().err
    assert footage.calibration.fx == pytest.approx(true.fx, rel=0.03)
    corner = np.array([20.0]), np.array([10.0])
    np.testing.assert_allclose(rays(footage.calibration, *corner), rays(true, *corner), rtol=0.04)

    footage.calibration, footage.read = None, None  # The second time comes from the cache.
    identify([footage], [Calibration.from_fov(true.size, 55), true])
    assert footage.calibration == true and "fits the training camera" in footage.camera_note


def test_a_straight_drive_is_undetermined_and_has_nothing_fixed(tmp_path, straight):
    (footage,) = saved(tmp_path, pictures_of(straight))
    assert Inspection([footage], Cache()).usable() is None
    identify([footage])
    assert "undetermined" in footage.camera_note and "usual field of view" in footage.camera_note
    assert not footage.calibration.bends
    footage.calibration = None
    identify([footage], [Calibration.from_fov((640, 192), 90)])
    assert footage.calibration.fx == pytest.approx(160) and "assuming" in footage.camera_note


def test_a_photo_has_the_focal_length_of_its_metadata(tmp_path):
    exif = Image.Exif()
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.FocalLengthIn35mmFilm] = 24
    Image.new("RGB", (360, 240)).save(tmp_path / "a.jpg", exif=exif)
    (footage,) = open_inputs([tmp_path])
    identify([footage], [Calibration.from_fov((360, 240), 40)])
    assert footage.calibration.fx == pytest.approx(240) and "24 mm" in footage.camera_note


def test_a_dashcams_files_are_one_camera_for_each_direction(tmp_path):
    video = Street((64, 32), frames=2).write_video(tmp_path / "0001_F.mp4").read_bytes()
    for name in ("0001_R", "0002_F", "0002_R"):
        (tmp_path / f"{name}.mp4").write_bytes(video)
    groups = [[footage.path.stem for footage in group] for group in by_camera(open_inputs([tmp_path]))]
    assert groups == [["0001_F", "0002_F"], ["0001_R", "0002_R"]]


def test_bars_a_curved_bonnet_and_a_clock_are_found(tmp_path, straight):
    pictures, truth = pictures_of(straight), np.zeros((96, 320), np.uint8)
    for number, picture in enumerate([*pictures, truth]):
        cv2.ellipse(picture, (160, 104), (190, 26), 0, 0, 360, (200, 40 + 5 * number, 40), -1)
        cv2.putText(picture, f"12:45:{number:02}", (220, 16), cv2.FONT_HERSHEY_SIMPLEX, 0.5, (255, 255, 255))
        picture[:, :12] = 255 * (picture is truth)
    fixed = ~Inspection(saved(tmp_path, pictures), Cache()).usable()
    assert fixed[truth > 0].mean() > 0.97
    assert fixed[truth == 0].mean() < 0.12


def test_a_mask_file_keeps_its_pixels_out_of_hints_and_losses(tmp_path, tmp_path_factory, straight):
    footages, file = saved(tmp_path, pictures_of(straight)[:6], fov=80), tmp_path_factory.mktemp("mask") / "mask.png"
    usable = np.arange(48)[:, None].repeat(160, 1) < 36
    Image.fromarray(usable).save(file)
    prepared = prepare(footages, PrepareSettings(mask=file), (160, 48))
    clips = prepared.clips([0, 1])
    assert np.array_equal(prepared.masks[0], ~usable)
    assert clips.hint[:, :36].any() and not clips.hint[:, 36:].any()
    assert torch.equal(flip_ud(clips, 0, None).usable, clips.usable.flip(1))
    assert zoom(clips, 5, torch.Generator()).usable.shape == clips.usable.shape

    def pull(clips):
        inverse = torch.ones(2, 1, 48, 160, requires_grad=True)
        objective(LossSettings(), clips, Prediction([inverse])).terms["photometric"].backward()
        return inverse.grad[:, 0].abs()

    assert pull(clips)[:, 38:].sum() == 0 < pull(replace(clips, usable=None))[:, 38:].sum()
    for wrong, meant in ((~usable, "inverted"), (usable[:, :48], "no size of")):
        Image.fromarray(wrong).save(file)
        with pytest.raises(UserError, match=meant):
            prepare(footages, PrepareSettings(mask=file), (160, 48))
