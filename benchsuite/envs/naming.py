"""What to call a user's class or function in folders, files and tables."""

from functools import partial
from typing import Any


def callable_name(value: Any) -> str:
    if isinstance(value, partial):
        arguments = [*value.args, *value.keywords.values()]
        return "-".join(
            [callable_name(value.func), *(str(item) for item in arguments if isinstance(item, int | float | str))]
        )
    return str(getattr(value, "__name__", type(value).__name__)).strip("<>")
