"""What to call a user's class or function in folders, files and tables."""

from contextlib import suppress
from functools import partial
from typing import Any

from benchsuite.annotations import signature
from benchsuite.envs.installed import portable, project_root
from benchsuite.runs.secrets import redacted


def callable_name(value: Any, literal: bool = False) -> str:
    """Unless it is `literal`, the name holds no secret, and stays the same when the project is moved."""
    if not isinstance(value, partial):
        return str(getattr(value, "__name__", type(value).__name__)).strip("<>")
    parts = [callable_name(value.func, literal)]
    for name, item in named_arguments(value):
        if isinstance(item, int | float | str):
            parts.append(str(item) if literal else portable(str(redacted(item, name)), project_root()))
    return "-".join(parts)


def named_arguments(call: "partial[Any]") -> list[tuple[str, Any]]:
    """Positional arguments get their parameter's name, if it has one."""
    names = []
    if call.args:
        with suppress(TypeError, ValueError):  # functions in C may have no signature
            names = list(signature(call.func).parameters)
    names += [""] * len(call.args)
    return [*zip(names, call.args), *call.keywords.items()]
