"""How users' code travels to other processes: by cloudpickle, with what that would lose or refuse."""

import functools
import io
import sys
import typing
from collections.abc import Callable
from enum import Enum
from types import FunctionType
from typing import Any

import cloudpickle

from benchsuite.annotations import own_annotations

ALIASES: tuple[Any, ...] = ()  # what the `type` statement makes
if sys.version_info >= (3, 12):
    ALIASES = (typing.TypeAliasType,)
CACHED_FUNCTION = type(functools.cache(len))


class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: Any) -> Any:
        if sys.version_info >= (3, 14) and isinstance(value, typing.ForwardRef):  # it holds its whole scope
            return typing.ForwardRef, (value.__forward_arg__,)
        if not isinstance(value, (type, FunctionType, CACHED_FUNCTION, *ALIASES)) or not _goes_by_value(value):
            return super().reducer_override(value)
        if isinstance(value, ALIASES):
            return _alias, (type(value), value.__name__, value.__value__, value.__type_params__)
        if isinstance(value, CACHED_FUNCTION):
            return _cached, (value.__wrapped__, value.cache_parameters())
        if sys.version_info >= (3, 14) and (annotations := own_annotations(value)):
            value.__annotations__ = annotations  # cloudpickle leaves a class's behind, and fails where evaluating does
        recipe = super().reducer_override(value)
        if isinstance(value, type) and not issubclass(value, Enum) and recipe is not NotImplemented:
            return _whole_class(value, *recipe)
        return recipe


def dumps(value: Any) -> bytes:
    file = io.BytesIO()
    Pickler(file).dump(value)
    return file.getvalue()


def _goes_by_value(value: Any) -> bool:
    """Whether a worker can't import it. For Python's own types that have no name, cloudpickle knows a way."""
    module = str(value.__module__)
    if module == "__main__" or module in cloudpickle.list_registry_pickle_by_value():
        return True
    name = getattr(value, "__qualname__", None) or value.__name__
    found = sys.modules.get(module)
    for part in name.split("."):
        found = getattr(found, part, None)
    return found is not value and module != "builtins"


def _alias(kind: Any, name: str, value: Any, parameters: tuple[Any, ...]) -> Any:
    return kind(name, value, type_params=parameters)


def _cached(function: Callable[..., Any], parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


def _whole_class(kind: type, make: Any, arguments: tuple[Any, ...], state: Any, *rest: Any) -> tuple[Any, ...]:
    """With its slots, and the members that are also a base's, such as a dataclass's `__replace__`."""
    if vars(kind).get("__slots__"):
        _, _, _, namespace, *_ = arguments
        namespace["__slots__"] = vars(kind)["__slots__"]
    members, _ = state
    for name, member in vars(kind).items():
        is_repeated = any(name in vars(base) and vars(base)[name] is member for base in kind.__mro__[1:])
        if is_repeated and (isinstance(member, FunctionType) or not name.startswith("__")):
            members[name] = member
    return make, arguments, state, *rest
