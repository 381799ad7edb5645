"""A speed log as loggers and spreadsheets save it."""

import csv
import math
import re
import reprlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

import numpy as np
from dateutil import parser as dates
from jaxtyping import Float

from egodepth.data.text import numbered_lines
from egodepth.errors import UserError

SPEED_UNITS = {
    r"km (per )?(h|hr|hour)|kmh|kph|kmph|kilomet\w+ (per )?(h|hour)": 1 / 3.6,
    r"mph|mi(les)? (per )?(h|hr|hour)": 0.44704,
    r"kn|kts?|knots?": 1852 / 3600,
    r"(ft|feet) (per )?(s|sec|second)": 0.3048,
    r"(m|met(re|er)s?) (per )?(s|sec|second)|mps|ms": 1.0,
}
TIME_UNITS = {r"ms|msec|millis\w*": 1e-3, r"us|μs|usec|micros\w*": 1e-6, r"ns|nanos\w*": 1e-9, r"min|minutes?": 60.0}
SPEED_NAMES = r"\w*speed|velocity|vel|spd|v|vf"
TIME_NAMES = r"\w*time|timestamp|t|ts|(milli|micro|nano)?seconds|secs?|elapsed|utc|epoch"
OTHER_SPEEDS = r"accuracy|acc|error|limit|vertical|engine|wind|max|maximum|avg|average|angular"
NO_FIX = ("", "nan", "na", "n/a", "#n/a", "null", "none", "-")
EXAMPLE = "time (s),speed (km/h)"
HEADER_LINES = 100
FASTEST = 110.0
"""Metres a second. More is a mistake in the unit."""
SHORTEST = 0.5
"""Seconds. A shorter log is a mistake in how its times are written."""
DAY = 86400

Row = tuple[int, list[str]]


@dataclass(frozen=True)
class SpeedLog:
    seconds: Float[np.ndarray, " n"]
    """Strictly rising."""
    speeds: Float[np.ndarray, " n"]
    """In metres a second."""
    by_clock: bool = False
    """Whether the times were of the day, and so say nothing of when the footage starts. Then they count from 0."""


def read_speed_csv(path: Path) -> SpeedLog:
    header, rows = _table(path)
    time_column, speed_column = _columns(header, path)
    factor = _unit(header[speed_column], SPEED_UNITS)
    if factor is None:
        raise UserError(
            f"{path}: the column {header[speed_column]!r} names no unit that is known. Write its header as "
            "'speed (km/h)', 'speed (mph)', 'speed (m/s)' or 'speed (knots)'."
        )
    kept = []
    for number, cells in rows:
        if any(cells[len(header) :]):
            raise UserError(
                f"{path}, line {number}: there are more cells than the header has. "
                "If the numbers have decimal commas, separate the columns with semicolons."
            )
        time, speed = (cells[column] if column < len(cells) else "" for column in (time_column, speed_column))
        if time:
            value = math.nan if speed.lower() in NO_FIX else _number(speed, f"{path}, line {number}")
            kept.append((number, time, abs(value) * factor))
    known = np.isfinite([speed for _, _, speed in kept])
    if known.sum() < 2:
        raise UserError(f"{path} has fewer than two rows with a time and a speed. Give the log of the whole drive.")
    numbers, times, speeds = zip(*kept, strict=True)
    if (usual := float(np.nanpercentile(speeds, 90))) > FASTEST:
        raise UserError(f"{path} has speeds of {3.6 * usual:.0f} km/h. Check the unit in {header[speed_column]!r}.")
    seconds, by_clock = _seconds(times, [f"{path}, line {number}" for number in numbers], header[time_column])
    if (back := np.flatnonzero(np.diff(seconds) * np.sign(seconds[-1] - seconds[0]) < 0)).size:
        line, time = numbers[back[0] + 1], times[back[0] + 1]
        raise UserError(f"{path}, line {line}: the time {time!r} is out of order. Sort the rows, one drive to a file.")
    if (span := np.ptp(seconds)) < SHORTEST:
        raise UserError(
            f"{path}: its times, {times[0]!r} to {times[-1]!r}, span only {span:.2g} s. Write seconds or times of day, "
            "not a spreadsheet's count of days, and leave out any sign between thousands."
        )
    distinct, groups = np.unique(seconds[known] - by_clock * seconds.min(), return_inverse=True)
    return SpeedLog(distinct, np.bincount(groups, np.array(speeds)[known]) / np.bincount(groups), by_clock)


