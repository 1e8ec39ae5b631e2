"""Kernels that work along lines: reductions, running sums, sorting, searching and indexing.

All take the same words: their operands' addresses, each one's step from line to line, the number of lines, each one's
step along a line, and the length of a line.
"""

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from benchsuite.compile.kernels.language import (
    DOUBLE,
    INT,
    KINDS,
    LONG,
    NUMBERS,
    Address,
    Kind,
    Value,
    Variable,
    Words,
    across_lanes,
    at_most,
    constant,
    either,
    loop,
    scratch,
    select,
    size_of,
    strips,
    when,
    while_,
)
from benchsuite.compile.kernels.maps import maximum, minimum
from benchsuite.machine_code.processor import VECTOR

RUN = 256  # a sum of more terms is a sum of sums, which loses fewer digits
LONGEST_SORT = 512  # the time grows with the square of it


@dataclass
class Lines:
    start: Address
    between: Value
    along: Value

    def at(self, line: Value, place: Value | int = 0) -> Address:
        return self.start + line * self.between + self.along * place


def _read(words: Words, operands: int) -> tuple[list[Lines], Value, Value]:
    starts = [words.address() for _ in range(operands)]
    between, count = [words.number() for _ in starts], words.number()
    along, length = [words.number() for _ in starts], words.number()
    return [Lines(*parts) for parts in zip(starts, between, along)], count, length


