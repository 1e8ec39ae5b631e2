"""What a function's instructions say about the names that it uses."""

import dis
import sys
import types
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from importlib import import_module
from importlib.util import resolve_name
from itertools import pairwise

from benchsuite.envs.installed import is_installed
from benchsuite.experiment.instructions import own_instructions

Chain = tuple[str, ...]
"""Attributes read one after the other. The value at the end is used in ways that can't be followed."""

VARIABLE_LOADS = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_DEREF", "LOAD_CLASSDEREF", "LOAD_FAST")
PARSERS = ("parse_args", "parse_known_args", "parse_intermixed_args")


def codes(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from codes(constant)


def instructions_of(code: types.CodeType) -> list[dis.Instruction]:
    """With those of the functions inside it."""
    return [item for part in codes(code) for item in own_instructions(part)]


def chains(instructions: list[dis.Instruction]) -> dict[str, set[Chain]]:
    """How each variable is used: `args.actor.lr` gives `{"args": {("actor", "lr")}}`, and `f(args)` an empty chain."""
    found: dict[str, set[Chain]] = defaultdict(set)
    for index, item in enumerate(instructions):
        if item.opname not in VARIABLE_LOADS:
            continue
        end = index + 1
        while instructions[end].opname in ("LOAD_ATTR", "LOAD_METHOD"):
            end += 1
        found[item.argval].add(tuple(attribute.argval for attribute in instructions[index + 1 : end]))
    return found


def after(uses: set[Chain] | None, name: str) -> set[Chain] | None:
    """The uses of one attribute. None stands for any use."""
    if uses is None or () in uses:
        return None
    return {chain[1:] for chain in uses if chain[0] == name}


def imports(
    instructions: list[dis.Instruction], package: str | None
) -> Iterator[tuple[types.ModuleType, dict[str, tuple[types.ModuleType, Chain]]]]:
    """The user's modules that a function imports in its body, each with where the variables that it binds come from."""
    for index, item in enumerate(instructions):
        if item.opname != "IMPORT_NAME":
            continue
        level, members = (earlier.argval for earlier in instructions[index - 2 : index])
        with suppress(ImportError):
            name = resolve_name("." * level + item.argval, package)
            if not is_installed(name):
                module = import_module(name)
                __import__(name, fromlist=members or ())  # `from package import module`
                source = module if members else sys.modules[name.partition(".")[0]]
                variables = _bound(instructions[index + 1 :], members)
                yield module, {variable: (source, chain) for variable, chain in variables.items()}


def reads_arguments(instructions: list[dis.Instruction]) -> bool:
    """Whether it reads the command line: by `sys.argv`, or by a parser that is not handed a list of its own."""
    for item, following in pairwise(instructions):
        if item.opname not in ("LOAD_ATTR", "LOAD_METHOD", "LOAD_GLOBAL", "IMPORT_FROM"):
            continue
        if item.argval == "argv" or (item.argval in PARSERS and following.opname != "BUILD_LIST"):
            return True
    return False


def installed_imports(instructions: list[dis.Instruction]) -> set[str]:
    names = {item.argval.partition(".")[0] for item in instructions if item.opname == "IMPORT_NAME"}
    return set(filter(is_installed, names))


def _bound(following: list[dis.Instruction], members: tuple[str, ...] | None) -> dict[str, Chain]:
    variables: dict[str, Chain] = {}
    chain: Chain = ()
    for item in following:
        if item.opname == "IMPORT_FROM":
            chain += (item.argval,)
        elif item.opname.startswith("STORE_"):
            variables[item.argval] = chain
            chain = ()
            if len(variables) == len(members or [None]):
                break
        elif item.opname not in ("SWAP", "POP_TOP"):
            break
    return variables
