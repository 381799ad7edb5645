"""Files made by the ffmpeg command, as cameras and editors make them, give the depth and clips of clean footage."""

import shutil
import subprocess

import numpy as np
import pytest
import torch
from PIL import Image

from egodepth.data.inputs import Selection, open_inputs
from egodepth.data.street import Street
from egodepth.export.formats import SUFFIXES, WHOLE_SUFFIXES
from egodepth.model import Model, ModelCard
from egodepth.networks import NetworkSettings, build_networks
from egodepth.prepare import prepare
from egodepth.prepare.settings import PrepareSettings

needs_ffmpeg = pytest.mark.skipif(not shutil.which("ffmpeg"), reason="Needs the ffmpeg command.")

H264 = "-c:v libx264 -preset ultrafast -crf 8 -pix_fmt yuv420p"
HDR = (
    "-vf zscale=min=170m:pin=709:tin=709:m=2020_ncl:p=2020:t={0}:npl=203,format=yuv420p10le "
    "-c:v libx264 -crf 8 -colorspace bt2020nc -color_primaries bt2020 -color_trc {0}"
)
KINDS = {
    "4k.mp4": f"-frames:v 1 -vf scale=3840:1280 {H264}",
    "gps and sound.mov": f"-f lavfi -i sine=d=3 -i gps.srt -map 1 -map 2 -map 0 {H264} -c:s mov_text -timecode 1:0:0:0",
    "data.ts": f"-f data -i gps.srt -map 1 -map 0 {H264} -c:d copy",
    "clock wraps.ts": f"{H264} -output_ts_offset 95442",
    "bt709.mp4": f"-vf scale=out_color_matrix=bt709 -colorspace bt709 {H264}",
    "full range.mkv": f"-vf scale=out_range=pc -color_range pc {H264} -pix_fmt yuv420p10le",
    "hlg.mov": HDR.format("arib-std-b67"),
    "pq.mp4": HDR.format("smpte2084"),
}


@pytest.fixture(scope="module")
def street():
    return Street((192, 64), frames=8)


@pytest.fixture(scope="module")
def clean(tmp_path_factory, street):
    folder = tmp_path_factory.mktemp("clean")
    (folder / "gps.srt").write_text("1\n00:00:00,000 --> 00:00:03,000\n$GPRMC,120000,A,4900.6,N,00824.9,E\n")
    return street.write_video(folder / "clean.mp4")


@pytest.fixture(scope="module")
def model(tmp_path_factory, street):
    path, settings = tmp_path_factory.mktemp("run") / "model.safetensors", NetworkSettings(depth="lite")
    torch.manual_seed(0)
    card = ModelCard(networks=settings, size=(96, 32), cameras=(street.calibration,))
    Model(build_networks(settings, pretrained=False), card).save(path)
    return path


def converted(clean, name, options):
    subprocess.run(["ffmpeg", "-v", "error", "-i", clean, *options.split(), name], cwd=clean.parent, check=True)
    return clean.with_name(name)


@needs_ffmpeg
@pytest.mark.parametrize("name", KINDS)
def test_frames_are_those_of_the_clean_video(clean, capsys, name):
    expected, video = open_inputs([clean, converted(clean, name, KINDS[name])])
    assert len(video) == (1 if name == "4k.mp4" else 8)
    for frame, truth in zip(video.read(size=expected.size), expected.read(), strict=False):
        assert np.abs(frame.rgb.astype(int) - truth.rgb).mean() < 4
        assert frame.seconds == pytest.approx(truth.seconds, abs=1e-3)
    assert capsys.readouterr().err == ""


@needs_ffmpeg
def test_4k_gets_depth_at_its_own_size(cli, model, clean, tmp_path):
    video = converted(clean, "uhd.mp4", f"-frames:v 1 -vf scale=3840:2160,setsar=1 {H264}")
    assert cli("predict", model, video, "-o", tmp_path, "--fov", 80).status == 0
    assert np.load(tmp_path / "uhd/000000.npy", "r").shape == (2160, 3840)


@needs_ffmpeg
def test_a_second_video_track_is_not_passed_over_in_silence(clean, capsys):
    open_inputs([converted(clean, "two.mp4", "-map 0 -map 0 -c copy")])
    assert "has 2 video tracks" in capsys.readouterr().err


@needs_ffmpeg
def test_a_repeated_frame_is_never_its_own_neighbour(clean):
    footages = open_inputs([converted(clean, "twice.mp4", f"-vf fps=20 {H264}")], Selection(fov=80))
    clips = prepare(footages, PrepareSettings(), (96, 32))
    frames = clips.clips(range(len(clips))).frames
    assert len(clips) >= 4 and frames.diff(dim=1).abs().mean((2, 3, 4)).min() > 0.01


def test_inputs_with_one_stem_keep_their_own_output_in_every_format(cli, model, street, tmp_path):
    video = Street((96, 32), frames=3).write_video(tmp_path / "x/a.mp4")
    inputs = [video, *(tmp_path / name for name in ("x/a.mov", "y/b.mp4", "y/b.png", "y/b.jpg", "p/f/c.png"))]
    inputs += [tmp_path / name for name in ("q/f/d.png", "z/e.mp4", "z/E.png")]
    for path in inputs[1:]:
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(street.render(0)[0]).save(path) if path.suffix in (".png", ".jpg") else shutil.copy(video, path)
    formats = ",".join(SUFFIXES | WHOLE_SUFFIXES)
    assert cli("predict", model, *inputs, "-o", tmp_path / "out", "--fov", 80, "--format", formats, "--json").json
    written = [str(path).lower() for path in (tmp_path / "out").rglob("*.*")]
    frames, pictures, recordings = 4 * 3 + 5, 5, 4 + 4
    counts = {
        suffix: len({name for name in written if name.endswith(suffix)}) for suffix in (".npy", ".png", ".ply", ".mp4")
    }
    assert counts == {".npy": frames, ".png": 2 * frames, ".ply": pictures + recordings, ".mp4": recordings}