def reduce(name: str, kind: Kind, words: Words) -> None:
    (out, source), count, length = _read(words, 2)
    size, lanes = size_of(kind), min(VECTOR // size_of(kind), 16)
    combine = {"amax": maximum, "amin": minimum, "prod": operator.mul}.get(name, operator.add)
    highest = math.inf if kind.intrinsic_name[0] == "f" else 255 if size == 1 else 2**63 - 1
    lowest = 0 if size == 1 else -highest - 1
    neutral = {"amax": lowest, "amin": highest, "prod": 1}.get(name, 0)

    def fold_run(first: Address, step: Value | int, start: Value | int, stop: Value, width: int) -> Value:
        total = Variable(constant(neutral, kind, width))
        for index in loop(stop, start):
            term = (first + index * step).load(kind, width)
            total.value = combine(total.value, term * term if name == "sum_of_squares" else term)
        return total.value

    def fold(first: Address, step: Value | int, terms: Value, width: int) -> Value:
        total = Variable(constant(neutral, kind, width))
        for start in loop(terms, step=RUN):
            total.value = combine(total.value, fold_run(first, step, start, at_most(start + RUN, terms), width))
        return total.value

    for is_dense_line in either(source.along.equals(size) & (length >= lanes)):
        if is_dense_line:
            for line in loop(count):
                total, done = constant(neutral, kind), constant(0)
                for width in (4 * lanes, lanes, 1):
                    terms = (length - done) / width
                    total = combine(
                        total, across_lanes(combine, fold(source.at(line, done), width * size, terms, width))
                    )
                    done += terms * width
                out.at(line).store(total)
        else:
            finished = Variable(0)
            with when(source.between.equals(size) & out.between.equals(size)):
                for line, width in strips(count, (8 * lanes, 2 * lanes, lanes), finished):
                    out.at(line).store(fold(source.at(line), source.along, length, width))
            with when(length <= RUN):
                for line, _ in strips(count, (1,), finished):
                    out.at(line).store(fold_run(source.at(line), source.along, 0, length, 1))
            for line in loop(count, finished.value):
                out.at(line).store(fold(source.at(line), source.along, length, 1))


def place_of_best(is_better: Callable[[Value, Value], Value], kind: Kind, words: Words) -> None:
    """The first of equals. NaN beats all."""
    (out, source), count, length = _read(words, 2)
    for line in loop(count):
        best, place = Variable(source.at(line).load(kind)), Variable(0)
        for index in loop(length, 1):
            value = source.at(line, index).load(kind)
            wins = (is_better(value, best.value) | value.is_nan()) & ~best.value.is_nan()
            best.value = select(wins, value, best.value)
            place.value = select(wins, index, place.value)
        out.at(line).store(place.value)


def running(combine: Callable[[Value, Value], Value], neutral: int, kind: Kind, words: Words) -> None:
    (out, source), count, length = _read(words, 2)
    wide = LONG if kind == LONG else DOUBLE  # as in torch
    for line in loop(count):
        total = Variable(constant(neutral, wide))
        for index in loop(length):
            total.value = combine(total.value, source.at(line, index).load(kind).to(wide))
            out.at(line, index).store(total.value.to(kind))


def argsort(descending: bool, kind: Kind, words: Words) -> None:
    """Stable, with NaN as the highest. An element's rank is the number of those before it, which takes no branch."""
    (out, source), count, length = _read(words, 2)
    size = size_of(kind)
    whole, lanes, highest = INT if size == 4 else LONG, VECTOR // size, 2 ** (8 * size - 1) - 1
    keys, ranks = scratch(LONGEST_SORT * size + VECTOR), scratch(VECTOR)
    for line in loop(count):
        for index in loop(length):
            key = value = source.at(line, index).load(kind)
            if value.is_float:  # integers in the same order; adding zero makes both zeros the same
                bits = (value + 0).bits_as(whole)
                key = select(value.is_nan(), highest, select(bits < 0, bits ^ highest, bits))
            (keys + index * size).store(~key if descending else key)
        (keys + length * size).store(constant(0, whole, lanes))
        for start in loop(length, step=lanes):
            own, rank = (keys + start * size).load(whole, lanes), Variable(constant(0, whole, lanes))
            places = constant(range(lanes), whole) + start.to(whole)
            stop = at_most(start + lanes, length)
            for index in loop(start):
                rank.value += (own >= (keys + index * size).load(whole)).to(whole)
            for index in loop(stop, start):
                other = (keys + index * size).load(whole)
                rank.value += ((own > other) | (own.equals(other) & (places > index.to(whole)))).to(whole)
            for index in loop(length, stop):
                rank.value += (own > (keys + index * size).load(whole)).to(whole)
            ranks.store(rank.value)
            for index in loop(stop, start):
                out.at(line, (ranks + (index - start) * size).load(whole).to(LONG)).store(index)


def search(right: bool, kind: Kind, words: Words) -> None:
    (out, ordered, wanted), count, length = _read(words, 3)
    for line in loop(count):
        value, low, high = wanted.at(line).load(kind), Variable(0), Variable(length)
        for _ in while_(lambda: low.value < high.value):  # noqa: B023
            middle = (low.value + high.value) >> 1
            entry = ordered.at(line, middle).load(kind)
            is_beyond = entry > value if right else entry >= value
            low.value = select(is_beyond, low.value, middle + 1)
            high.value = select(is_beyond, middle, high.value)
        out.at(line).store(low.value)


def move(name: str, kind: Kind, words: Words) -> None:
    """Copy each line from, or to, the place that its index gives. One more word is the step of that index."""
    (out, source, indices), count, length = _read(words, 3)
    step, size = words.number(), size_of(kind)

    def copy(line: Value, shift: Value, place: Value | int, lanes: int) -> None:
        target, origin = out.at(line, place), source.at(line, place)
        if name == "take":
            target.store((origin + shift).load(kind, lanes))
        elif name == "put":
            (target + shift).store(origin.load(kind, lanes))
        else:
            (target + shift).store((target + shift).load(kind, lanes) + origin.load(kind, lanes))

    for is_single in either(length.equals(1)):
        for line in loop(count):
            shift = indices.at(line).load(LONG) * step
            if is_single:
                copy(line, shift, 0, 1)
                continue
            done = Variable(0)
            with when(out.along.equals(size) & source.along.equals(size)):
                for place, width in strips(length, (64 // size, 16 // size), done):
                    copy(line, shift, place, width)
            for place in loop(length, done.value):
                copy(line, shift, place, 1)


LINES: dict[tuple[str, str], Callable[[Words], None]] = {}
for _dtype, _kind in KINDS.items():
    _kernels = {"take": partial(move, "take"), "put": partial(move, "put")}
    if _dtype in (*NUMBERS, "bool"):
        _kernels |= {name: partial(reduce, name) for name in ("amax", "amin")}
        _kernels |= {"argmax": partial(place_of_best, operator.gt), "argmin": partial(place_of_best, operator.lt)}
    if _dtype in NUMBERS:
        _kernels |= {name: partial(reduce, name) for name in ("sum", "sum_of_squares", "prod")}
        _kernels |= {"cumsum": partial(running, operator.add, 0), "cumprod": partial(running, operator.mul, 1)}
        _kernels |= {"argsort": partial(argsort, False), "argsort_descending": partial(argsort, True)}
        _kernels |= {"search_left": partial(search, False), "search_right": partial(search, True)}
        _kernels["put_adding"] = partial(move, "put_adding")
    LINES |= {(name, _dtype): partial(kernel, _kind) for name, kernel in _kernels.items()}
