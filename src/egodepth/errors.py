"""The one exception that stands for a user's mistake."""

from collections.abc import Iterable
from difflib import get_close_matches


class UserError(Exception):
    """Bad input. The message names the cause and the cure; the command prints it and exits with status 2."""


def unknown(kind: str, name: str, known: Iterable[str]) -> UserError:
    """The error for a name that is not among `known`, with the nearest one as its cure."""
    names = {option.lower(): option for option in known}
    nearest = get_close_matches(name.lower(), names, n=1)
    cure = f"Did you mean {names[nearest[0]]!r}?" if nearest else f"Choose from: {', '.join(names.values())}."
    return UserError(f"Unknown {kind} {name!r}. {cure}")
