"""The optional parts, and how to install one."""

import re
import shlex
from importlib import metadata


def extras() -> dict[str, list[str]]:
    """The requirements of each, as the installed benchsuite states them."""
    try:
        lines = metadata.requires("benchsuite") or []
    except metadata.PackageNotFoundError:  # a checkout on the path
        return {}
    found: dict[str, list[str]] = {}
    for line in lines:
        requirement, _, marker = line.partition(";")
        if extra := re.search(r"""extra == ["'](.+?)["']""", marker):
            found.setdefault(extra[1], []).append(requirement.strip())
    return found


def needs_extra(extra: str) -> str:
    """The end of a sentence, as in `f"Search needs {needs_extra('search')}"`. A wheel's user has no checkout."""
    advice = f'the {extra} extra: pip install ".[{extra}]" in the benchsuite checkout'
    requirements = extras().get(extra)
    return f"{advice}, or from anywhere:\n  pip install {shlex.join(requirements)}" if requirements else f"{advice}."
