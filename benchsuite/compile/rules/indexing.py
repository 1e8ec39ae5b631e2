"""Joining arrays, and reading and writing them by index."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from benchsuite.compile.graph import Array, NoKernel, Operand, Shape, Step, apply, as_array, broadcast, promoted, where
from benchsuite.compile.rules.table import rule, rules


@dataclass
class Selection:
    """Some elements of an array. `choices` has an extra last axis, along which `index` picks one."""

    choices: Array
    index: Array

    def _spread(self, array: Array) -> Array:
        return array.unsqueeze(-1).expand(self.choices.shape)

    def read(self) -> Array:
        out = self.choices.graph.empty(self.index.shape, self.choices.dtype)
        inputs = [self.choices, self._spread(self.index)]
        out.graph.add(Step("move", "take", out.dtype, [self._spread(out)], inputs, inner=1))
        return out

    def write(self, source: Operand, adds: bool = False) -> None:
        target = self.choices
        source = as_array(target.graph, source, target.dtype).expand(self.index.shape)
        source = source.clone() if source.overlaps(target) else source
        inputs = [self._spread(source), self._spread(self.index), target]
        target.graph.add(Step("move", "put_adding" if adds else "put", target.dtype, [target], inputs, inner=1))


def _counts_up(index: Array, size: int) -> bool:
    """Whether it is a constant `arange(size)`, along one of its axes."""
    block = index.block
    if block.memory is None or block.is_live or index.dtype != torch.int64 or size not in index.shape:
        return False
    content = np.ndarray(index.shape, np.int64, block.memory, index.offset, index.strides)
    return np.array_equal(content.ravel(), np.arange(size))


def _select(
    values: Array, shape: Shape, axes: Sequence[int | None], indices: dict[int, Array], from_end: bool = False
) -> Selection:
    """Each axis of `shape` runs along an axis of `values`, or along none. `indices` give the others' places."""
    strides = [0 if axis is None else values.strides[axis] for axis in axes]
    looked_up = {}
    for axis, index in indices.items():
        size = values.shape[axis]
        if index.dtype not in (torch.int64, torch.int32):
            raise NoKernel
        if _counts_up(index, size):  # as a stride, it shows that `values[arange(rows), actions]` keeps rows apart
            strides[len(shape) - index.ndim + index.shape.index(size)] += values.strides[axis]
        else:
            looked_up[axis] = apply("checked_index", index, -size if from_end else 0, size, dtype=torch.int64)
    unit = math.gcd(*(values.strides[axis] for axis in looked_up))
    factors = {axis: values.strides[axis] // unit if unit else 0 for axis in looked_up}
    terms = [index if factors[axis] == 1 else index * factors[axis] for axis, index in looked_up.items()]
    flat = sum(terms[1:], terms[0]) if terms else values.graph.number(0, torch.int64)
    choices = 1 + sum((values.shape[axis] - 1) * factor for axis, factor in factors.items())
    return Selection(values.view([*shape, choices], [*strides, unit]), flat.expand(shape))


def _by_element(values: Array, dim: int, index: Array) -> Selection:
    if not values.ndim or index.ndim != values.ndim:
        raise NoKernel
    dim %= values.ndim
    return _select(values, index.shape, [None if axis == dim else axis for axis in range(values.ndim)], {dim: index})


def _by_indices(values: Array, indices: Sequence[Array | None], from_end: bool = True) -> Selection:
    """As in NumPy, the indices' axes replace those that they index, or come first if those are not neighbours."""
    given = {axis: index for axis, index in enumerate(indices) if index is not None}
    if any(index.dtype in (torch.bool, torch.uint8) for index in given.values()):
        raise NoKernel
    common = broadcast(*given.values())[0].shape
    others = [axis for axis in range(values.ndim) if axis not in given]
    place = min(given) if max(given) - min(given) < len(given) else 0
    before, after = others[:place], others[place:]
    shape = *(values.shape[axis] for axis in before), *common, *(values.shape[axis] for axis in after)
    padded = {axis: index.arranged(*range(index.ndim), *[None] * len(after)) for axis, index in given.items()}
    return _select(values, shape, [*before, *[None] * len(common), *after], padded, from_end)


def _by_slice(values: Array, dim: int, index: Array, from_end: bool = False) -> Selection:
    if not values.ndim:
        raise NoKernel
    return _by_indices(values, [*[None] * (dim % values.ndim), index.expand(index.shape or (1,))], from_end)


@rule()
def gather(values: Array, dim: int, index: Array, sparse_grad: bool = False) -> Array:
    return _by_element(values, dim, index).read()


@rule(in_place=True)
def scatter(values: Array, dim: int, index: Array, src: Array | None = None, value: float = 0) -> None:
    _by_element(values, dim, index).write(value if src is None else _corner(src, index))


@rule(in_place=True)
def scatter_add(values: Array, dim: int, index: Array, src: Array) -> None:
    _by_element(values, dim, index).write(_corner(src, index), adds=True)


def _corner(source: Array, index: Array) -> Array:
    return source.view(index.shape, source.strides) if source.ndim == index.ndim else source


@rule(in_place=True)
def index_put(values: Array, indices: list[Array | None], source: Array, accumulate: bool) -> None:
    mask = indices[0]
    if len(indices) == 1 and mask is not None and mask.dtype == torch.bool and not source.ndim and not accumulate:
        mask = mask.arranged(*range(mask.ndim), *[None] * (values.ndim - mask.ndim))
        values.assign(where(mask, source.to(values.dtype), values))
    else:
        _by_indices(values, indices).write(source, accumulate)


@rule(in_place=True)
def index_copy(values: Array, dim: int, index: Array, source: Array) -> None:
    _by_slice(values, dim, index).write(source)


@rule(in_place=True)
def index_fill(values: Array, dim: int, index: Array, value: Operand) -> None:
    _by_slice(values, dim, index, from_end=True).write(value)


@rule(in_place=True)
def index_add(values: Array, dim: int, index: Array, source: Array, alpha: float) -> None:
    _by_slice(values, dim, index).write(source if alpha == 1 else source * alpha, adds=True)


@rule()
def cat(tensors: list[Array], dim: int) -> Array:
    shape = list(tensors[0].shape)
    shape[dim] = sum(part.shape[dim] for part in tensors)
    out, start = tensors[0].graph.empty(shape, promoted(*tensors)), 0
    for part in tensors:
        out.narrow(dim, start, part.shape[dim]).assign(part)
        start += part.shape[dim]
    return out


@rule()
def slice_backward(grad_output: Array, input_sizes: list[int], dim: int, start: Any, end: Any, step: int) -> Array:
    out = grad_output.graph.empty(input_sizes, grad_output.dtype).assign(0)
    first = slice(start, end, step).indices(input_sizes[dim])[0]
    strides = list(out.strides)
    strides[dim] *= step
    out.view(grad_output.shape, strides, first * out.strides[dim]).assign(grad_output)
    return out


@rule()
def select_backward(grad_output: Array, input_sizes: list[int], dim: int, index: int) -> Array:
    return slice_backward(grad_output.unsqueeze(dim), input_sizes, dim, index, None, 1)


@rule()
def constant_pad_nd(values: Array, pad: list[int], value: float) -> Array:
    if min(pad, default=0) < 0:
        raise NoKernel
    margins = dict(zip(reversed(range(values.ndim)), zip(pad[::2], pad[1::2])))
    shape = [size + sum(margins.get(axis, ())) for axis, size in enumerate(values.shape)]
    out = inside = values.graph.empty(shape, values.dtype).assign(value)
    for axis, (before, _) in margins.items():
        inside = inside.narrow(axis, before, values.shape[axis])
    inside.assign(values)
    return out


@rule()
def repeat(values: Array, repeats: list[int]) -> Array:
    values = values.expand((1,) * (len(repeats) - values.ndim) + values.shape)
    out = values.graph.empty([size * times for size, times in zip(values.shape, repeats)], values.dtype)
    strides = [stride * size for stride, size in zip(out.strides, values.shape)]
    out.view([*repeats, *values.shape], [*strides, *out.strides]).assign(values)
    return out


rules(
    index=lambda values, indices: _by_indices(values, indices).read(),
    index_select=lambda values, dim, index: _by_slice(values, dim, index).read(),
    embedding=lambda weight, indices, **backward: _by_indices(weight, [indices], from_end=False).read(),
    stack=lambda tensors, dim: cat([part.unsqueeze(dim) for part in tensors], dim),
)
