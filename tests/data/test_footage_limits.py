"""Footage past a limit is refused at once, in a process whose memory and time are capped."""

import json
import os
import struct
import subprocess
import sys
import zlib
from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Needs Linux's caps and sparse files.")

CAPPED = """
import json, resource, sys, time
import egodepth.data.video
from egodepth.data.inputs import open_inputs
from egodepth.errors import UserError

used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 2**30,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
for path in sys.argv[1:]:
    began = time.process_time()
    try:
        message = f"Read {sum(1 for footage in open_inputs([path]) for frame in footage.read())} frames."
    except UserError as error:
        message = str(error)
    print(json.dumps([message, time.process_time() - began]), flush=True)
"""


def png(path, side):
    Image.new("L", (1, 1)).save(path)
    data = bytearray(path.read_bytes())
    struct.pack_into(">II", data, 16, side, side)
    struct.pack_into(">I", data, 29, zlib.crc32(data[12:29]))
    path.write_bytes(data)


def video(path):
    with av.open(str(path), "w") as container:
        stream = container.add_stream("mjpeg", rate=30)
        codec = stream.codec_context
        codec.width, codec.height, codec.pix_fmt = 640, 480, "yuvj420p"
        codec.sample_aspect_ratio = Fraction(2)
        container.mux(stream.encode(av.VideoFrame.from_ndarray(np.zeros((480, 640, 3), np.uint8), "rgb24")))
    return path


def huge_frames(path):
    small, large = struct.pack(">HH", 480, 640), struct.pack(">HH", 16_000, 16_000)
    path.write_bytes(video(path).read_bytes().replace(small, large).replace(small[2:] + small[:2], large))


def stretched(path):
    data = bytearray(video(path).read_bytes())
    struct.pack_into(">II", data, data.index(b"pasp") + 4, 450, 1)
    path.write_bytes(data)


def many_frames(path, count):
    data = bytearray(video(path).read_bytes())
    for box, offset in ((b"stts", 12), (b"stsz", 12), (b"stsc", 16)):
        struct.pack_into(">I", data, data.index(box) + offset, count)
    path.write_bytes(data)


def sparse(path, gigabytes, start=b""):
    path.write_bytes(start)
    os.truncate(path, gigabytes * 10**9 + 1)


def nested(path, levels):
    path.joinpath(*"a" * levels).mkdir(parents=True)
    png(path.joinpath(*"a" * levels, "1.png"), 1)


def pipe(path, name):
    path.mkdir()
    os.mkfifo(path / name)


CASES = {
    "large.png": (lambda path: png(path, 11_000), "120 million pixels"),
    "larger.png": (lambda path: png(path, 2**31 - 1), "120 million pixels"),
    "heavy.webp": (lambda path: sparse(path, 1, b"RIFF\xff\xff\xff\x7fWEBPVP8 "), "over 1 GB"),
    "large.mov": (huge_frames, "120 million pixels"),
    "stretched.mov": (stretched, "120 million pixels"),
    "long.mov": (lambda path: many_frames(path, 5_000_001), "5 million frames"),
    "longer.mov": (lambda path: many_frames(path, 2**31 - 1), "longer.mov"),
    "heavy.mp4": (lambda path: sparse(path, 2000), "over 2000 GB"),
    "zeros.mp4": (lambda path: sparse(path, 100, b"\0\0\0\0mdat"), "no usable index"),
    "zeros.ts": (lambda path: sparse(path, 100), "never written to"),
    "deep enough": (lambda path: nested(path, 32), "Read 1 frames"),
    "deep": (lambda path: nested(path, 33), "over 32 folders deep"),
    "image pipe": (lambda path: pipe(path, "1.png"), "no plain file"),
    "video pipe": (lambda path: pipe(path, "1.mp4"), "no plain file"),
}


def test_each_limit_is_named_within_a_gigabyte_and_three_seconds(tmp_path):
    paths = [tmp_path / name for name in CASES]
    for path in paths:
        CASES[path.name][0](path)
    try:
        ended = subprocess.run([sys.executable, "-c", CAPPED, *paths], capture_output=True, text=True, timeout=120)
    finally:
        for path in filter(os.path.isfile, paths):
            path.unlink()
    assert ended.returncode == 0, ended.stdout + ended.stderr
    outcomes = dict(zip(CASES, map(json.loads, ended.stdout.splitlines()), strict=True))
    assert not {name: (said, took) for name, (said, took) in outcomes.items() if CASES[name][1] not in said or took > 3}
