"""Schedules by name and from files."""

import json
import re
from json.decoder import JSONObject  # type: ignore[attr-defined]
from json.scanner import py_make_scanner  # type: ignore[attr-defined]
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from egodepth.augment.policy import Policy, Slot
from egodepth.augment.schedule import VERSION, Schedule, Segment
from egodepth.augment.search_log import read_search_log
from egodepth.errors import UserError, unknown
from egodepth.files import SETTINGS_MB, check_version, read_settings, read_text

BUILT_IN = Path(__file__).with_name("schedules")


def schedule_names() -> list[str]:
    return sorted(["random", *(path.stem for path in BUILT_IN.glob("*.json"))])


def load_schedule(name_or_path: str | Path, seed: int = 0) -> Schedule:
    """A built-in schedule, a schedule file or one of the thesis's search logs. Only `random` uses the seed."""
    name = re.sub(r"^ours(?=-|$)", "thesis", str(name_or_path).lower())  # The thesis's own name for its schedules.
    if name == "random":
        return Schedule.constant(Policy.random(seed))
    path = BUILT_IN / f"{name}.json" if name in schedule_names() else Path(name_or_path)
    if not path.exists() and not path.suffix and len(path.parts) == 1:
        raise unknown("schedule", str(name_or_path), schedule_names())
    text = read_text(path, SETTINGS_MB)
    if text.lstrip().startswith(("[", "(")):
        return read_search_log(path)
    check_version(path, read_settings(path, "JSON", json.loads).get("version", VERSION), VERSION)
    return _parse(text, path)


def _build(pairs: list[tuple[str, Any]], kind: type[BaseModel] | None = None) -> Any:
    """A JSON object as `kind`, or else as the part of a schedule that its keys belong to."""
    fields = dict(pairs)
    if len(fields) < len(pairs):
        raise UserError("A key comes twice in one object. Keep one of them.")
    kind = kind or next((part for part in (Slot, Policy, Segment) if fields.keys() & part.model_fields.keys()), None)
    try:
        return kind.model_validate(fields) if kind else fields
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(map(str, first["loc"]))
        raise UserError(f"{key}: {first['msg']}. Correct it; docs/formats.md has the format.") from error


def _parse(text: str, path: Path) -> Schedule:
    """Checks each object as the parser closes it, since only then is its line known."""
    top = text.index("{")

    def parse_object(place: tuple[str, int], strict: bool, scan: Any, *hooks: Any) -> tuple[Any, int]:
        pairs, end = JSONObject(place, strict, scan, None, list)
        start = place[1] - 1
        try:
            return _build(pairs, Schedule if start == top else None), end
        except UserError as error:
            line = text.count("\n", 0, start) + 1
            raise UserError(f"{path}, line {line}: {error}") from error

    decoder: Any = json.JSONDecoder()
    decoder.parse_object = parse_object
    decoder.scan_once = py_make_scanner(decoder)
    return decoder.decode(text)
