"""Lines and numbers in the small text files that come with footage."""

import math
import re
import reprlib
from collections.abc import Iterable
from pathlib import Path

from egodepth.errors import UserError
from egodepth.files import read_text

MAX_BYTES = 256 * 2**20


def lines(path: Path) -> list[tuple[int, str]]:
    """Each line that says something, with its number from 1. A line that starts with # is a comment."""
    if path.is_file() and path.stat().st_size > MAX_BYTES:
        raise UserError(
            f"{path} is over {MAX_BYTES >> 20} MB, too large for its kind. Check that it is the right file."
        )
    stripped = (line.strip().strip(",;").strip() for line in read_text(path).split("\n"))
    return [(number, line) for number, line in enumerate(stripped, 1) if line and not line.startswith("#")]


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
