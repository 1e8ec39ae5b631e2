"""What JSON loses of the arguments of envs and wrappers. To an env, a tuple is no list: (3, 3) != [3, 3]."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from benchsuite.experiment.settings import RunSettings

Place = list[str | int]
"""The keys and indices that lead to a value in a config's settings."""

RESTORERS: dict[str, Callable[[Any], Any]] = {"tuple": tuple, type(Path()).__name__: Path, "float64": np.float64}


def lost_types(settings: RunSettings) -> list[tuple[Place, str]]:
    """Each place with the name of its type. Inner ones come first."""
    found = [*_lost(settings.env_kwargs, ["env_kwargs"]), *_lost(settings.eval_env_kwargs, ["eval_env_kwargs"])]
    for index, wrapper in enumerate(settings.wrappers):
        if wrapper.stock_name:
            found += _lost(wrapper.keywords, ["wrappers", index, wrapper.stock_name])
    return found


def _lost(value: Any, place: Place) -> Iterator[tuple[Place, str]]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _lost(item, [*place, str(key)])
            if type(key) is not str:
                yield place, "dict with a key that is not text"
    elif isinstance(value, list | tuple):
        for index, item in enumerate(value):
            yield from _lost(item, [*place, index])
    if type(value) not in (type(None), bool, int, float, str, list, dict):
        yield place, type(value).__name__


def restore_types(settings: Any, types: list[tuple[Place, str]]) -> None:
    """In place, as far as there are RESTORERS."""
    for (*way, last), name in types:
        if name in RESTORERS:
            holder = settings
            for step in way:
                holder = holder[step]
            holder[last] = RESTORERS[name](holder[last])
