"""Each ATen operator as NumPy calls that write into a given array.

A kernel takes `out` and the operator's arguments in schema order, and yields ready-bound calls. For
an in-place operator `out` is also the first argument, so a kernel reads that before it writes.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchsuite.compile.recording import Untraceable

Array = NDArray[Any]
Calls = Iterator[Callable[[], Any]]
KERNELS: dict[str, Callable[..., Calls]] = {}


def kernel(*names: str) -> Callable[[Callable[..., Calls]], Callable[..., Calls]]:
    def register(function: Callable[..., Calls]) -> Callable[..., Calls]:
        KERNELS.update(dict.fromkeys(names, function))
        return function

    return register


def call(function: np.ufunc, out: Array, *operands: Any) -> Callable[[], Any]:
    """Bind a ufunc. Python numbers become arrays now, because converting one costs as much as the call."""
    dtype = np.result_type(out, *operands)
    arrays = [operand if isinstance(operand, np.ndarray) else np.array(operand, dtype) for operand in operands]
    # Operands of one shape take NumPy's short path, and `maximum` is vectorised only on that path.
    arrays = [
        array[(None,) * (out.ndim - array.ndim)] if array.ndim and array.size == out.size else array for array in arrays
    ]
    if function in (np.maximum, np.minimum):
        arrays = [
            array if isinstance(given, np.ndarray) else np.full_like(out, array, dtype)
            for given, array in zip(operands, arrays)
        ]
        return partial(function, *arrays, out=out)  # these take `out` only by keyword
    return partial(function, *arrays, out)


def elementwise(function: np.ufunc, out: Array, *operands: Any) -> Calls:
    if any(operand is not None for operand in operands[function.nin :]):
        raise Untraceable(f"it uses {function.__name__} with an option")
    yield call(function, out, *operands[: function.nin])


UFUNCS: dict[str, np.ufunc] = {
    "abs": np.abs, "bitwise_and": np.bitwise_and, "bitwise_not": np.invert, "bitwise_or": np.bitwise_or,
    "clamp_max": np.minimum, "clamp_min": np.maximum, "cos": np.cos, "div": np.divide, "eq": np.equal, "exp": np.exp,
    "expm1": np.expm1, "ge": np.greater_equal, "gt": np.greater, "le": np.less_equal, "log": np.log, "log1p": np.log1p,
    "logical_and": np.logical_and, "logical_not": np.logical_not, "logical_or": np.logical_or, "lt": np.less,
    "maximum": np.maximum, "minimum": np.minimum, "mul": np.multiply, "ne": np.not_equal, "neg": np.negative,
    "reciprocal": np.reciprocal, "sgn": np.sign, "sign": np.sign, "sin": np.sin, "sqrt": np.sqrt, "tanh": np.tanh,
}  # fmt: skip
KERNELS.update({name: partial(elementwise, function) for name, function in UFUNCS.items()})


def scaled_sum(function: np.ufunc, out: Array, first: Any, second: Any, alpha: float) -> Calls:
    if alpha != 1:
        scaled = np.empty_like(out)
        yield call(np.multiply, scaled, second, alpha)
        second = scaled
    yield call(function, out, first, second)


KERNELS["add"] = partial(scaled_sum, np.add)
KERNELS["sub"] = partial(scaled_sum, np.subtract)
KERNELS["rsub"] = lambda out, first, second, alpha: scaled_sum(np.subtract, out, second, first, alpha)


@kernel("clone", "to_copy")
def assign(out: Array, source: Any, *_: Any) -> Calls:
    yield partial(out.__setitem__, ..., source)


KERNELS["copy"] = KERNELS["fill"] = lambda out, _, source, *rest: assign(out, source)
KERNELS["zero"] = lambda out, _: assign(out, 0)


@kernel("pow")
def power(out: Array, base: Any, exponent: Any) -> Calls:
    if isinstance(exponent, np.ndarray) or exponent not in (1, 2):
        yield call(np.power, out, base, exponent)
    else:
        yield from assign(out, base) if exponent == 1 else [call(np.square, out, base)]


@kernel("clamp")
def clamp(out: Array, values: Array, low: Any, high: Any) -> Calls:
    for function, bound in ((np.maximum, low), (np.minimum, high)):
        if bound is not None:
            yield call(function, out, values, bound)
            values = out


@kernel("where")
def where(out: Array, condition: Array, chosen: Any, otherwise: Any) -> Calls:
    yield from assign(out, otherwise)
    yield partial(np.copyto, out, chosen, "unsafe", condition)


KERNELS["masked_fill"] = lambda out, values, mask, value: where(out, mask, value, values)


@kernel("mm", "mv", "dot")
def product(out: Array, first: Array, second: Array) -> Calls:
    if out.flags.c_contiguous and out.ndim:  # less overhead than `matmul`, and a BLAS path for outer products
        yield partial(first.dot, second, out)
    else:
        yield partial(np.matmul, first, second, out)


@kernel("addmm")
def linear(out: Array, bias: Array, first: Array, second: Array, beta: float, alpha: float) -> Calls:
    if (beta, alpha) != (1, 1) or np.may_share_memory(out, bias):
        raise Untraceable("it uses addmm in place or with factors")
    yield from product(out, first, second)
    yield call(np.add, out, out, bias)


def axes_of(values: Array, dims: Sequence[int] | int | None) -> tuple[int, ...]:
    chosen = [dims] if isinstance(dims, int) else dims
    return tuple(sorted(dim % values.ndim for dim in chosen)) if chosen and values.ndim else tuple(range(values.ndim))


@kernel("sum")
def total(out: Array, values: Array, dims: Any = None, *_: Any) -> Calls:
    axes = axes_of(values, dims if isinstance(dims, list | int) else None)
    out = out.squeeze(axes) if out.ndim == values.ndim else out
    if values.ndim == 3 and values.shape[2] == 1 and 2 not in axes:
        values, out = values[..., 0], out[..., 0]
    if values.ndim == 2 and len(axes) == 1 and values.dtype == out.dtype and values.dtype.kind == "f":
        # NumPy reduces short axes slowly; a product with ones is several times faster.
        ones = np.ones(values.shape[axes[0]], values.dtype)
        yield from product(out, ones, values) if axes == (0,) else product(out, values, ones)
    else:
        yield partial(np.add.reduce, values, axes, out.dtype, out)


@kernel("mean")
def mean(out: Array, values: Array, *options: Any) -> Calls:
    yield from total(out, values, *options)
    yield call(np.divide, out, out, values.size // out.size)


@kernel("argmax")
def argmax(out: Array, values: Array, dim: int | None, keepdim: bool) -> Calls:
    yield partial(values.argmax, dim, out, keepdims=keepdim)


@kernel("cat")
def concatenate(out: Array, parts: list[Array], dim: int) -> Calls:
    yield partial(np.concatenate, parts, dim, out)


KERNELS["stack"] = lambda out, parts, dim: concatenate(out, [np.expand_dims(part, dim) for part in parts], dim)


@kernel("slice_backward")
def unslice(out: Array, gradient: Array, _: Any, dim: int, start: int, end: int, step: int) -> Calls:
    yield from assign(out, 0)
    yield from assign(out.swapaxes(0, dim)[start:end:step], gradient.swapaxes(0, dim))


@kernel("select_backward")
def unselect(out: Array, gradient: Array, sizes: list[int], dim: int, index: int) -> Calls:
    index %= sizes[dim]
    return unslice(out, np.expand_dims(gradient, dim), sizes, dim, index, index + 1, 1)


def reduced(values: Array, dim: int) -> Array:
    return np.empty_like(values.take([0], dim), order="C")


@kernel("log_softmax")
def log_softmax(out: Array, values: Array, dim: int, _: bool) -> Calls:
    scratch, column = np.empty_like(out), reduced(out, dim)
    if 1 < values.shape[dim] <= 2 + column.size // 48:  # a reduction takes as long for 48 rows as one more call
        largest, *others = np.split(values, values.shape[dim], dim)
        for other in others:
            yield call(np.maximum, column, largest, other)
            largest = column
    else:
        yield partial(np.maximum.reduce, values, dim, None, column, True)
    yield call(np.subtract, out, values, column)
    yield call(np.exp, scratch, out)
    yield from total(column, scratch, dim)
    yield call(np.log, column, column)
    yield call(np.subtract, out, out, column)


@kernel("log_softmax_backward_data")
def log_softmax_backward(out: Array, gradient: Array, output: Array, dim: int, _: Any) -> Calls:
    column = reduced(out, dim)
    yield from total(column, gradient, dim)
    yield call(np.exp, out, output)
    yield call(np.multiply, out, out, column)
    yield call(np.subtract, out, gradient, out)


@kernel("tanh_backward")
def tanh_backward(out: Array, gradient: Array, output: Array) -> Calls:
    yield call(np.square, out, output)
    yield call(np.subtract, out, 1, out)
    yield call(np.multiply, out, out, gradient)


@kernel("sigmoid")
def sigmoid(out: Array, values: Array) -> Calls:
    yield call(np.maximum, out, values, -math.log(np.finfo(out.dtype).max) + 1)  # exp must not overflow
    yield call(np.negative, out, out)
    yield call(np.exp, out, out)
    yield call(np.add, out, out, 1)
    yield call(np.reciprocal, out, out)


@kernel("sigmoid_backward")
def sigmoid_backward(out: Array, gradient: Array, output: Array) -> Calls:
    yield call(np.subtract, out, 1, output)
    yield call(np.multiply, out, out, output)
    yield call(np.multiply, out, out, gradient)


@kernel("softplus")
def softplus(out: Array, values: Array, beta: float, threshold: float) -> Calls:
    if (beta, threshold) != (1, 20):
        raise Untraceable("it uses softplus with options")
    yield call(np.logaddexp, out, values, 0)


@kernel("softplus_backward")
def softplus_backward(out: Array, gradient: Array, values: Array, *_: float) -> Calls:
    yield from sigmoid(out, values)
    yield call(np.multiply, out, out, gradient)


KERNELS["relu"] = lambda out, values: clamp(out, values, 0, None)


@kernel("threshold_backward")
def relu_backward(out: Array, gradient: Array, values: Array, threshold: float) -> Calls:
    mask = np.empty_like(out, bool)
    yield call(np.greater, mask, values, threshold)
    yield call(np.multiply, out, gradient, mask)
