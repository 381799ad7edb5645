import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import av
import numpy as np
import pytest

from egodepth.data.inputs import Selection, open_inputs
from egodepth.errors import UserError

X264 = {"x264-params": "keyint=12:bframes=3:b-adapt=0:scenecut=0", "crf": "12"}
OPEN_GOP = {"x264-params": X264["x264-params"] + ":open-gop=1", "crf": "12"}
X265 = {"x265-params": "keyint=12:log-level=none:pools=none", "preset": "ultrafast", "crf": "10"}


def picture(number, size=(64, 48)):
    """The top half spells the number in bits; the bottom left quarter is red."""
    rgb = np.zeros((size[1], size[0], 3), np.uint8)
    rgb[: size[1] // 2] = 255 * (number >> (np.arange(size[0]) * 8 // size[0]) & 1)[None, :, None]
    rgb[size[1] // 2 :, : size[0] // 2] = (200, 30, 30)
    return rgb


def spelled(rgb):
    bits = rgb[len(rgb) // 4, (np.arange(8) * 2 + 1) * rgb.shape[1] // 16, 1] > 127
    return int(bits @ 2 ** np.arange(8))


def write(path, count=60, codec="libx264", options=X264, pixels="yuv420p", size=(64, 48), ticks=None, **more):
    with av.open(str(path), "w", options=more.get("container")) as container:
        stream = container.add_stream(codec, rate=20, options=dict(options))
        context = stream.codec_context
        context.width, context.height, context.pix_fmt = *size, pixels
        if "aspect" in more:
            context.sample_aspect_ratio = more["aspect"]
        if "rotation" in more:
            stream.set_display_rotation(more["rotation"], hflip=more.get("mirror", False))
        if more.get("sound"):
            sound = container.add_stream("aac", rate=8000, layout="mono")
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 400 * count), np.float32), "fltp", "mono")
            silence.rate = 8000
            container.mux([*sound.encode(silence), *sound.encode(None)])
        for number in range(count):
            frame = av.VideoFrame.from_ndarray(picture(number, size), "rgb24")
            frame.pts, frame.time_base = number if ticks is None else ticks[number], Fraction(1, 20)
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return path


def opened(path, **selection):
    (footage,) = open_inputs([path], Selection(**selection))
    return footage


@pytest.fixture(scope="module")
def drive(tmp_path_factory):
    return write(tmp_path_factory.mktemp("vidéos à moi") / "my: drive.MP4")


@pytest.mark.parametrize(
    ("name", "how"),
    [
        *((f"a.{suffix}", {}) for suffix in ("mp4", "mov", "mkv", "avi", "ts", "h264")),
        ("open.mp4", {"options": OPEN_GOP}),
        ("open.ts", {"options": OPEN_GOP}),
        ("sound.mp4", {"sound": True}),
        ("fragments.mp4", {"container": {"movflags": "frag_keyframe+empty_moov"}}),
        ("ten.mkv", {"pixels": "yuv420p10le"}),
        ("odd.mp4", {"pixels": "yuv444p", "size": (65, 47)}),
        ("portrait.mp4", {"size": (48, 80)}),
        ("hevc.mp4", {"codec": "libx265", "options": X265}),
        ("hevc.ts", {"codec": "libx265", "options": X265, "pixels": "yuv420p10le"}),
        ("vp9.webm", {"codec": "libvpx-vp9", "options": {"g": "12", "deadline": "realtime"}}),
        ("jpeg.avi", {"codec": "mjpeg", "options": {}, "pixels": "yuvj420p"}),
        ("xvid.avi", {"codec": "mpeg4", "options": {"g": "12"}}),
    ],
)
def test_every_kind_gives_the_same_frames_in_order_and_by_seeking(tmp_path, capsys, name, how):
    video = opened(write(tmp_path / name, **how))
    frames = list(video.read())
    assert len(video) == 60
    assert video.size == how.get("size", (64, 48))
    assert [spelled(frame.rgb) for frame in frames] == list(range(60))
    assert [frame.seconds for frame in frames] == pytest.approx(np.arange(60) / 20, abs=1e-3)
    assert frames[7].rgb[-4, 4] == pytest.approx((200, 30, 30), abs=8)
    for positions in ([0, 59], [11, 12, 35, 47, 48], [23], [26, 58]):
        assert all(np.array_equal(frame.rgb, frames[frame.position].rgb) for frame in video.read(positions))
    assert capsys.readouterr().err == ""


def test_a_long_gap_is_not_decoded(drive, monkeypatch):
    from egodepth.data import video

    footage, decode, seen = opened(drive), video._decode, []
    monkeypatch.setattr(video, "_decode", lambda *a: (seen.append(1) or frame for frame in decode(*a)))
    assert [spelled(frame.rgb) for frame in footage.read([1, 50], (32, 16))] == [1, 50]
    assert len(seen) < 10


def test_a_part_keeps_its_numbers_and_times(drive):
    frames = list(opened(drive, start=0.5, end=2, every=10).read())
    assert [(f.position, f.name.as_posix(), spelled(f.rgb)) for f in frames] == [
        (index, f"my: drive/0000{number}", number) for index, number in enumerate((10, 20, 30))
    ]
    assert [frame.seconds for frame in frames] == pytest.approx([0.5, 1, 1.5])
    with pytest.raises(UserError, match="No frame lies between"):
        opened(drive, start=100)


