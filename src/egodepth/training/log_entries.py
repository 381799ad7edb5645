"""Reading a run's log back."""

import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from egodepth.errors import UserError
from egodepth.files import read_text

Entry = dict[str, float]
"""A line's numbers, with nested names joined by a slash, as in "validation/abs_rel". It always has a "step"."""


def parse_entry(line: str | bytes) -> Entry:
    """Raises ValueError for anything but a log entry."""
    tree = json.loads(line)
    entry = _flat(tree) if isinstance(tree, dict) else {}
    if "step" not in entry:
        raise ValueError("it has no step")
    return entry


def read_log(path: Path) -> list[Entry]:
    """A last line that is still being written, or that a kill cut short, is left out."""
    lines, entries = read_text(path).split("\n"), []
    for number, line in enumerate(lines, 1):
        try:
            entries += [parse_entry(line)] if line.strip() else []
        except (ValueError, OverflowError, RecursionError) as error:
            if number < len(lines):
                raise UserError(
                    f"{path}, line {number} is not a log entry. Delete it, or copy the log again."
                ) from error
    return entries


def _flat(tree: Mapping[str, Any], prefix: str = "") -> Entry:
    entry: Entry = {}
    for name, value in tree.items():
        if isinstance(value, dict):
            entry |= _flat(value, f"{prefix}{name}/")
        elif isinstance(value, int | float) and math.isfinite(value):
            entry[prefix + name] = value
    return entry
