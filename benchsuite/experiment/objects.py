"""What kind of thing a fingerprint has met."""

import argparse
import copy
import dataclasses
import random
import sys
import types
import typing
from collections.abc import Iterator
from typing import Any

import numpy as np

from benchsuite.envs.installed import is_installed
from benchsuite.experiment.bytecode import Chain

REPORTERS = ("rich.", "tqdm.", "loguru.", "wandb.", "tensorboard.", "tensorboardX.", "torch.utils.tensorboard.")
OUTPUTS = (*(f"benchsuite.{part}" for part in ("model", "analysis", "worklist", "search")), "matplotlib", "argparse")


def importable(kind: type) -> bool:
    """A class that was made at run time can claim a module, such as `abc` or `types`, that does not hold it."""
    return kind.__module__ not in ("abc", "types") or hasattr(sys.modules[kind.__module__], kind.__name__)


def is_users(function: Any) -> bool:
    module = function.__globals__.get("__name__") if isinstance(function, types.FunctionType) else "builtins"
    return not is_installed(module) and not str(module).startswith("namedtuple_")  # whose methods are generated


def is_users_class(kind: type) -> bool:
    return isinstance(kind.__module__, str) and not is_installed(kind.__module__)  # Cython's classes may have none


def functions_in(*annotations: Any) -> Iterator[Any]:
    """The user's, in markers such as pydantic's `AfterValidator`, however deep in a type they lie."""
    for annotation in annotations:
        function = None if isinstance(annotation, type) else getattr(annotation, "func", None)
        if callable(function) and (is_users(function) or not isinstance(function, types.FunctionType)):
            yield function
        yield from functions_in(*typing.get_args(annotation))


def only_reports(value: Any) -> bool:
    """Whether it is a library's console, progress bar or log writer, whose state no result depends on."""
    return f"{type(value).__module__}.".startswith(REPORTERS)


def is_output(value: Any) -> bool:
    return str(type(value).__module__).startswith(OUTPUTS) and not isinstance(value, argparse.Namespace)


def sets_up_experiment(value: Any) -> bool:
    if not isinstance(value, types.FunctionType):
        return is_output(value)
    return {"Model", "compile"} <= set(value.__code__.co_names)


def reads_only_fields(value: Any, uses: set[Chain]) -> bool:
    kind = type(value)
    if kind not in (argparse.Namespace, types.SimpleNamespace) and not dataclasses.is_dataclass(kind):
        return False
    return hasattr(value, "__dict__") and all(chain and chain[0] in vars(value) for chain in uses)


def random_state(generator: np.random.RandomState | random.Random) -> Any:
    """None for a generator that each run seeds, or that nobody did."""
    if isinstance(generator, random.Random):
        is_global = generator is random.random.__self__  # type: ignore[attr-defined]
        if is_global or isinstance(generator, random.SystemRandom) or _is_unseeded(generator):
            return None
        return generator.getstate()
    if generator is np.random.random.__self__:  # type: ignore[attr-defined]
        return None
    seed = getattr(generator._bit_generator.seed_seq, "entropy", None)
    if isinstance(seed, int) and seed >= 2**64:
        return None
    return copy.deepcopy(generator).bytes(64)


def _is_unseeded(generator: random.Random) -> bool:
    """Until its first draw, a Mersenne Twister's seeding can be undone. That gives the seed's words, over and over.

    The system's seed has a word for each of the state's, so only there do they not repeat.
    """
    *words, position = random.Random.getstate(generator)[1]
    if position != len(words) or words[0] != 2**31:
        return False
    state = np.array(words, np.uint32)
    start = np.random.RandomState(19650218).get_state(legacy=False)["state"]["key"]

    def stirred(previous: Any, factor: int) -> Any:
        return (previous ^ (previous >> 30)) * np.uint32(factor)

    keyed = (state[3:] + np.arange(3, len(state), dtype=np.uint32)) ^ stirred(state[2:-1], 1566083941)
    seed_words = keyed[1:] - (start[4:] ^ stirred(keyed[:-1], 1664525))
    return len(set(seed_words)) > len(seed_words) - 3  # random words may be equal by chance


def chooses_its_state(kind: type) -> bool:
    """Whether a class of the user's may keep attributes from pickle."""
    return any(is_users(getattr(kind, name, None)) for name in ("__getstate__", "__reduce__", "__reduce_ex__"))


def is_pure_python(kind: type) -> bool:
    """Whether all of an instance's state is in its attributes."""
    heap_type, immutable = 1 << 9, 1 << 8  # bits of CPython's tp_flags
    return all(
        base.__flags__ & (heap_type | immutable) == heap_type and (base.__dictoffset__ or "__slots__" in vars(base))
        for base in kind.__mro__[:-1]
    )
