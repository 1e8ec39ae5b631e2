"""The errors that users meet."""

from collections.abc import Iterable
from difflib import get_close_matches


class BadInput(ValueError):
    """Something the user gave can't work. The message names the cause and the fix."""


class Unserved(BadInput):
    """An algorithm can't act in an env's action space."""


class NotFinite(ArithmeticError):
    """A NaN or an infinity turned up in a run."""


def last_line(error: str) -> str:
    """Of a traceback, the line that names the exception."""
    return error.strip().splitlines()[-1]


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or lists the names if none is near."""
    names = {option.lower(): option for option in known}
    if nearest := get_close_matches(name.lower(), names, n=1):
        return f"Did you mean {names[nearest[0]]!r}?"
    return f"Choose from: {', '.join(sorted(names.values())[:40])}{', ...' if len(names) > 40 else '.'}"
