"""A file that names another file or an address is refused, and nothing is fetched."""

import functools
import http.server
import struct
import threading

import pytest

from egodepth.data.inputs import open_inputs
from egodepth.data.street import Street
from egodepth.errors import UserError

LISTS = {
    "m3u8": "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{}\n#EXT-X-ENDLIST\n",
    "ffconcat": "ffconcat version 1.0\nfile '{}'\n",
    "mpd": '<MPD profiles="urn:mpeg:dash:profile:isoff-on-demand:2011" type="static"><Period><AdaptationSet '
    'mimeType="video/mp4"><Representation id="1"><BaseURL>{}</BaseURL></Representation></AdaptationSet></Period></MPD>',
    "strm": "{}\n",
}


@pytest.fixture(scope="module")
def other(tmp_path_factory):
    return Street((64, 32), frames=3).write_video(tmp_path_factory.mktemp("site") / "other.mp4")


@pytest.fixture(scope="module")
def address(other):
    """Where our own server offers `other`. Any connection to it fails the tests."""
    calls = []

    class Server(http.server.HTTPServer):
        def verify_request(self, request, client):
            calls.append(client)
            return True

    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=other.parent)
    with Server(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{server.server_port}/{other.name}"
        server.shutdown()
    assert not calls


@pytest.mark.parametrize("kind", LISTS)
def test_a_playlist_is_refused_whatever_its_suffix(other, address, kind):
    for named in (other.name, address):
        for path in (other.with_name(f"list.{kind}"), other.with_name("list.mp4")):
            path.write_text(LISTS[kind].format(named))
            with pytest.raises(UserError, match="playlists are not followed"):
                open_inputs([path])


def test_an_address_or_a_protocol_is_no_input(other, address):
    for given in (address, f"concat:{other}|{other}", f"file:{other}"):
        with pytest.raises(UserError, match="must be on this machine"):
            open_inputs([given])


def test_a_file_with_a_protocols_name_is_read_as_itself(other, monkeypatch):
    monkeypatch.chdir(other.parent)
    Street((64, 32), frames=2).write_video(other.with_name("concat:other.mp4"))
    assert len(open_inputs(["concat:other.mp4"])[0]) == 2


def test_a_quicktime_reference_is_not_followed(other):
    """The movie's index stays whole, but says that its frames are in `other`."""
    data = other.read_bytes()
    start = data.index(b"moov") - 4
    moov = bytearray(data[start : start + int.from_bytes(data[start : start + 4])])
    name, target = other.name.encode(), b":" + other.name.encode() + bytes(len(other.name) % 2 == 0)
    record = struct.pack(">14x28p12x64p16xHH16x", b"", name, 1, 1) + struct.pack(">HH", 2, len(target)) + target
    alias = struct.pack(">I4s", len(record) + 12, b"alis") + record + b"\xff\xff\0\0"
    for parent in (b"moov", b"trak", b"mdia", b"minf", b"dinf", b"dref"):
        at = moov.index(parent) - 4
        struct.pack_into(">I", moov, at, int.from_bytes(moov[at : at + 4]) + len(alias) - 12)
    at = moov.index(b"url ") - 4
    moov[at : at + 12] = alias
    other.with_name("reference.mov").write_bytes(data[: int.from_bytes(data[:4])] + moov)
    with pytest.raises(UserError, match=r"No frame of .*reference\.mov"):
        open_inputs([other.with_name("reference.mov")])
