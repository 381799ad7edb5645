import os
import shutil

import cv2
import numpy as np
import pytest
from PIL import Image

from egodepth.data import images
from egodepth.data.images import read_image
from egodepth.data.inputs import Selection, open_inputs
from egodepth.errors import UserError

ROWS, COLUMNS = np.mgrid[:75, :123]
RAMPS = np.dstack([2 * COLUMNS, 3 * ROWS, ROWS + COLUMNS]).astype(np.uint8)


def save(folder, *names, size=(8, 6)):
    for shade, name in enumerate(names):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", size, (shade,) * 3).save(folder / name)
    return [folder / name for name in names]


def names(paths, **selection):
    return [frame.name.as_posix() for each in open_inputs(paths, Selection(**selection)) for frame in each.read()]


def test_frames_come_in_natural_order_without_the_junk_beside_them(tmp_path):
    save(tmp_path, "f10.PNG", "f2.png", "F1.JPG", "f30.bmp", "__MACOSX/f1.png", ".thumbnails/f1.png")
    for junk in (".DS_Store", "._f2.png", "Thumbs.db", "notes.txt"):
        (tmp_path / junk).write_bytes(b"\0junk")
    assert names([tmp_path]) == ["F1", "f2", "f10", "f30"]
    assert names([tmp_path], every=2) == ["F1", "f10"]
    assert names([tmp_path], start=0.1, end=0.3) == ["f2", "f10"]


def test_frames_named_by_their_time_keep_its_order(tmp_path):
    save(tmp_path, "1.5.png", "1.25.png", "10.0.png", "2.png")
    assert names([tmp_path]) == ["1.25", "1.5", "2", "10.0"]


@pytest.mark.parametrize("suffix", ["jpg", "png", "tiff", "webp"])
@pytest.mark.parametrize(("orientation", "turns"), [(1, 0), (3, 2), (6, 1), (8, 3)])
def test_exif_turns_the_picture_upright(tmp_path, suffix, orientation, turns):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(np.rot90(RAMPS, turns)).save(tmp_path / f"a.{suffix}", exif=exif)
    (footage,) = open_inputs([tmp_path])
    assert footage.size == (123, 75)
    assert np.abs(next(footage.read()).rgb.astype(int) - RAMPS).mean() < 3
    assert np.abs(next(footage.read(size=(41, 25))).rgb.astype(int) - RAMPS[1::3, 1::3]).mean() < 3


