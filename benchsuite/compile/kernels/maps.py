"""Kernels that apply a formula to each element of a line."""

import inspect
import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from benchsuite.compile.kernels import maths
from benchsuite.compile.kernels.language import (
    FLOAT,
    FLOATS,
    KINDS,
    NUMBERS,
    Value,
    Variable,
    Words,
    at_least,
    at_most,
    from_c_library,
    intrinsic,
    leave,
    loop,
    multiply_add,
    scratch,
    select,
    size_of,
    strips,
    when,
)
from benchsuite.machine_code.processor import VECTOR

BAD_INDEX, ZERO_DIVISION = 1, 2  # statuses


@dataclass(frozen=True)
class Map:
    formula: Callable[..., Value | tuple[Value, ...]]
    outputs: tuple[str, ...]  # dtypes
    inputs: tuple[str, ...]
    uniform: int = 0  # so many of the last inputs are the same for all elements
    is_vectorised: bool = True

    def write(self, words: Words) -> None:
        """Its words are the operands' addresses, their steps, and the length."""
        kinds = [KINDS[dtype] for dtype in (*self.outputs, *self.inputs)]
        addresses = [words.address() for _ in kinds]
        steps = [words.number() for _ in kinds]
        count, done = words.number(), Variable(0)
        outputs, inputs = range(len(self.outputs)), range(len(self.outputs), len(kinds) - self.uniform)
        uniform = [addresses[place].load(kinds[place]) for place in range(inputs.stop, len(kinds))]

        def apply(index: Value, lanes: int) -> None:
            values = [(addresses[place] + index * steps[place]).load(kinds[place], lanes) for place in inputs]
            results = self.formula(*values, *(value.spread(lanes) for value in uniform))
            for place, result in enumerate(results if isinstance(results, tuple) else [results]):
                (addresses[place] + index * steps[place]).store(result.to(kinds[place]))

        if self.is_vectorised:
            lanes = VECTOR // 4
            # Several vectors at once hide each other's latency.
            widths = (4 * lanes, lanes) if FLOAT in kinds and not self.uniform else (lanes,)
            suits = count >= lanes
            for place in (*outputs, *inputs):
                is_dense = steps[place].equals(size_of(kinds[place]))
                suits &= is_dense | steps[place].equals(0) if place in inputs else is_dense
            originals = addresses.copy()
            with when(suits):
                for place in inputs:  # one that is broadcast is read from a vector of copies
                    copies = scratch(widths[0] * size_of(kinds[place]))
                    with when(steps[place].equals(0)):
                        copies.store(addresses[place].load(kinds[place]).spread(widths[0]))
                    addresses[place] = addresses[place].unless(steps[place].equals(0), copies)
                for index, width in strips(count, widths, done):
                    apply(index, width)
            addresses = originals
        for index in loop(count, done.value):
            apply(index, 1)


def maximum(first: Value, second: Value) -> Value:
    return select(second.is_nan(), second, at_least(first, second))


def minimum(first: Value, second: Value) -> Value:
    return select(second.is_nan(), second, at_most(first, second))


def lerp(start: Value, end: Value, weight: Value) -> Value:
    """From the nearer end, so that both ends are exact."""
    is_near_start = abs(weight) < 0.5
    return multiply_add(select(is_near_start, weight, weight - 1), end - start, select(is_near_start, start, end))


def quotient(dividend: Value, divisor: Value) -> Value:
    with when(divisor.equals(0)):
        leave(ZERO_DIVISION)
    negates = divisor.equals(-1)  # the processor would trap on the lowest integer
    return select(negates, -dividend, dividend / select(negates, 1, divisor))


def checked_index(index: Value, lowest: Value, size: Value) -> Value:
    with when((index < lowest) | (index >= size)):
        leave(BAD_INDEX)
    return select(index < 0, index + size, index)


def shift_left(value: Value, bits: Value) -> Value:
    return select((bits < 0) | (bits > 63), 0, value << (bits & 63))


def shift_right(value: Value, bits: Value) -> Value:
    return value >> select((bits < 0) | (bits > 63), 63, bits)


