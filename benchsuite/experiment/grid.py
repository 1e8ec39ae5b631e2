"""Parameter grids: crossed, tied and united axes."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice, product
from typing import Any

import numpy as np

from benchsuite.errors import BadInput

MOST_RUNS = 100_000
Axis = tuple[tuple[str, ...], Sequence[Any]]


class Grid:
    """A dict crosses its axes, a tuple of keys ties one, and a list of dicts is their union.

    An axis of `defaults` is added to each dict that does not have that key.
    """

    def __init__(self, grid: Any, **defaults: Sequence[Any]) -> None:
        parts = [{}] if grid is None else [grid] if isinstance(grid, Mapping) else grid
        if not isinstance(parts, list | tuple) or not parts or not all(isinstance(part, Mapping) for part in parts):
            raise BadInput(
                f"param_grid must be a dict such as {{'actor.lr': [1e-4, 3e-4]}}, or a list of such dicts, not "
                f"{grid!r}."
            )
        self.parts: list[list[Axis]] = []
        for part in parts:
            axes = list(_axes(part, ""))
            keys = [key for names, _ in axes for key in names]
            if repeated := {key for key in keys if keys.count(key) > 1}:
                raise BadInput(f"The grid has {min(repeated)!r} on two axes. Keep one.")
            self.parts.append([*(((key,), values) for key, values in defaults.items() if key not in keys), *axes])

    def size(self) -> int:
        return sum(math.prod(len(values) for _, values in axes) for axes in self.parts)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        for axes in self.parts:
            for choice in product(*(values for _, values in axes)):
                yield {
                    key: value
                    for (keys, _), chosen in zip(axes, choice)
                    for key, value in zip(keys, chosen if len(keys) > 1 else [chosen])
                }


def _axes(part: Mapping[Any, Any], prefix: str) -> Iterator[Axis]:
    for key, given in part.items():
        keys = key if isinstance(key, tuple) else (key,)
        if not keys or not all(isinstance(name, str) for name in keys):
            raise BadInput(f"A grid key must be a setting's name or a tuple of names, not {key!r}.")
        if isinstance(given, Mapping) and isinstance(key, str):
            yield from _axes(given, f"{prefix}{key}.")
            continue
        values = _values(given)
        if not values:
            raise BadInput(f"The grid axis {key!r} is empty. Give it at least one value, or remove it.")
        if isinstance(key, tuple):
            for value in values:
                if not isinstance(value, list | tuple) or len(value) != len(keys):
                    raise BadInput(f"The tied axis {key!r} needs tuples of {len(keys)} values, not {value!r}.")
            values = [value[0] for value in values] if len(keys) == 1 else values
        yield tuple(prefix + name for name in keys), values


def _values(given: Any) -> Sequence[Any]:
    if isinstance(given, str) or not isinstance(given, Iterable) or isinstance(given, type):
        return [given]
    if isinstance(given, list | tuple | range):
        return given[: MOST_RUNS * 1000]
    if isinstance(given, np.ndarray):
        return list(given.tolist())
    return sorted(given, key=repr) if isinstance(given, set | frozenset) else list(islice(given, MOST_RUNS + 1))
