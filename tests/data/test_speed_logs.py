import numpy as np
import pytest
from PIL import Image

from egodepth.data.inputs import Selection, open_inputs
from egodepth.data.speed import odometers
from egodepth.data.speed_csv import read_speed_csv
from egodepth.data.street import Street
from egodepth.errors import UserError

SAVED = {
    "plain": "time (s),speed (km/h)\n0,36\n0.5,54\n1,72\n",
    "spreadsheet": "\ufeffSpeed and time, Monday\r\n\r\nTIME;Speed [KM/H];\r\n0;36;\r\n;;\r\n0,5;54,0;\r\n1;72;\r\n",
    "pandas": ",time_ms,speed_mps,speed_accuracy_mps\n0,0,10,1\n1,500,15,1\n2,700,,\n3,1000,20,1\n",
    "thousands": 'time (ms),speed (m/s)\n0,10\n500,15\n"1,000",20\n',
    "numpy": "# t speed_m_s\n0 10\n.5 15\n1e0 20\n",
    "row of units": "Time\tSpeed\ns\tm/s\n0\t10\n0.5\t15\n1\t20\n",
    "knots": 'elapsedSeconds,gpsSpeedKnots\n"0","19,4384"\n"0,5","29,1577"\n"1","38,8769"\n',
    "stopwatch, newest first": "time,mph\n00:01.0,44.7387\n00:00.5,33.554\n00:00.0,22.3694\n",
    "unix": "timestamp,speed (m/s)\n1700000000000,10\n1700000000500,15\n1700000001000,20\n",
    "midnight": "time,speed (m/s)\n01/02/2024 23:59:59.5,10\n02/02/2024 00:00:00,15\n02/02/2024 00:00:00.5,20\n",
    "iso": "Date Time,Speed (kph)\n2024-03-01T10:00:00Z,36\n2024-03-01T11:00:00.5+01:00,54\n2024-03-01T10:00:01Z,72\n",
}


@pytest.mark.parametrize("form", SAVED)
def test_a_log_reads_the_same_however_it_was_saved(tmp_path, form):
    (tmp_path / "log.csv").write_bytes(SAVED[form].encode())
    log = read_speed_csv(tmp_path / "log.csv")
    np.testing.assert_allclose(log.seconds, [0, 0.5, 1], atol=1e-5)
    np.testing.assert_allclose(log.speeds, [10, 15, 20], rtol=1e-4)
    assert log.by_clock == (form in ("unix", "midnight", "iso"))


def test_a_row_with_no_speed_still_starts_the_clock(tmp_path):
    (tmp_path / "log.csv").write_text("time,speed (m/s)\n10:00:00,\n10:00:01,5\n10:00:02,6\n")
    assert read_speed_csv(tmp_path / "log.csv").seconds.tolist() == [1, 2]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("time,speed\n0,1\n1,2\n", "km/h"),
        ("0,1\n1,2\n", "no header"),
        ("time,speed (m/s)\n0,1\n1,fast\n", "line 3"),
        ("time,speed (m/s)\n0,1\n2,1\n1,1\n3,1\n", "line 4"),
        ("time,speed (m/s)\n0,0,1,5\n1,0,1,5\n", "semicolons"),
        ("time,speed (m/s)\n45352.41667,1\n45352.41668,1\n", "count of days"),
        ("time,speed (m/s)\n1:" + "9" * 30 + ",1\n1:00,1\n", "line 2"),
        ("time,speed (m/s)\n0,130\n1,130\n", "468 km/h"),
        ("time,left speed (m/s),right speed (m/s)\n0,1,1\n1,1,1\n", "several speeds"),
    ],
)
def test_a_doubtful_log_is_refused_with_its_cause(tmp_path, content, cause):
    (tmp_path / "log.csv").write_text(content)
    with pytest.raises(UserError, match=cause):
        read_speed_csv(tmp_path / "log.csv")


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    """Ten seconds."""
    return Street((32, 32), frames=11).write_video(tmp_path_factory.mktemp("footage") / "drive.mp4", fps=1)


def write_log(path, seconds, start=0):
    """Speed is twice the time, so distance is its square."""
    path.write_text("time,speed (m/s)\n" + "".join(f"{start + time},{2 * time}\n" for time in seconds))
    return path


def test_distance_follows_the_videos_own_clock(video, tmp_path):
    write_log(tmp_path / "Drive.CSV", range(11))
    (odometer,) = odometers(tmp_path, open_inputs([video], Selection(start=2, every=2))).values()
    assert odometer.metres(np.array([0, 1]), np.array([1, 4])) == pytest.approx([16 - 4, 100 - 16])


def test_a_log_must_cover_the_footage_and_say_where_it_starts(video, tmp_path):
    footages, path = open_inputs([video]), tmp_path / "log.csv"
    for seconds in (range(5), [0, 1, 9, 10], range(0, 11000, 100)):
        path.write_text("time,speed (m/s)\n" + "".join(f"{time},5\n" for time in seconds))
        with pytest.raises(UserError, match="covers only"):
            odometers(path, footages)
    write_log(path, range(40), start=1_700_000_000)
    with pytest.raises(UserError, match="speed_offset"):
        odometers(path, footages)
    assert odometers(path, footages, offset=20)[0].metres(np.array([0]), np.array([10])) == pytest.approx(900 - 400)


def frames(folder, names):
    folder.mkdir()
    for name in names:
        Image.new("RGB", (32, 32)).save(folder / f"{name}.png")
    return open_inputs([folder])


def test_a_folders_frames_take_their_times_from_the_log(tmp_path):
    footages = frames(tmp_path / "frames", "abcd")
    odometer = odometers(write_log(tmp_path / "log.csv", range(4)), footages)[0]
    assert odometer.metres(np.array([1]), np.array([3])) == pytest.approx(8)
    with pytest.raises(UserError, match="one row for each"):
        odometers(write_log(tmp_path / "log.csv", range(9)), footages)


def test_oxts_records_are_matched_by_frame_number(tmp_path):
    (tmp_path / "oxts/data").mkdir(parents=True)
    (tmp_path / "oxts/timestamps.txt").write_text("".join(f"2011-09-26 13:04:32.{n}00000000\n" for n in range(8)))
    for number in range(8):  # Eastwards at 60 degrees north, where a degree is 55.66 km.
        (tmp_path / f"oxts/data/{number:010d}.txt").write_text(f"60 {8 + number**2 / 55660} 100" + " 0" * 27)
    odometer = odometers(tmp_path / "oxts", frames(tmp_path / "a", [f"{n:010d}" for n in (3, 4, 5)]))[0]
    assert odometer.metres(np.array([0]), np.array([2])) == pytest.approx(25 - 9, rel=1e-3)
    with pytest.raises(UserError, match="does not cover"):
        odometers(tmp_path / "oxts", frames(tmp_path / "b", range(9)))
