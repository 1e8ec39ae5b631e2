"""A digest of the user's own code, and of all that it reaches outside installed packages.

It reads bytecode, so comments, docstrings and line numbers don't count, and a function from a notebook
gives the same digest in a worker. Installed code counts by name.
"""

import dis
import hashlib
import random
import re
import sys
import types
from collections.abc import Iterator
from contextlib import suppress
from enum import Enum
from functools import cached_property
from importlib import import_module
from importlib.util import resolve_name
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec
from pydantic import BaseModel

from benchsuite.envs.installed import is_installed
from benchsuite.envs.source import loaded_spec

PLAIN = (type(None), bool, int, float, complex, str, bytes, range, slice, type(...))
SPACE_CACHES = ("_np_random", "low_repr", "high_repr")  # filled when a space is first sampled or printed
GENERATED = re.compile(r"__\w+__|_abc_\w+|_is_protocol|_(member|value2member|unhashable|hashable)\w+_")


def digest(value: Any) -> str:
    return hashlib.sha256(value if isinstance(value, bytes) else repr(value).encode()).hexdigest()[:16]


class Fingerprint:
    """`value` is the digest. `parts` has one for each global that was reached, to tell the user what changed."""

    def __init__(self, subject: Any) -> None:
        self.parts: dict[str, str] = {}
        self._open: list[int] = []
        self._done: dict[int, tuple[Any, str]] = {}
        self.value = digest(self._walk(subject))

    def _walk(self, value: Any) -> Any:
        if type(value) in PLAIN:
            if isinstance(value, str) and re.search(r"-v\d+$", value) and value in gymnasium.registry:
                return value, self._walk(gymnasium.registry[value])  # the code may pass it to gymnasium.make
            return value
        if id(value) in self._open:
            return "cycle"
        if id(value) not in self._done:
            self._open.append(id(value))
            self._done[id(value)] = value, digest(self._describe(value))  # kept alive, so that its id stays its own
            self._open.pop()
        return self._done[id(value)][1]

    def _describe(self, value: Any) -> Any:
        walk = self._walk
        if type(value) in (list, tuple):
            return type(value).__name__, [walk(item) for item in value]
        if type(value) is dict:
            return [(walk(key), walk(item)) for key, item in value.items()]
        if isinstance(value, set | frozenset):
            return sorted(repr(walk(item)) for item in value)
        if isinstance(value, np.ndarray | np.generic) and value.dtype != object:
            return str(value.dtype), value.shape, digest(value.tobytes())
        if isinstance(value, EnvSpec):
            wrappers = [(wrapper.entry_point, wrapper.kwargs) for wrapper in value.additional_wrappers]
            return walk([loaded_spec(value).entry_point, value.kwargs, value.max_episode_steps, wrappers])
        if isinstance(value, types.CodeType):
            # LOAD_CONST is resolved, which leaves docstrings out.
            return [
                (item.opname, walk(item.argval))
                for item in dis.get_instructions(value)
                if item.opname != "EXTENDED_ARG"
            ], value.co_varnames
        if isinstance(value, types.ModuleType):
            return (
                value.__name__
                if is_installed(value.__name__)
                else self._names(vars(value), vars(value), value.__name__)
            )
        if isinstance(value, type):
            return self._class(value)
        if isinstance(value, types.FunctionType):
            return self._function(value)
        if isinstance(value, types.MethodType):
            return walk(value.__func__), walk(value.__self__)
        if isinstance(value, property | cached_property):
            return [walk(getattr(value, part, None)) for part in ("fget", "fset", "func")]
        if callable(value) and "__wrapped__" in dir(value):  # staticmethod, classmethod, functools.cache
            return type(value).__name__, walk(value.__wrapped__)
        return walk(type(value)), self._instance(value)

    def _instance(self, value: Any) -> Any:
        if isinstance(value, Enum):
            return value.name, self._walk(value.value)
        if isinstance(
            value, np.random.Generator
        ):  # its state moves on; its seed, if the user gave one, is what they edit
            seed = getattr(value.bit_generator.seed_seq, "entropy", None)
            return seed if isinstance(seed, int) and seed < 2**64 else None
        if isinstance(value, np.random.RandomState | random.Random):
            return None
        if isinstance(value, gymnasium.Space):
            return self._walk({name: item for name, item in vars(value).items() if name not in SPACE_CACHES})
        if isinstance(value, BaseModel):
            return self._walk(dict(value))
        if (torch := sys.modules.get("torch")) and isinstance(value, torch.Tensor):
            return self._walk(value.detach().cpu().numpy())
        try:  # what pickle would save is what makes the object what it is
            recipe = value.__reduce_ex__(4)
        except Exception:  # an open file, a lock
            return None
        return (
            recipe
            if isinstance(recipe, str)
            else [self._walk(list(part) if isinstance(part, Iterator) else part) for part in recipe[1:5]]
        )

    def _class(self, kind: type) -> Any:
        if is_installed(kind.__module__) and _importable(kind):
            return kind.__module__.partition(".")[0], kind.__qualname__
        members = {
            name: member
            for name, member in vars(kind).items()
            if not GENERATED.fullmatch(name) or isinstance(member, types.FunctionType)
        }
        if issubclass(kind, BaseModel):
            members |= {
                name: kind.model_fields[name].get_default(call_default_factory=True)
                for name in vars(kind).get("__annotations__", ())
                if name in kind.model_fields
            }
        return (
            kind.__name__,
            [self._walk(base) for base in kind.__bases__],
            self._names(members, members, kind.__name__, hidden=True),
        )

    def _function(self, function: types.FunctionType) -> Any:
        cells = []
        for cell in function.__closure__ or ():
            with suppress(ValueError):  # a cell that is still empty
                cells.append(cell.cell_contents)
        names = list(dict.fromkeys(name for code in _codes(function.__code__) for name in code.co_names))
        if is_installed(function.__globals__.get("__name__")):  # a decorator's wrapper may still hold the user's code
            return function.__qualname__, [
                self._walk(cell) for cell in cells
            ] if "<locals>" in function.__code__.co_qualname else None
        instructions = [item for code in _codes(function.__code__) for item in dis.get_instructions(code)]
        loaded = [item.argval for item in instructions if item.opname in ("LOAD_GLOBAL", "LOAD_NAME")]
        return (
            self._walk(function.__code__),
            self._walk([function.__defaults__, function.__kwdefaults__, vars(function)]),
            [self._reach(cell, names) for cell in cells],
            self._names(function.__globals__, loaded, "", names),
            [self._reach(module, names) for module in _imported(instructions, function.__globals__.get("__package__"))],
        )

    def _names(
        self, namespace: Any, chosen: Any, owner: str, attributes: list[str] | None = None, hidden: bool = False
    ) -> Any:
        reached = {}
        for name in sorted(set(chosen) & set(namespace)):
            if hidden or not name.startswith("__"):
                reached[name] = self.parts[f"{owner}.{name}".lstrip(".")] = digest(
                    self._reach(namespace[name], attributes)
                )
        return reached

    def _reach(self, value: Any, attributes: list[str] | None) -> Any:
        """Of a module of the user's, only the attributes that the code names."""
        if (
            attributes is None
            or not isinstance(value, types.ModuleType)
            or is_installed(value.__name__)
            or id(value) in self._open
        ):
            return self._walk(value)
        self._open.append(id(value))
        reached = self._names(vars(value), attributes, value.__name__, attributes)
        self._open.pop()
        return reached


def _importable(kind: type) -> bool:
    """A class that was made at run time can claim a module, such as `abc` or `types`, that does not hold it."""
    return kind.__module__ not in ("abc", "types") or hasattr(sys.modules[kind.__module__], kind.__name__)


def _codes(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _codes(constant)


def _imported(instructions: list[dis.Instruction], package: str | None) -> Iterator[types.ModuleType]:
    """The user's modules that a function imports in its body."""
    real = [item for item in instructions if item.opname != "EXTENDED_ARG"]
    for level, members, item in zip(real, real[1:], real[2:]):
        if item.opname == "IMPORT_NAME":
            with suppress(ImportError):
                if not is_installed(name := resolve_name("." * level.argval + item.argval, package)):
                    module = import_module(name)
                    __import__(name, fromlist=members.argval or ())  # `from package import module`
                    yield module
