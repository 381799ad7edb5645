"""The thesis's search logs, which hold a line for each time that one trial copied another."""

import ast
import json
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

from egodepth.augment.ops import OP_SETS
from egodepth.augment.policy import Policy
from egodepth.augment.schedule import Schedule, Segment
from egodepth.data.text import numbered_lines
from egodepth.errors import UserError

THESIS_EPOCHS = 35
# Logs name no ops, so the length of a policy has to tell which they are.
OPS_BY_LENGTH = {4 * len(OP_SETS[name]): OP_SETS[name] for name in ("10aug", "10augw", "15aug", "thesis")}
CIFAR_LENGTH = 60


class Copy(NamedTuple):
    line: int
    receiver: str
    donor: str
    epoch: int
    """The donor's."""
    before: Policy
    after: Policy
    total_epochs: int


def _literal(line: str) -> Any:
    """Both parsers build plain data and run nothing."""
    try:
        return json.loads(line)
    except ValueError:
        return ast.literal_eval(line.strip())


def _policy(entry: Any) -> Policy:
    if isinstance(entry, list) and len(entry) == CIFAR_LENGTH:
        raise UserError(
            "This is a log of PBA's 15 CIFAR ops (shears, shifts and so on), which are other ops than the thesis's. "
            "Give one of the thesis's logs or a schedule file."
        )
    vector = entry["hp_policy"] if isinstance(entry, dict) else entry
    if len(vector) not in OPS_BY_LENGTH:
        lengths = ", ".join(map(str, OPS_BY_LENGTH))
        raise UserError(f"A policy of {len(vector)} numbers is for other ops than the thesis's. Those have {lengths}.")
    return Policy.from_vector(vector, OPS_BY_LENGTH[len(vector)])


def _copy(number: int, line: str, path: Path) -> Copy:
    try:
        receiver, donor, _, epoch, before, after = _literal(line)
        total = after.get("num_epochs", THESIS_EPOCHS) if isinstance(after, dict) else THESIS_EPOCHS
        if type(epoch) is not int or type(total) is not int or total < 1:
            raise TypeError("epochs are whole numbers")
        return Copy(number, str(receiver), str(donor), epoch, _policy(before), _policy(after), total)
    except UserError as error:
        raise UserError(f"{path}, line {number}: {error}") from error
    except (ValueError, SyntaxError, TypeError, KeyError, RecursionError, MemoryError) as error:
        raise UserError(
            f"{path}, line {number} is cut off or malformed. Each line of a search log is "
            "[receiver, donor, epoch, donor's epoch, donor's policy, new policy]. Check that it is the whole file."
        ) from error


def read_search_log(path: Path) -> Schedule:
    """The policies that the last trial's ancestors trained under."""
    copies = [_copy(number, line, path) for number, line in numbered_lines(path) if line.strip()]
    breaks = [index for index, (one, next_one) in enumerate(pairwise(copies), 1) if one.receiver != next_one.donor]
    lineage = copies[max(breaks, default=0) :]
    total = lineage[-1].total_epochs
    starts = [0, *(copy.epoch for copy in lineage)]
    for earliest, copy in zip(starts, lineage, strict=False):
        if not earliest <= copy.epoch <= total:
            raise UserError(
                f"{path}, line {copy.line}: epoch {copy.epoch} is not from {earliest} to {total}. "
                "Keep the lines in the order that the search wrote them."
            )
    policies = [lineage[0].before, *(copy.after for copy in lineage)]
    spans = zip(pairwise([*starts, total]), policies, strict=True)
    return Schedule(segments=tuple(Segment(epochs=end - start, policy=p) for (start, end), p in spans if end > start))
