"""State that a user's code keeps outside its objects: in classes, globals or closures. It is watched, not saved."""

import inspect
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from types import CodeType, SimpleNamespace
from typing import Any

from benchsuite.annotations import ANNOTATORS
from benchsuite.saving.holdings.holdings import Holdings


class Surroundings:
    def __init__(self, objects: Iterable[Any], is_users: Callable[[str], bool]) -> None:
        """It watches what the code of `objects` reaches, through the modules for whose names `is_users` holds."""
        self._is_users = cache(is_users)
        self._code = list({id(code): code for item in objects for code in self._code_of(item)}.values())
        self._holdings = Holdings(self._reached())
        self._initial = self._holdings.checksums()

    def changed(self) -> list[str]:
        vars(self._holdings.owner).update(vars(self._reached()))
        return self._holdings.changed_since(self._initial)

    def _code_of(self, value: Any) -> list[Any]:
        value = getattr(value, "__func__", value) if inspect.isroutine(value) else value
        kind = value if isinstance(value, type) else type(value)
        code = [value] if inspect.isfunction(value) else kind.__mro__
        return [item for item in code if self._is_users(getattr(item, "__module__", None) or "builtins")]

    def _reached(self) -> SimpleNamespace:
        found: dict[str, Any] = {}
        waiting, seen = list(self._code), set(map(id, self._code))
        while waiting:
            for name, value in self._named_by(waiting.pop()).items():
                is_code = isinstance(value, type | staticmethod | classmethod) or inspect.isfunction(value)
                if not is_code and not inspect.ismodule(value):
                    while found.setdefault(name, value) is not value:
                        name += "'"
                waiting += [code for code in self._code_of(value) if id(code) not in seen]
                seen.update(map(id, waiting))
        return SimpleNamespace(**found)

    def _named_by(self, code: Any) -> dict[str, Any]:
        if isinstance(code, type):
            members = {name: item.fget if isinstance(item, property) else item for name, item in vars(code).items()}
            return {
                f"{code.__name__}.{name}": item
                for name, item in members.items()
                if (inspect.isfunction(item) and name not in ANNOTATORS) or not name.startswith("__")
            }
        names = _names_in(code.__code__)
        named = {name: code.__globals__[name] for name in names if name in code.__globals__}
        for name, cell in zip(code.__code__.co_freevars, code.__closure__ or ()):
            with suppress(ValueError):  # an empty cell
                named[name] = cell.cell_contents
        for module in [item for item in named.values() if inspect.ismodule(item) and self._is_users(item.__name__)]:
            named |= {f"{module.__name__}.{name}": vars(module)[name] for name in names if name in vars(module)}
        return named


def _names_in(code: CodeType) -> list[str]:
    """The globals and attributes that it mentions."""
    inner = (name for constant in code.co_consts if isinstance(constant, CodeType) for name in _names_in(constant))
    return [*code.co_names, *inner]