def _table(path: Path) -> tuple[list[str], Iterator[Row]]:
    """The header and the rows under it. Titles may stand above it, and a row of units below."""
    lines = ((number, line) for number, line in numbered_lines(path) if line.strip(' \t,;"'))
    head = list(islice(lines, 2 * HEADER_LINES))

    def split(some: Iterable[tuple[int, str]], delimiter: str, header: str = "") -> Iterator[Row]:
        for number, line in some:
            if line != header and not line.startswith("#"):
                cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
                yield number, [cell.strip() for cell in cells]

    for index, line in enumerate(head[:HEADER_LINES]):
        for delimiter in "\t;,| ":
            _, header = next(split([(line[0], line[1].lstrip("# "))], delimiter), (0, []))
            times, speeds = _candidates(header)
            if not (times and speeds) or (delimiter == " " and re.search(r"[\t;,|]", line[1])):
                continue
            rows = list(split(head[index + 1 :], delimiter, line[1]))
            if rows and not any(re.match(r"[-+.]?\d", cell) for cell in rows[0][1]):
                units = rows.pop(0)[1] + [""] * len(header)
                if any(_has(cell, SPEED_NAMES) for cell in units):
                    continue  # That is the header, and this line a title.
                header = [f"{name} {unit}".strip() for name, unit in zip(header, units, strict=False)]
            if rows and any(re.match(r"[-+.]?\d", cell) for cell in rows[0][1]):
                return header, chain(rows, split(lines, delimiter, line[1]))
    raise UserError(f"{path} has no header with a time and a speed above rows of numbers. Start it with '{EXAMPLE}'.")


def _has(cell: str, pattern: str) -> bool:
    """Whether the pattern matches whole words, be they joined by spaces, signs or capitals."""
    forms = cell, re.sub(r"(?<=[a-z])(?=[A-Z])", " ", cell)
    return any(re.search(rf"\b({pattern})\b", _plain(form)) for form in forms)


def _unit(cell: str, units: dict[str, float]) -> float | None:
    return next((factor for pattern, factor in units.items() if _has(cell, pattern)), None)


def _candidates(header: list[str]) -> tuple[list[int], list[int]]:
    """The columns that may be the time, and those that may be the speed."""
    speeds = [i for i, cell in enumerate(header) if _has(cell, SPEED_NAMES) and not _has(cell, OTHER_SPEEDS)]
    times = [i for i, cell in enumerate(header) if i not in speeds and _has(cell, TIME_NAMES)]
    unnamed = [i for i, cell in enumerate(header) if i not in times and cell.casefold() != "ms"]
    return (
        times or [i for i, cell in enumerate(header) if i not in speeds and _has(cell, "date")],
        speeds or [i for i in unnamed if any(re.fullmatch(u, _plain(header[i])) for u in SPEED_UNITS)],
    )


def _plain(cell: str) -> str:
    return re.sub(r"[\W_]+", " ", cell).strip().casefold()


def _columns(header: list[str], path: Path) -> tuple[int, int]:
    times, speeds = _candidates(header)
    with_unit = [column for column in speeds if _unit(header[column], SPEED_UNITS)] or speeds
    if len({_unit(header[column], SPEED_UNITS) for column in with_unit}) < len(with_unit):
        names = " and ".join(repr(header[column]) for column in with_unit)
        raise UserError(f"{path} has several speeds: {names}. Keep only the column with the speed over the ground.")
    return times[0], with_unit[0]


def _number(cell: str, where: str) -> float:
    plain = re.sub(r"[\s']", "", cell).replace("\N{MINUS SIGN}", "-")
    if "," in plain and "." in plain:
        plain = plain.replace(min(",.", key=plain.rfind), "")  # The earlier sign groups thousands.
    try:
        value = float(plain.replace(",", "."))
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise UserError(f"{where}: {reprlib.repr(cell)} is not a number. Correct it or remove the line.")
    return value


def _seconds(cells: tuple[str, ...], places: list[str], name: str) -> tuple[Float[np.ndarray, " n"], bool]:
    """The times in seconds, and whether they are a clock's."""
    if not re.search(r":|\dT\d", cells[0]):
        unit = _unit(name, TIME_UNITS)
        if unit and unit < 1 and all(re.fullmatch(r"0|[1-9]\d{0,2}([.,]\d{3})*", cell) for cell in cells):
            # These signs group thousands: as decimal signs, they would make the whole log last under a second.
            cells = tuple(re.sub("[.,]", "", cell) for cell in cells)
        values = np.array(list(map(_number, cells, places, strict=True)))
        # A Unix time's size tells its unit.
        unit = unit or 1000.0 ** -max(0, math.floor(math.log(max(values[0], 1) / 1e8, 1000)))
        return values * unit, bool(values.min() * unit > DAY)
    # Dates are left out, so it does not matter whether the day or the month comes first.
    seconds = np.unwrap(list(map(_time_of_day, cells, places, strict=True)), period=DAY)
    return seconds, not re.fullmatch(r"(0?0:)?0?0:[\d.,]+", min(cells[0], cells[-1]))


def _time_of_day(cell: str, where: str) -> float:
    if parts := re.fullmatch(r"(?:(\d{1,9}):)?(\d{1,9}):(\d{1,9}(?:[.,]\d+)?)", cell):
        return 3600 * int(parts[1] or 0) + 60 * int(parts[2]) + _number(parts[3], where)
    try:
        # EXIF has colons in its dates. Zones' names are ambiguous, so only an offset in figures counts.
        time = dates.parse(re.sub(r"^(\d{4}):(\d\d):(\d\d) ", r"\1-\2-\3 ", cell), tzinfos=lambda _, offset: offset)
        offset = time.utcoffset()
    except (ValueError, ArithmeticError) as error:
        raise UserError(f"{where}: {reprlib.repr(cell)} is not a time. Correct it or remove the line.") from error
    local = 3600 * time.hour + 60 * time.minute + time.second + time.microsecond / 1e6
    return local - (offset.total_seconds() if offset else 0)
