import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest

from egodepth.data import mp4_scan, video_decoding
from egodepth.data.inputs import Selection, open_inputs
from egodepth.errors import UserError

X264 = {"x264-params": "keyint=12:bframes=3:b-adapt=0:scenecut=0", "crf": "12"}
OPEN_GOP = {"x264-params": X264["x264-params"] + ":open-gop=1", "crf": "12"}
X265 = {"x265-params": "keyint=12:log-level=none:pools=none", "preset": "ultrafast", "crf": "10"}
MJPEG = {"codec": "mjpeg", "options": {}, "pixels": "yuvj420p"}
DASHCAM = {"x264-params": "keyint=12:bframes=0:scenecut=0", "crf": "12"}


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
        if more.get("repeat"):
            context.options = {"x264-params": options["x264-params"] + ":repeat-headers=1"}
        if "aspect" in more:
            context.sample_aspect_ratio = more["aspect"]
        if "rotation" in more:
            stream.set_display_rotation(more["rotation"], hflip=more.get("mirror", False))
        if more.get("sound"):
            sound = container.add_stream(more.get("sound_codec", "aac"), rate=8000, layout="mono")
            hiss = np.random.default_rng(0).normal(0, 0.1, (count * more["sound"], 1, 400)).astype(np.float32)
            for number, samples in enumerate(hiss):
                noise = av.AudioFrame.from_ndarray(samples, "fltp", "mono")
                noise.rate, noise.pts = 8000, 400 * number
                container.mux(sound.encode(noise))
            container.mux(sound.encode(None))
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
        *((f"long sound.{suffix}", {"sound": 2}) for suffix in ("mp4", "mkv", "ts")),
        ("fragments.mp4", {"container": {"movflags": "frag_keyframe+empty_moov"}}),
        ("ten.mkv", {"pixels": "yuv420p10le"}),
        ("odd.mp4", {"pixels": "yuv444p", "size": (65, 47)}),
        ("portrait.mp4", {"size": (48, 80)}),
        ("hevc.mp4", {"codec": "libx265", "options": X265}),
        ("hevc.ts", {"codec": "libx265", "options": X265, "pixels": "yuv420p10le"}),
        ("vp9.webm", {"codec": "libvpx-vp9", "options": {"g": "12", "deadline": "realtime"}}),
        ("jpeg.avi", MJPEG),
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


def test_only_the_frames_from_a_keyframe_to_a_wanted_one_are_decoded(drive, monkeypatch):
    decode, fed = video_decoding.decode, []
    monkeypatch.setattr(video_decoding, "decode", lambda s, rest: decode(s, (fed.append(1) or each for each in rest)))
    assert [spelled(frame.rgb) for frame in opened(drive, every=12).read()] == [0, 12, 24, 36, 48]
    assert len(fed) == 5
    assert [spelled(frame.rgb) for frame in opened(drive).read([1, 50], (32, 16))] == [1, 50]
    assert len(fed) < 15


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


def cut(path, zeros=False):
    """As a power loss leaves a file: within its 150th packet, and perhaps before room that was never filled."""
    with av.open(str(path)) as container:
        packet = list(container.demux(video=0))[149]
        end = packet.pos + (100 if path.suffix == ".ts" else packet.size - 4)
    data = path.read_bytes()
    path.write_bytes(data[:end] + bytes(zeros * (len(data) + 200_000)))
    return path


@pytest.mark.parametrize("zeros", [False, True])
@pytest.mark.parametrize(
    ("name", "how"),
    [
        ("a.mp4", {"container": {"movflags": "faststart"}}),
        ("b-frames.mov", {"container": {"movflags": "faststart"}, "options": X264}),
        ("fragments.mp4", {"container": {"movflags": "frag_keyframe+empty_moov"}}),
        ("a.mkv", {"sound": 1}),
        ("no length.mkv", {"container": {"live": "1"}}),
        ("a.ts", {}),
        ("a.avi", MJPEG),
        ("no index.mp4", {"options": DASHCAM, "repeat": True, "sound": 1}),
    ],
)
def test_a_cut_off_file_gives_what_it_has_and_says_so(tmp_path, capsys, name, how, zeros):
    video = opened(cut(write(tmp_path / name, 200, **{"options": DASHCAM, **how}), zeros))
    # A few zeros at the end of the last frame can't be told from data.
    frames = list(video.read())[: -1 if zeros else None]
    assert 148 <= len(video) <= 150
    assert [spelled(frame.rgb) for frame in frames] == [round(frame.seconds * 20) for frame in frames]
    assert f"cut off. Using the {len(video)} frames" in capsys.readouterr().err


