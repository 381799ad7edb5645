"""Schedules by name and from files."""

import json
import re
from json.decoder import JSONObject  # type: ignore[attr-defined]
from json.scanner import py_make_scanner  # type: ignore[attr-defined]
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from egodepth.augment.policy import Policy, Slot
from egodepth.augment.schedule import Schedule
from egodepth.augment.search_log import parse_log
from egodepth.errors import UserError, unknown
from egodepth.files import read_text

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
    text = read_text(path)
    if not text.strip():
        raise UserError(f"{path} is empty. Give a schedule file, a search log or a name such as 'robust'.")
    return _parse(text, path) if text.lstrip().startswith("{") or path.suffix == ".json" else parse_log(text, path)


def _parse(text: str, path: Path) -> Schedule:
    """Checks each slot and policy as the parser closes it, since only then is its line known."""

    def checked(kind: type[BaseModel], fields: Any, position: int) -> Any:
        place = f"{path}, line {text.count(chr(10), 0, position) + 1}"
        try:
            return kind.model_validate(fields)
        except UserError as error:
            raise UserError(f"{place}: {error}") from error
        except ValidationError as error:
            first = error.errors()[0]
            key = ".".join(map(str, first["loc"])) or "schedule"
            raise UserError(f"{place}: {key}: {first['msg']}. Correct it; docs/weather.md has the format.") from error

    def parse_object(text_and_start: tuple[str, int], *rest: Any) -> tuple[Any, int]:
        fields, end = JSONObject(text_and_start, *rest)
        kind = Slot if "op" in fields else Policy if fields.keys() & Policy.model_fields.keys() else None
        return checked(kind, fields, text_and_start[1]) if kind else fields, end

    decoder: Any = json.JSONDecoder()
    decoder.parse_object = parse_object
    decoder.scan_once = py_make_scanner(decoder)
    try:
        return checked(Schedule, decoder.decode(text), 0)
    except json.JSONDecodeError as error:
        raise UserError(
            f"{path}, line {error.lineno} is cut off or malformed: {error.msg}. Check that it is whole and valid JSON."
        ) from error
