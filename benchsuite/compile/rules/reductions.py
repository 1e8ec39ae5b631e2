"""Reductions, running sums, sorting and searching."""

import math
from collections.abc import Sequence
from functools import partial

import torch

from benchsuite.compile.graph import Array, NoKernel, along_lines, apply, promoted, where
from benchsuite.compile.kernels.lines import LONGEST_SORT
from benchsuite.compile.rules.indexing import gather
from benchsuite.compile.rules.table import rule, rules

Dims = int | Sequence[int] | None


def _widened(values: Array, dtype: torch.dtype | None) -> Array:
    return values.to(dtype or (values.dtype if values.dtype.is_floating_point else torch.int64))


def _total(name: str, values: Array, dtype: torch.dtype | None, dim: Dims = None, keepdim: bool = False) -> Array:
    return _widened(values, dtype).reduce(name, dim, keepdim)


def _truth(name: str, values: Array, dim: Dims = None, keepdim: bool = False) -> Array:
    if dim == []:  # which here means no axis, not all
        raise NoKernel
    return values.to(torch.bool).reduce(name, dim, keepdim)


def _place(name: str, values: Array, dim: int | None, keepdim: bool) -> Array:
    lines = values.reshape([values.size]) if dim is None or not values.ndim else values.moved(dim, -1)
    out = values.graph.empty(lines.shape[:-1], torch.int64)
    along_lines(name, out.unsqueeze(-1), lines)
    if not keepdim or not values.ndim:
        return out
    return out.expand((1,) * values.ndim) if dim is None else out.unsqueeze(dim)


def _extreme(name: str, values: Array, dim: int | None = None, keepdim: bool = False) -> Array | tuple[Array, Array]:
    extreme = values.reduce(f"a{name}", dim, keepdim)
    return extreme if dim is None else (extreme, _place(f"arg{name}", values, dim, keepdim))


def _running(name: str, values: Array, dim: int, dtype: torch.dtype | None) -> Array:
    values = _widened(values, dtype)
    if not values.ndim:
        return values
    out = values.graph.empty(values.shape, values.dtype)
    along_lines(name, out.moved(dim, -1), values.moved(dim, -1))
    return out


@rule()
def var_mean(values: Array, dim: Dims, correction: float | None, keepdim: bool) -> tuple[Array, Array]:
    mean = values.mean(dim, keepdim=True)
    freedom = max(values.count(dim) - (1 if correction is None else correction), 0)
    variance = (values - mean).reduce("sum_of_squares", dim, keepdim) / freedom
    kept = (axis for axis in range(values.ndim) if keepdim or axis not in values.axes(dim))
    return variance, mean.arranged(*kept)


@rule()
def std_mean(values: Array, dim: Dims, correction: float | None, keepdim: bool) -> tuple[Array, Array]:
    variance, mean = var_mean(values, dim, correction, keepdim)
    return apply("sqrt", variance), mean


@rule()
def linalg_vector_norm(values: Array, ord: float, dim: Dims, keepdim: bool, dtype: torch.dtype | None) -> Array:
    values = _widened(values, dtype)
    if ord == 2 and values.count(dim) > 1:
        return apply("sqrt", values.reduce("sum_of_squares", dim, keepdim))
    names = {1: "sum", 2: "sum", math.inf: "amax", -math.inf: "amin"}
    if ord not in names:
        raise NoKernel
    return abs(values).reduce(names[ord], dim, keepdim)


@rule()
def logsumexp(values: Array, dim: Dims, keepdim: bool) -> Array:
    if not values.dtype.is_floating_point:
        raise NoKernel
    highest = values.reduce("amax", dim, keepdim=True)
    highest = where(abs(highest).equals(math.inf), 0, highest)
    result = apply("log", apply("exp", values - highest).sum(dim, keepdim=True)) + highest
    return result.arranged(*(axis for axis in range(values.ndim) if keepdim or axis not in values.axes(dim)))


@rule()
def sort(values: Array, dim: int, descending: bool, stable: bool | None = None) -> tuple[Array, Array]:
    if not values.ndim or values.shape[dim] > LONGEST_SORT:
        raise NoKernel
    order = values.graph.empty(values.shape, torch.int64)
    along_lines("argsort_descending" if descending else "argsort", order.moved(dim, -1), values.moved(dim, -1))
    return gather(values, dim, order), order


@rule()
def topk(values: Array, k: int, dim: int, largest: bool, sorted: bool) -> tuple[Array, Array]:
    order = sort(values, dim, largest)[1].narrow(dim, 0, k)
    return gather(values, dim, order), order


@rule()
def searchsorted(
    sorted_sequence: Array, values: Array, out_int32: bool, right: bool, side: str | None, sorter: Array | None
) -> Array:
    if sorter is not None or not isinstance(values, Array):
        raise NoKernel
    dtype, out = promoted(sorted_sequence, values), values.graph.empty(values.shape, torch.int64)
    ordered = sorted_sequence.to(dtype)
    ordered = ordered.unsqueeze(-2) if ordered.ndim > 1 else ordered
    name = "search_right" if right or side == "right" else "search_left"
    along_lines(name, out.unsqueeze(-1), ordered, values.to(dtype).unsqueeze(-1))
    return out.to(torch.int32) if out_int32 else out


@rule()
def bucketize(values: Array, boundaries: Array, out_int32: bool, right: bool) -> Array:
    return searchsorted(boundaries, values, out_int32, right, None, None)


rules(
    sum=partial(_total, "sum"),
    prod=partial(_total, "prod"),
    mean=lambda values, dtype, dim=None, keepdim=False: _widened(values, dtype).mean(dim, keepdim),
    amax=lambda values, dim, keepdim: values.reduce("amax", dim, keepdim),
    amin=lambda values, dim, keepdim: values.reduce("amin", dim, keepdim),
    any=partial(_truth, "amax"),
    all=partial(_truth, "amin"),
    argmax=partial(_place, "argmax"),
    argmin=partial(_place, "argmin"),
    max=partial(_extreme, "max"),
    min=partial(_extreme, "min"),
    cumsum=partial(_running, "cumsum"),
    cumprod=partial(_running, "cumprod"),
    var=lambda values, dim, correction, keepdim: var_mean(values, dim, correction, keepdim)[0],
    std=lambda values, dim, correction, keepdim: std_mean(values, dim, correction, keepdim)[0],
)
