"""A function's instructions, spelled as Python 3.11 spells them. What reads them then knows of one Python only."""

import dis
import sys
import types
from collections.abc import Iterator
from typing import Any

RENAMED = {
    "LOAD_FAST_BORROW": "LOAD_FAST",
    "LOAD_FAST_CHECK": "LOAD_FAST",
    "LOAD_FROM_DICT_OR_DEREF": "LOAD_CLASSDEREF",
    "LOAD_FROM_DICT_OR_GLOBALS": "LOAD_NAME",
    "LOAD_SMALL_INT": "LOAD_CONST",
}
PAIRS = {
    "LOAD_FAST_BORROW_LOAD_FAST_BORROW": ("LOAD_FAST", "LOAD_FAST"),
    "LOAD_FAST_LOAD_FAST": ("LOAD_FAST", "LOAD_FAST"),
    "STORE_FAST_LOAD_FAST": ("STORE_FAST", "LOAD_FAST"),
    "STORE_FAST_STORE_FAST": ("STORE_FAST", "STORE_FAST"),
}
PAIRS_BY_LINE = sys.version_info >= (3, 13)  # only within a line, so offsets depend on the layout
CLASS_NOTES = ("__firstlineno__", "__static_attributes__")  # constants that the compiler adds to a class's body


def own_instructions(code: types.CodeType) -> list[dis.Instruction]:
    """Without those of the functions inside it."""
    found, places = _with_places(code)
    if not PAIRS_BY_LINE:
        return found
    return [item._replace(argval=places[item.argval]) if item.opcode in dis.hasjrel else item for item in found]


def handlers(code: types.CodeType) -> Any:
    """Which instructions catch the exceptions of which."""
    if not PAIRS_BY_LINE:
        return code.co_exceptiontable
    _, places = _with_places(code)
    entries = dis.Bytecode(code).exception_entries  # type: ignore[attr-defined]
    return [(places[start], places[end], places[target], *rest) for start, end, target, *rest in entries]


def _with_places(code: types.CodeType) -> tuple[list[dis.Instruction], dict[int, int]]:
    """The instructions, and for each offset in the code how many lie before it."""
    found: list[dis.Instruction] = []
    places = {}
    cells = {*code.co_cellvars, *code.co_freevars}
    for item in dis.get_instructions(code):
        places[item.offset] = len(found)
        if item.opname == "LOAD_FAST_AND_CLEAR":  # a comprehension's own variable, which may hide a cell
            cells.discard(item.argval)
        if item.opname == "STORE_NAME" and item.argval in CLASS_NOTES and found[-1].opname == "LOAD_CONST":
            found.pop()
            continue
        for name, operand in _plain(item):
            is_cell = name == "LOAD_FAST" and operand in cells
            found.append(item._replace(opname="LOAD_CLOSURE" if is_cell else name, argval=operand))
    return found, places | {len(code.co_code): len(found)}


def _plain(item: dis.Instruction) -> Iterator[tuple[str, Any]]:
    if item.opname in PAIRS:
        yield from zip(PAIRS[item.opname], item.argval)
    elif item.opname == "RETURN_CONST":
        yield "LOAD_CONST", item.argval
        yield "RETURN_VALUE", None
    elif item.opname == "LOAD_SUPER_ATTR":
        yield "CALL", 2
        yield "LOAD_ATTR", item.argval
    elif item.opname == "BINARY_OP" and item.argrepr == "[]":
        yield "BINARY_SUBSCR", None
    elif item.opname != "EXTENDED_ARG":
        yield RENAMED.get(item.opname, item.opname), item.argval
