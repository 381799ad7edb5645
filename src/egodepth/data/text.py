"""Lines and numbers in the small text files that come with footage."""

import math
import re
import reprlib
from collections.abc import Iterable, Iterator
from pathlib import Path

from egodepth.errors import UserError
from egodepth.files import open_text

MAX_LINES, MAX_LINE = 5_000_000, 65536


def numbered_lines(path: Path) -> Iterator[tuple[int, str]]:
    """Each line with its number from 1. They are read as they are wanted, so a wrong file is refused at its start."""
    with open_text(path) as file:
        for number, line in enumerate(iter(lambda: file.readline(MAX_LINE + 1), ""), 1):
            if len(line := line.removesuffix("\n")) > MAX_LINE:
                raise UserError(
                    f"{path}, line {number} is over {MAX_LINE} characters. Check that it is the right file."
                )
            if number > MAX_LINES:
                raise UserError(f"{path} has over {MAX_LINES:,} lines. Keep the part that goes with the footage.")
            yield number, line


def lines(path: Path) -> Iterator[tuple[int, str]]:
    """Each line that says something, with its number. A line that starts with # is a comment."""
    stripped = ((number, line.strip().strip(",;").strip()) for number, line in numbered_lines(path))
    return ((number, line) for number, line in stripped if line and not line.startswith("#"))


def cells(line: str) -> list[str]:
    """A row of numbers, split. Commas separate unless something else does: then they are decimal commas."""
    line = line.replace('"', "").replace("\N{MINUS SIGN}", "-")
    if ";" in line or re.search(r"[^,\s]\s+[^,\s]", line):
        return [cell.replace(",", ".") for cell in re.split(r"\s*;\s*|\s+", line)]
    return re.split(r"\s*,\s*", line)


def numbers(line: str, where: str) -> list[float]:
    """The finite numbers on a line. `where` names it in an error."""
    values = []
    for cell in cells(line):
        try:
            value = float(cell)
        except ValueError:
            value = math.nan
        if not math.isfinite(value):
            raise UserError(f"{where}: {reprlib.repr(cell)} is not a finite number. Correct it or remove the line.")
        values.append(value)
    return values


def spans(firsts: Iterable[int], lasts: Iterable[int] | None = None, most: int = 8) -> str:
    """Rising frame numbers, or ranges of them, for a message: "3, 7-9"."""
    runs: list[list[int]] = []
    for first, last in ((n, n) for n in firsts) if lasts is None else zip(firsts, lasts, strict=True):
        if runs and first == runs[-1][1] + 1:
            runs[-1][1] = last
        else:
            runs.append([first, last])
    words = [str(first) if first == last else f"{first}-{last}" for first, last in runs[:most]]
    return ", ".join(words) + (" and more" if runs[most:] else "")
