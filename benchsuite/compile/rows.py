"""Tell from its graph whether a function treats each row of a batch by itself.

It does if its graphs for two numbers of rows differ in nothing but the length of one axis in each step, no step mixes
elements along that axis, and all steps agree on which row each byte of memory belongs to.
"""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from benchsuite.compile.graph import Array, Block, Graph, Step
from benchsuite.compile.lowering import lower
from benchsuite.compile.passes import drop_unused
from benchsuite.compile.recording import Operation, Untraceable, Window, leaves, outside, record

PROBE_ROWS = 53  # a prime that no other axis is likely to be a multiple of
# Operators without a rule that keep the first axis of their first argument apart.
BATCHED = frozenset({
    "adaptive_avg_pool2d", "adaptive_max_pool2d", "avg_pool2d", "convolution", "max_pool2d_with_indices",
    "reflection_pad2d", "replication_pad2d", "upsample_bilinear2d", "upsample_nearest2d",
})  # fmt: skip
ALONG = {"flip": "dims", "roll": "dims", "sort": "dim", "topk": "dim"}  # and those that keep all axes but these apart


class _Coupled(Exception):
    pass


def _require(condition: object) -> None:
    if not condition:
        raise _Coupled


def couples_rows(on_rows: Callable[[int], Callable[[], Tensor]], rows: int, length: int = 1) -> bool:
    """Whether a row's result may depend on other rows, on its place or on their number, or the function has an effect.

    `on_rows(n)` binds the function to n rows of `length` samples each. The real number of `rows` is among those that
    are tried, since code may branch on it.
    """
    counts = PROBE_ROWS, PROBE_ROWS + 6 if rows in (0, 1, PROBE_ROWS) else rows
    try:
        with outside():
            graphs = [lower(record(on_rows(count))) for count in counts]
            _Comparison(counts).check(graphs, length)
    except (_Coupled, Untraceable):
        return True
    return False


class _Comparison:
    def __init__(self, counts: tuple[int, int]) -> None:
        self.counts = counts
        self.partners: dict[Block, Block] = {}  # the second graph's block for each of the first, and back
        self.row_steps: dict[Block, int] = {}  # bytes from a row to the next

    def check(self, graphs: list[Graph], length: int) -> None:
        for graph in graphs:
            drop_unused(graph)
        first, second = graphs
        _require(len(first.steps) == len(second.steps))
        for steps in zip(first.steps, second.steps):
            self.check_step(*steps)
        _require(first.result and second.result)
        assert first.result and second.result
        _require(first.result.shape[:1] == (self.counts[0] * length,))
        _require(self.row_axis(first.result, second.result) == 0)
        self.check_array(first.result, second.result, 0)

    def row_axis(self, one: Array, other: Array) -> int | None:
        _require(one.ndim == other.ndim and one.dtype == other.dtype)
        axes = [axis for axis in range(one.ndim) if one.shape[axis] != other.shape[axis]]
        if not axes:
            return None
        samples = one.shape[axes[0]] // self.counts[0]
        _require(len(axes) == 1 and [one.shape[axes[0]], other.shape[axes[0]]] == [samples * n for n in self.counts])
        return axes[0]

    def check_step(self, one: Step, other: Step) -> None:
        _require((one.kernel, one.inner, len(one.arrays)) == (other.kernel, other.inner, len(other.arrays)))
        _require(not one.is_effect and not other.is_effect)
        _require(not any(array.block.is_live for array in one.outputs + other.outputs))
        axes = [self.row_axis(*pair) for pair in zip(one.arrays, other.arrays)]
        if one.kind == "call":
            _require(_settings(one.details) == _settings(other.details))
            _require(all(axis is None for axis in axes) or _keeps_rows_apart(one, axes))
        elif axes[0] is not None:
            _require(axes[0] < one.outputs[0].ndim - one.inner)
            _require(all(array.strides[axes[0]] for array in one.outputs))
        for first, second, axis in zip(one.arrays, other.arrays, axes):
            self.check_array(first, second, axis)

    def check_array(self, one: Array, other: Array, axis: int | None) -> None:
        if not one.size and not other.size:
            return
        first, second = one.block, other.block
        _require(first.is_live == second.is_live and (first.memory is None) == (second.memory is None))
        if first.memory is None:
            _require(self.partners.setdefault(first, second) is second)
            _require(self.partners.setdefault(second, first) is first)
        if axis is None or not one.strides[axis]:  # the same for all rows
            _require(first.size == second.size and (one.offset, one.layout[3]) == (other.offset, other.layout[3]))
            if first.memory is not None and second.memory is not None:
                is_same = first.memory.ctypes.data == second.memory.ctypes.data
                _require(is_same or (first.size == first.memory.size and np.array_equal(first.memory, second.memory)))
            return
        # A constant with a part for each row, or a slice of a lasting tensor, would tell a row its place.
        _require(first.is_live or first.memory is None)
        _require(first.size * self.counts[1] == second.size * self.counts[0])
        _require(self.place(one, axis, self.counts[0]) == self.place(other, axis, self.counts[1]))

    def place(self, array: Array, axis: int, rows: int) -> list[tuple[int, int]]:
        """Its offset and strides, each as a number of whole batches and of bytes within a row."""
        row_step = array.strides[axis] * (array.shape[axis] // rows)
        _require(row_step and self.row_steps.setdefault(array.block, row_step) == row_step)
        sizes = [size // rows if place == axis else size for place, size in enumerate(array.shape)]
        strides = [divmod(stride if size > 1 else 0, row_step * rows) for size, stride in zip(sizes, array.strides)]
        offset = divmod(array.offset, row_step * rows)
        reach = offset[1] + sum((size - 1) * within for size, (_, within) in zip(sizes, strides))
        _require(reach + array.dtype.itemsize <= row_step)
        return [offset, *strides, (0, row_step)]


def _settings(operation: Operation) -> list[object]:
    values = leaves(list(operation.arguments.values()))
    return [operation.operator, *(Window if isinstance(value, Window) else value for value in values)]


def _keeps_rows_apart(step: Step, axes: list[int | None]) -> bool:
    operation: Operation = step.details
    of_outputs, of_inputs = set(axes[: len(step.outputs)]), axes[len(step.outputs) :]
    axis, ndim = axes[0], step.outputs[0].ndim
    if axis is None or len(of_outputs) > 1:
        return False
    if torch.Tag.pointwise in operation.operator.tags or step.name in ("to_copy", "clone"):
        return all(own is None or array.ndim - own == ndim - axis for array, own in zip(step.inputs, of_inputs))
    if of_inputs != [axis] + [None] * (len(of_inputs) - 1) or step.inputs[0].ndim != ndim:
        return False
    if step.name in ALONG:
        along = [dim % ndim for dim in leaves(operation.arguments[ALONG[step.name]])]
        return bool(along) and axis not in along
    return step.name in BATCHED and axis == 0 and ndim > 2
