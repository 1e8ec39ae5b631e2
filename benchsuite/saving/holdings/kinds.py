"""Which objects can be saved, and as what."""

import datetime
import fractions
import functools
import inspect
import io
import logging
import pathlib
import random
import re
import struct
import sys
import types
import weakref
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium.envs.registration import EnvSpec

PLAIN = frozenset({type(None), bool, int, float, str, np.bool_, np.int32, np.int64, np.float32, np.float64})
CONTAINERS = (defaultdict, OrderedDict, dict, list, deque, set, frozenset, tuple)

# Values that never change: to plain data, and back.
VALUES: dict[type, tuple[Callable[[Any], Any], Callable[[Any], Any]]] = {
    bytes: (bytes.hex, bytes.fromhex),
    complex: (str, complex),
    np.str_: (str, np.str_),
    np.dtype: (str, np.dtype),
    range: (lambda value: [value.start, value.stop, value.step], lambda parts: range(*parts)),
    slice: (lambda value: [value.start, value.stop, value.step], lambda parts: slice(*parts)),
    pathlib.Path: (str, pathlib.Path),
    fractions.Fraction: (str, fractions.Fraction),
    datetime.datetime: (datetime.datetime.isoformat, datetime.datetime.fromisoformat),
    datetime.timedelta: (datetime.timedelta.total_seconds, lambda seconds: datetime.timedelta(seconds=seconds)),
}

# Code and handles hold nothing of a run, so the ones that a new start makes will do.
_STATELESS = (
    types.ModuleType, functools.partial, np.ufunc, re.Pattern, weakref.ref, io.IOBase, logging.Logger, EnvSpec,
)  # fmt: skip

GENERATORS: dict[type, tuple[Callable[[Any], Any], Callable[[Any, Any], Any]]] = {
    np.random.Generator: (
        lambda generator: generator.bit_generator.state,
        lambda generator, state: setattr(generator.bit_generator, "state", state),
    ),
    np.random.RandomState: (lambda generator: generator.get_state(legacy=False), np.random.RandomState.set_state),
    random.Random: (random.Random.getstate, random.Random.setstate),
}


class Unsavable(Exception):
    """Its text names the object."""


def is_torch(value: Any, *names: str) -> bool:
    """Whether it is an instance of one of torch's classes. A process that has not imported torch has none."""
    torch: Any = sys.modules.get("torch")
    return torch is not None and any(
        isinstance(value, functools.reduce(getattr, name.split("."), torch)) for name in names
    )


def is_pandas(value: Any) -> bool:
    pandas: Any = sys.modules.get("pandas")
    return pandas is not None and type(value) in (pandas.DataFrame, pandas.Series)


def bound_to(value: Any) -> list[Any]:
    """What a method, partial or closure works on, such as the generator of `generator.normal`."""
    if isinstance(value, functools.partial):
        return [part for part in (value.func, *value.args, *value.keywords.values()) if type(part) not in PLAIN]
    if inspect.isfunction(value):
        return list(value.__closure__ or ())
    owner = getattr(value, "__self__", None) if inspect.isroutine(value) else None
    return [] if owner is None else [owner]


def is_stateless(value: Any) -> bool:
    """Apart from what it is bound to."""
    if isinstance(value, np.ndarray):
        return not value.flags.writeable
    return isinstance(value, (type, *_STATELESS)) or inspect.isroutine(value) or is_torch(value, "dtype", "device")


def saves_itself(value: Any) -> bool:
    """Torch's modules and optimizers don't count, since their `state_dict` leaves out a subclass's attributes."""
    has_methods = all(callable(getattr(type(value), name, None)) for name in ("state_dict", "load_state_dict"))
    return has_methods and not is_torch(value, "nn.Module", "optim.Optimizer")


def is_transparent(kind: Any) -> bool:
    """Whether an instance is its attributes and nothing else."""
    if kind is types.SimpleNamespace:
        return True
    if kind.__new__ is not object.__new__ or kind.__itemsize__:
        return False
    pointers = len(slots_of(kind)) + (kind.__dictoffset__ > 0) + (kind.__weakrefoffset__ > 0)
    return bool(kind.__basicsize__ <= object.__basicsize__ + pointers * struct.calcsize("P"))  # the rest would be C's


@functools.cache
def slots_of(kind: type) -> list[str]:
    members = (item for base in kind.__mro__ if "__slots__" in vars(base) for item in vars(base).items())
    return [name for name, member in members if inspect.ismemberdescriptor(member)]


def attributes_of(value: Any) -> dict[str, Any]:
    """Those in slots too, but not the ones that its class lists in `not_saved`."""
    attributes = dict(getattr(value, "__dict__", {}))
    kind: type = type(value)
    attributes |= {name: getattr(value, name) for name in slots_of(kind) if hasattr(value, name)}
    left_out = not_saved(value)
    return {name: item for name, item in attributes.items() if name not in left_out}


def not_saved(value: Any) -> set[str]:
    names: set[str] = set()
    for kind in type(value).__mro__:
        listed = vars(kind).get("not_saved", ())
        names.update([listed] if isinstance(listed, str) else listed)
    return names


def set_attribute(owner: Any, name: str, value: Any) -> None:
    """Past any `__setattr__` of its own, which may be frozen or have effects."""
    if inspect.ismemberdescriptor(getattr(type(owner), name, None)):
        object.__setattr__(owner, name, value)
    else:
        vars(owner)[name] = value


def name_of(kind: type) -> str:
    return f"{getattr(kind, '__module__', '')}:{kind.__qualname__}"  # SWIG's classes have no module