def adam(weight: Value, gradient: Value, mean: Value, square: Value, *uniform: Value) -> tuple[Value, ...]:
    gradient_factor, mean_rate, square_decay, square_rate, root_factor, epsilon, step_size, weight_factor = uniform
    gradient = gradient * gradient_factor
    mean = multiply_add(gradient - mean, mean_rate, mean)
    square = multiply_add(square_rate * gradient, gradient, square * square_decay)
    # Without a gradient, moments would decay until they stick among the subnormal numbers, which are slow.
    if mean.kind == FLOAT:
        mean = select(abs(mean) < 1e-30, 0, mean)
        square = select(square < 2.0**-126, 0, square)
    denominator = multiply_add(intrinsic("sqrt", square), root_factor, epsilon)
    return weight * weight_factor - step_size * mean / denominator, mean, square


def adam_factors(steps: Value, rate: Value, mean_decay: Value, square_decay: Value) -> tuple[Value, Value]:
    """The step size and the root's factor, which undo the moments' bias towards zero."""
    step_size = rate / (1 - from_c_library("pow", mean_decay, steps))
    return step_size, 1 / intrinsic("sqrt", 1 - from_c_library("pow", square_decay, steps))


MAPS: dict[tuple[str, str], Map] = {}
"""By name, and by the dtype in which they compute."""


def _add(dtypes: tuple[str, ...], result: str | None = None, **formulas: Callable[..., Value]) -> None:
    for name, formula in formulas.items():
        for dtype in dtypes:
            MAPS[name, dtype] = Map(formula, (result or dtype,), (dtype,) * len(inspect.signature(formula).parameters))


def _of_one(function: Callable[..., Value], name: str) -> Callable[[Value], Value]:
    return lambda value: function(name, value)


_add(NUMBERS, add=operator.add, sub=operator.sub, mul=operator.mul, neg=operator.neg, abs=operator.abs)
_add((*NUMBERS, "bool"), maximum=maximum, minimum=minimum)
_add((*NUMBERS, "bool", "uint8"), "bool", eq=Value.equals, ne=Value.differs, lt=operator.lt, le=operator.le)
_add(("int64", "bool"), bitwise_and=operator.and_, bitwise_or=operator.or_, bitwise_xor=operator.xor)
_add(("bool",), add=operator.or_, mul=operator.and_)
_add(("int64",), shift_left=shift_left, shift_right=shift_right)
_add(FLOATS, div=operator.truediv, multiply_add=multiply_add, lerp=lerp)
_add(FLOATS, None, **{name: _of_one(intrinsic, name) for name in ("sqrt", "floor", "ceil", "trunc", "roundeven")})
_add(
    FLOATS,
    relu=lambda value: at_least(value, 0),
    threshold_backward=lambda gradient, value, threshold: select(value <= threshold, 0, gradient),
    tanh_backward=lambda gradient, output: gradient * multiply_add(-output, output, 1),
    sigmoid_backward=lambda gradient, output: gradient * (1 - output) * output,
)
_add(("float32",), exp=maths.exp, expm1=maths.expm1, tanh=maths.tanh, log=maths.log, log1p=maths.log1p)
_add(("float32",), sigmoid=lambda value: 1 / (1 + maths.exp(-value)))

FROM_C_LIBRARY = {
    **dict.fromkeys(("exp", "expm1", "tanh", "log", "log1p", "sin", "cos", "tan", "atan", "atanh", "erf"), 1),
    **dict.fromkeys(("pow", "fmod", "atan2"), 2),
}  # and their numbers of arguments
for _dtype in FLOATS:
    MAPS["adam", _dtype] = Map(adam, (_dtype,) * 3, (_dtype,) * 12, uniform=8)
    MAPS["adam_factors", _dtype] = Map(adam_factors, (_dtype,) * 2, ("float64",) * 4, is_vectorised=False)
    for _name, _count in FROM_C_LIBRARY.items():
        _slow = Map(partial(from_c_library, _name), (_dtype,), (_dtype,) * _count, is_vectorised=False)
        MAPS.setdefault((_name, _dtype), _slow)

MAPS["quotient", "int64"] = Map(quotient, ("int64",), ("int64",) * 2, is_vectorised=False)
MAPS["checked_index", "int64"] = Map(checked_index, ("int64",), ("int64",) * 3, uniform=2, is_vectorised=False)
for _dtype in KINDS:
    MAPS["where", _dtype] = Map(
        lambda condition, first, second: select(condition.differs(0), first, second),
        (_dtype,),
        ("bool", _dtype, _dtype),
    )
    for _target in KINDS:
        _cast = (lambda value: value.differs(0)) if _target == "bool" else (lambda value: value)
        MAPS[f"to_{_target}", _dtype] = Map(_cast, (_target,), (_dtype,))
