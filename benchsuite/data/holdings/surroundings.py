"""State that code keeps outside its object: in its class, in globals, or in closures. It is watched, not saved."""

import inspect
from collections.abc import Iterable, Iterator
from contextlib import suppress
from types import CodeType, FunctionType, SimpleNamespace
from typing import Any

from benchsuite.data.holdings.holdings import Holdings


class Surroundings:
    def __init__(self, code: Iterable[type | FunctionType]) -> None:
        self._code = list(code)
        self._holdings = Holdings(SimpleNamespace())
        self._initial = self._checksums()

    def changed(self) -> list[str]:
        return [name for name, checksum in self._checksums().items() if self._initial.get(name) != checksum]

    def _checksums(self) -> dict[str, int]:
        seen: set[int] = set()
        self._holdings.owner = SimpleNamespace(**dict(item for part in self._code for item in _reached(part, seen)))
        return self._holdings.checksums()


def _reached(value: Any, seen: set[int]) -> Iterator[tuple[str, Any]]:
    """The named values that a class or function reaches, through the other functions of its module too."""
    if id(value) in seen:
        return
    seen.add(id(value))
    if isinstance(value, type):
        named = {f"{value.__name__}.{name}": item for name, item in vars(value).items() if not name.startswith("__")}
        named |= {name: item for name, item in vars(value).items() if inspect.isfunction(item)}
    else:
        named = {name: value.__globals__[name] for name in names_in(value.__code__) if name in value.__globals__}
        for name, cell in zip(value.__code__.co_freevars, value.__closure__ or ()):
            with suppress(ValueError):  # an empty cell
                named[name] = cell.cell_contents
    for name, item in named.items():
        if not inspect.isfunction(item) and not isinstance(item, type):
            yield name, item
        elif item.__module__ == value.__module__:
            yield from _reached(item, seen)


def names_in(code: CodeType) -> list[str]:
    """The globals and attributes that it mentions."""
    inner = (name for constant in code.co_consts if isinstance(constant, CodeType) for name in names_in(constant))
    return [*code.co_names, *inner]
