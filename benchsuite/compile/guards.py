"""The Python values that a recorded call could have read. While they stay, the next call does the same."""

import builtins
import functools
import gc
import inspect
import math
import operator
import pathlib
import types
from collections import deque, namedtuple
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from benchsuite.compile.facts import Facts
from benchsuite.compile.internals import backward_hooks
from benchsuite.compile.recording import Untraceable, outside
from benchsuite.saving.holdings.kinds import is_transparent

LONGEST_CONTAINER = 1000  # items; comparing more before each call would cost what tracing saves

CONSTANTS = (
    type(None), bool, int, float, complex, str, bytes, range, slice, type(...), type(NotImplemented), pathlib.PurePath,
    np.generic, np.dtype, np.ufunc, type(np.mean), torch.dtype, torch.device, torch.memory_format, torch.layout,
    property, type(namedtuple("Pair", "first").first),  # type: ignore[attr-defined]
)  # fmt: skip
PURE_BUILTINS = frozenset(
    getattr(builtins, name)
    for name in (
        "abs", "all", "any", "bool", "callable", "dict", "divmod", "enumerate", "filter", "float", "frozenset", "int",
        "isinstance", "iter", "len", "list", "map", "max", "min", "next", "pow", "range", "reversed", "round", "set",
        "slice", "sorted", "str", "sum", "super", "tuple", "type", "zip",
    )
) | {functools.reduce}  # fmt: skip
PURE_OPERATORS = frozenset({operator.add, operator.sub, operator.mul, operator.truediv, operator.neg, operator.matmul})
MUTATORS = frozenset({
    "add", "append", "appendleft", "clear", "discard", "extend", "insert", "pop", "popitem", "popleft", "remove",
    "reverse", "rotate", "setdefault", "sort", "update", "__setitem__",
})  # fmt: skip


class Live:
    """Its attributes are tensors that a program reads afresh at each call."""


class Guards(Facts):
    def __init__(self) -> None:
        super().__init__()
        self._followed: dict[tuple[int, frozenset[str], bool], Any] = {}

    def follow(self, value: Any, path: str, names: frozenset[str], strict: bool) -> None:
        """Guard all that code can reach from `value`, if it knows only these attribute `names`.

        If `strict`, what can't be guarded raises Untraceable.
        """
        if isinstance(value, (*CONSTANTS, Live)) or (id(value), names, strict) in self._followed:
            return
        self._followed[id(value), names, strict] = value
        for part_path, part in self._parts(value, path, names, strict):
            self.follow(part, part_path, names, strict)

    def follow_items(self, iterator: Iterator[Any], path: str, names: frozenset[str]) -> None:
        """Guard what an iterator will give. A generator's items are followed as it yields them."""
        if isinstance(iterator, types.GeneratorType):
            return
        for source in gc.get_referents(iterator):
            if isinstance(source, Iterator):
                self.follow_items(source, path, names)
            elif isinstance(source, list | tuple | set | frozenset | dict | deque):
                for item_path, item in self._contents(source, path, names - MUTATORS, strict=True):
                    if isinstance(item, Iterator):  # one of those that `zip` holds
                        self.follow_items(item, item_path, names)
                    else:
                        self.follow(item, item_path, names, strict=True)
            elif not isinstance(source, type):
                self.follow(source, path, names, strict=True)

    def _parts(self, value: Any, path: str, names: frozenset[str], strict: bool) -> Iterator[tuple[str, Any]]:
        is_python = True
        if isinstance(value, Tensor):
            self._tensor(value)
        elif isinstance(value, list | tuple | set | frozenset | dict | deque):
            yield from self._contents(value, path, names, strict)
        elif isinstance(value, types.FunctionType):
            if strict and value.__defaults__:
                self._stays(value, "__defaults__")
            for cell in value.__closure__ or ():
                if cell != types.CellType():  # it is not empty
                    self.read(id(cell), functools.partial(getattr, cell, "cell_contents"))
        elif isinstance(value, types.MethodType | staticmethod | classmethod):
            yield path, value.__func__
        elif isinstance(value, functools.partial):
            yield from ((path, part) for part in (value.func, value.args, value.keywords))
        elif isinstance(value, type):
            is_python = is_transparent(value) or inspect.isfunction(value.__new__) or issubclass(value, tuple)
        elif not isinstance(value, types.ModuleType):
            is_python = is_transparent(type(value)) or inspect.isfunction(type(value).__new__)
        if is_python:
            yield from self._attributes(value, path, names, strict)
        elif strict and not _is_pure(value):
            raise Untraceable(f"it uses {path}, which may give something else at each call")

    def _attributes(self, value: Any, path: str, names: frozenset[str], strict: bool) -> Iterator[tuple[str, Any]]:
        is_class = isinstance(value, type)
        classes = value.__mro__ if is_class else type(value).__mro__
        own = None if is_class else getattr(value, "__dict__", None)
        namespaces = [vars(kind) for kind in classes if kind is not object and _is_users_to_change(kind)]
        if own is not None:
            namespaces.insert(0, own)
            if not isinstance(value, types.ModuleType | types.FunctionType | Tensor):
                self.size(own)  # a new attribute may hide the class's, or end an AttributeError
                if strict:
                    self._stays(value, "__dict__")
                    self._stays(value, "__class__")
        for namespace in namespaces:
            for name in names & namespace.keys():
                part = namespace[name]
                if isinstance(part, np.ndarray) and not strict:  # trusted code reads none; the name is a coincidence
                    continue
                if inspect.ismemberdescriptor(part):
                    part = self.read((id(value), name), functools.partial(getattr, value, name, None))
                    part = None if is_class else part
                elif namespace is own or not inspect.isfunction(part):
                    self.entry(namespace, name)
                if not inspect.isgetsetdescriptor(part):
                    yield f"{path}.{name}", part

    def _stays(self, value: Any, name: str) -> None:
        self.read((id(value), name), functools.partial(getattr, value, name))

    def _contents(self, container: Any, path: str, names: frozenset[str], strict: bool) -> Iterator[tuple[str, Any]]:
        if strict and any(hasattr(container, name) for name in names & MUTATORS):
            raise Untraceable(f"it may change {path}")
        if not isinstance(container, tuple | frozenset):
            if strict and len(container) > LONGEST_CONTAINER:
                raise Untraceable(f"it reads {path}, which is too long to watch")
            self.contents(container)
        items = [*container, *container.values()] if isinstance(container, dict) else list(container)
        yield from ((f"{path}[...]", item) for item in items)

    def _tensor(self, tensor: Tensor) -> None:
        with outside():
            if backward_hooks(tensor):
                raise Untraceable("a tensor has a gradient hook")
            if tensor.grad_fn is None:
                self.tensor(tensor)


def _is_users_to_change(kind: type) -> bool:
    return kind.__module__.partition(".")[0] not in ("builtins", "collections", "torch", "pydantic", "typing", "abc")


def _is_pure(value: Any) -> bool:
    """Of a class or function that is written in C. What torch's do is recorded."""
    if isinstance(value, type) and issubclass(value, BaseException | np.generic):
        return True
    if not isinstance(value, type | types.BuiltinFunctionType):
        return False
    package = (value.__module__ or "").partition(".")[0]
    is_torchs = package == "torch" and value is not torch.Generator
    return is_torchs or getattr(value, "__self__", None) is math or value in PURE_BUILTINS | PURE_OPERATORS