@pytest.mark.parametrize(
    "how",
    [
        {"options": DASHCAM, "sound": 1, "rotation": 180},
        {"options": DASHCAM | {"slices": "3"}, "sound": 1, "sound_codec": "pcm_s16le"},
        {"options": X264},
        {"codec": "libx265", "options": X265, "sound": 1},
    ],
)
def test_a_file_with_no_index_is_read_like_a_whole_one_from_its_camera(tmp_path, capsys, monkeypatch, how):
    monkeypatch.setattr(mp4_scan, "WINDOW", 12_000)
    whole = write(tmp_path / "front 0.mov", 200, **how)
    write(tmp_path / "front 1.mov", 3, **{**how, "size": (320, 240)})
    lost = cut(Path(shutil.copy(whole, tmp_path / "front 2.mov")))
    with pytest.raises(UserError, match="together with a whole file"):
        opened(lost)
    clean, _, video = open_inputs([tmp_path])
    assert len(video) == 149 and "front 2.mov looks cut off. Using the 149 frames" in capsys.readouterr().err
    for positions in (range(140), [30, 100]):
        for frame, expected in zip(video.read(positions), clean.read(positions), strict=True):
            assert np.array_equal(frame.rgb, expected.rgb) and frame.seconds == pytest.approx(expected.seconds)


def test_sound_is_not_taken_for_frames(tmp_path):
    rng = np.random.default_rng(0)
    data, expected = bytearray(), []
    for number in range(300):
        unit = (b"\x41\x9a" if number else b"\x65\x88") + rng.integers(3, 256, 2000, np.uint8).tobytes()
        expected.append((len(data), len(data) + 4 + len(unit)))
        data += len(unit).to_bytes(4) + unit
        if number > 10:
            data += rng.normal(0, 400, 8000).astype("<i2").tobytes()
    (tmp_path / "a.mp4").write_bytes(data)
    assert [(frame.start, frame.stop) for frame in mp4_scan.find_frames(tmp_path / "a.mp4", "h264")] == expected


def test_an_empty_file_on_a_card_is_left_out_by_name(tmp_path, capsys):
    (tmp_path / "2.mp4").touch()
    with pytest.raises(UserError, match=r"Can't open .*2\.mp4"):
        opened(tmp_path)
    write(tmp_path / "1.mp4", 3)
    assert len(opened(tmp_path)) == 3 and "2.mp4" in capsys.readouterr().err


def test_a_transport_stream_goes_on_after_a_hole(tmp_path):
    path = write(tmp_path / "a.ts", 60, options=DASHCAM)
    data = path.read_bytes()
    middle = len(data) // 376 * 188
    path.write_bytes(data[:middle] + bytes(188_000) + data[middle:])
    assert [spelled(frame.rgb) for frame in opened(path).read()][-20:] == list(range(40, 60))


def test_joined_transport_streams_are_counted_through(tmp_path):
    path = write(tmp_path / "a.ts", 24)
    path.write_bytes(path.read_bytes() * 2)
    assert [spelled(frame.rgb) for frame in opened(path).read()] == [*range(24)] * 2


def test_a_name_in_another_encoding_inside_the_file_does_no_harm(tmp_path):
    path = write(tmp_path / "a.mp4", 3)
    path.write_bytes(path.read_bytes().replace(b"VideoHandler", b"Vid\xe9oHandler"))
    assert len(opened(path)) == 3


@pytest.mark.skipif(sys.platform != "linux", reason="Other systems keep names in Unicode.")
def test_a_path_in_another_encoding_opens(drive, tmp_path):
    assert len(opened(Path(shutil.copy(drive, tmp_path / os.fsdecode(b"caf\xe9 100%d.mp4"))))) == 60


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