@pytest.mark.parametrize("orientation", [2, 4, 5, 7])
def test_mirrored_orientations_agree_with_opencv(tmp_path, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(RAMPS).save(tmp_path / "a.jpg", exif=exif)
    assert np.abs(read_image(tmp_path / "a.jpg").astype(int) - cv2.imread(tmp_path / "a.jpg")[..., ::-1]).max() < 4


def test_exif_after_a_pngs_pixels_never_changes_the_size_that_was_asked_for(tmp_path):
    exif, path = Image.Exif(), tmp_path / "a.png"
    exif[0x0112] = 6
    Image.fromarray(RAMPS).save(path, exif=exif)
    data = path.read_bytes()
    start, stop = data.index(b"eXIf") - 4, data.index(b"IDAT") - 4
    path.write_bytes(data[:start] + data[stop:-12] + data[start:stop] + data[-12:])
    assert read_image(path).shape[1::-1] == images.image_size(path)
    assert read_image(path, (40, 20)).shape == (20, 40, 3)


def test_a_reduced_jpeg_is_not_shifted_by_its_padding(tmp_path):
    Image.fromarray(RAMPS).save(tmp_path / "a.jpg", quality=100, subsampling=0)
    rows = read_image(tmp_path / "a.jpg", (15, 9))[1:-1, :, 1].mean(1)
    assert rows == pytest.approx(3 * ((np.arange(1, 8) + 0.5) * 75 / 9 - 0.5), abs=1.5)


def test_grey_alpha_palette_and_sixteen_bits_become_eight_bit_colour(tmp_path):
    grey = Image.fromarray(RAMPS[..., 0])
    for image in (*map(grey.convert, ("L", "LA", "RGBA", "P")), Image.fromarray(RAMPS[..., 0] * np.uint16(257))):
        image.save(tmp_path / "a.png")
        assert np.array_equal(read_image(tmp_path / "a.png"), RAMPS[..., [0, 0, 0]])


def test_sixteen_bit_colour_and_cmyk_keep_their_colours(tmp_path):
    for name in ("a.png", "a.tif", "a.ppm"):
        cv2.imwrite(tmp_path / name, RAMPS[..., ::-1] * np.uint16(257))
        assert np.array_equal(read_image(tmp_path / name), RAMPS)
    Image.fromarray(RAMPS).convert("CMYK").save(tmp_path / "a.jpg")
    assert np.abs(read_image(tmp_path / "a.jpg").astype(int) - RAMPS).mean() < 2


def test_sizes_may_be_mixed(tmp_path):
    save(tmp_path, "a.png"), save(tmp_path, "b.png", size=(5, 9))
    assert [frame.rgb.shape for frame in open_inputs([tmp_path])[0].read()] == [(6, 8, 3), (9, 5, 3)]


def test_names_follow_the_input(tmp_path):
    one, two, other, _ = save(tmp_path, "été x/1.png", "été x/2.png", "y/1.png", "y/deep/3.png")
    assert names([two]) == ["2"]
    assert names([two, one, two]) == ["1", "2"]
    assert names([two, other]) == ["2", "1"]
    assert names([one, other]) == ["été x/1", "y/1"]
    assert names([tmp_path]) == names([one.parent, other.parent]) == ["été x/1", "été x/2", "y/1", "y/deep/3"]


def test_no_two_frames_share_a_name(tmp_path):
    save(tmp_path, "p/f/a.png", "p/f/a.jpg", "p/f/a_png.png", "q/f/a.png", "q/F_/a.png")
    found = names([tmp_path / "p/f", tmp_path / "q/f", tmp_path / "q", tmp_path / "p/f/a.png", tmp_path / "q/f/a.png"])
    assert len({name.lower() for name in found}) == len(found) >= 5


def test_earlier_output_below_the_input_is_not_footage(tmp_path, capsys):
    save(tmp_path, "1.png", "run/previews/1.png")
    (tmp_path / "run/recipe.json").write_text("{}")
    assert names([tmp_path]) == ["1"]
    assert "Leaving out" in capsys.readouterr().err


def test_a_loop_of_links_is_walked_once(tmp_path):
    save(tmp_path, "a/1.png")
    (tmp_path / "a/again").symlink_to(tmp_path)
    assert names([tmp_path]) == ["a/1"]


@pytest.mark.parametrize("whole", [True, False])
def test_a_change_that_keeps_size_and_date_still_changes_the_fingerprint(tmp_path, monkeypatch, whole):
    if not whole:
        monkeypatch.setattr(images, "READ_WHOLE_BYTES", 0)
    files = save(tmp_path, *(f"{number}.bmp" for number in range(40)))
    before, stat = open_inputs([tmp_path])[0].fingerprint(), files[1].stat()
    assert open_inputs([tmp_path])[0].fingerprint() == before
    files[1].write_bytes(files[2].read_bytes())
    os.utime(files[1], ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert open_inputs([tmp_path])[0].fingerprint() != before


def test_a_large_folder_keeps_its_identity_in_a_copy_but_not_in_an_edit(tmp_path, monkeypatch):
    monkeypatch.setattr(images, "READ_WHOLE_BYTES", 0)
    save(tmp_path / "a", *(f"{number}.png" for number in range(40)))
    shutil.copytree(tmp_path / "a", tmp_path / "b", copy_function=shutil.copy)
    assert len({footage.identity() for footage in open_inputs([tmp_path])}) == 1
    Image.fromarray(RAMPS).save(tmp_path / "b/1.png")
    assert len({footage.identity() for footage in open_inputs([tmp_path])}) == 2


def test_a_copy_has_the_same_fingerprint(tmp_path):
    save(tmp_path, "a/1.png", "a/2.png")
    shutil.copytree(tmp_path / "a", tmp_path / "b")
    assert len({footage.fingerprint() for footage in open_inputs([tmp_path])}) == 1


def test_mistakes_are_named(tmp_path):
    with pytest.raises(UserError, match="no videos or images"):
        names([tmp_path])
    with pytest.raises(UserError, match=r"no file or folder .*gone"):
        names([tmp_path / "gone"])
    Image.fromarray(RAMPS).save(tmp_path / "a.jpg")
    with pytest.raises(UserError, match="not after the start"):
        names([tmp_path], start=3, end=2)
    (tmp_path / "b.jpg").write_bytes((tmp_path / "a.jpg").read_bytes()[:-200])
    with pytest.raises(UserError, match=r"Can't read the image .*b\.jpg"):
        names([tmp_path])
    Image.new("F", (8, 6), 0.5).save(tmp_path / "c.tif")
    with pytest.raises(UserError, match="floating-point"):
        names([tmp_path / "c.tif"])


def test_pictures_in_formats_that_are_not_read_are_named(tmp_path, capsys):
    save(tmp_path, "1.png")
    (tmp_path / "2.HEIC").write_bytes(b"\0\0\0\x18ftypheic")
    assert names([tmp_path]) == ["1"]
    assert "2.HEIC" in capsys.readouterr().err
    with pytest.raises(UserError, match="Convert it to JPEG"):
        names([tmp_path / "2.HEIC"])