def test_a_variable_rate_goes_by_timestamps(tmp_path):
    ticks = np.cumsum([0, *[1, 4, 2] * 10]).tolist()
    video = opened(write(tmp_path / "a.mp4", 31, ticks=ticks), start=1.75)
    assert [(spelled(f.rgb), round(f.seconds * 20)) for f in video.read()] == list(enumerate(ticks))[15:]


@pytest.mark.parametrize(("degrees", "mirror"), [(90, False), (180, False), (-90, False), (0, True), (90, True)])
def test_the_rotation_flag_turns_the_picture_upright(tmp_path, degrees, mirror):
    video = opened(write(tmp_path / "a.mov", 6, rotation=degrees, mirror=mirror))
    upright = np.rot90(picture(5), degrees // 90)[:, :: -1 if mirror else 1]
    assert video.size == upright.shape[1::-1]
    assert np.abs(next(video.read([5])).rgb.astype(int) - upright).mean() < 6
    assert next(video.read(size=(20, 30))).rgb.shape == (30, 20, 3)


def test_pixels_are_made_square(tmp_path):
    video = opened(write(tmp_path / "a.mp4", 4, aspect=Fraction(3, 2)))
    assert video.size == (96, 48)
    assert next(video.read([3])).rgb.shape == (48, 96, 3)


@pytest.mark.parametrize(
    ("name", "how"),
    [
        ("a.mp4", {"container": {"movflags": "faststart"}}),
        ("a.mkv", {}),
        ("a.avi", {"codec": "mjpeg", "options": {}, "pixels": "yuvj420p"}),
    ],
)
def test_a_cut_off_file_gives_what_it_has_and_says_so(tmp_path, capsys, name, how):
    path = write(tmp_path / name, 200, **{"options": {"bf": "0"}, **how})
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    video = opened(path)
    assert 50 < len(video) < 190
    assert [spelled(frame.rgb) for frame in video.read()] == list(range(len(video)))
    assert f"cut off. Using the {len(video)} frames" in capsys.readouterr().err


def test_joined_transport_streams_are_counted_through(tmp_path):
    path = write(tmp_path / "a.ts", 24)
    path.write_bytes(path.read_bytes() * 2)
    assert [spelled(frame.rgb) for frame in opened(path).read()] == [*range(24)] * 2


def test_a_name_in_another_encoding_inside_the_file_does_no_harm(tmp_path):
    path = write(tmp_path / "a.mp4", 3)
    path.write_bytes(path.read_bytes().replace(b"VideoHandler", b"Vid\xe9oHandler"))
    assert len(opened(path)) == 3


@pytest.mark.parametrize("content", [b"", b"not a video", b"ffconcat version 1.0\nfile other.mp4\n"])
def test_what_is_no_video_is_refused_even_if_it_names_one(tmp_path, content):
    write(tmp_path / "other.mp4", 3)
    (tmp_path / "a.mp4").write_bytes(content)
    with pytest.raises(UserError, match=r"Can't open .*a\.mp4"):
        opened(tmp_path / "a.mp4")


def test_a_playlist_of_local_files_is_refused(tmp_path):
    write(tmp_path / "other.ts", 3)
    (tmp_path / "a.m3u8").write_text("#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\nother.ts\n#EXT-X-ENDLIST\n")
    with pytest.raises(UserError, match="Can't open"):
        opened(tmp_path / "a.m3u8")


def test_threads_read_at_once(drive):
    video = opened(drive)
    with ThreadPoolExecutor(3) as pool:
        parts = pool.map(lambda start: [spelled(f.rgb) for f in video.read(range(start, start + 20))], (0, 20, 40))
    assert [number for part in parts for number in part] == list(range(60))


def test_the_fingerprint_follows_content_and_selection(drive, tmp_path):
    copy = tmp_path / "copy.mp4"
    data = bytearray(drive.read_bytes())
    copy.write_bytes(data)
    assert opened(copy).fingerprint() == opened(drive).fingerprint() != opened(drive, every=2).fingerprint()
    data[data.index(b"moov") - 10] ^= 1
    copy.write_bytes(data)
    assert opened(copy).fingerprint() != opened(drive).fingerprint()


def test_videos_with_one_stem_get_their_own_names(drive, tmp_path):
    paths = [tmp_path / name for name in ("x/a.mp4", "x/a.mov", "y/A.mp4", "y/b.mp4")]
    for path in paths:
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(drive.read_bytes())
    assert [f.prefix.as_posix() for f in open_inputs(paths)] == ["x/a_mp4", "x/a_mov", "y/A", "b"]
    assert [f.prefix.as_posix() for f in open_inputs([tmp_path])] == ["x/a_mov", "x/a_mp4", "y/A", "y/b"]


@pytest.mark.slow
def test_pyav_loads_only_for_video():
    code = "import sys, egodepth.data.inputs; sys.exit('av' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
