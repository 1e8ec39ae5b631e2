"""Choose how each product runs: which kernel, which operand on the left, and whether its result needs a detour."""

import math
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
import torch
from numpy.typing import NDArray

from benchsuite.compile.graph import Array, Block, Graph, Loop, Step, merged
from benchsuite.compile.kernels.products import ADDS, DEPTH, GATES, HEIGHTS, PANEL, RECTIFIES
from benchsuite.compile.kernels.sparse import SIDE
from benchsuite.compile.rules.products import Finish
from benchsuite.machine_code.processor import HAS_AVX2, HAS_AVX512, VECTOR

SECOND_CACHE = 2**18  # bytes of the left operand that are used again for each panel of the right
MANY_ROWS = 160  # so many make up for packing a panel
FEWEST_SPARSE_ROWS = 32  # and so many for packing a square
MOST_TO_TRANSPOSE = 2**19  # numbers; beyond the caches, squares come too slowly
OUT, LEFT, RIGHT, BIAS = range(4)  # places in a loop's steps
RELU = ("relu", "threshold_backward")


@dataclass
class Axes:
    """A product's loops, by their part in it."""

    batch: list[Loop]
    rows: list[Loop]
    column: Loop
    inner: list[Loop]

    @classmethod
    def of(cls, step: Step) -> "Axes":
        arrays = step.arrays
        out, left, right = arrays[:3]
        outer = sorted(range(out.ndim - step.inner), key=lambda axis: -out.strides[axis])
        rows = [axis for axis in outer if not right.strides[axis]]
        columns = [axis for axis in outer if axis not in rows and not left.strides[axis]]
        batch = [axis for axis in outer if axis not in rows and axis not in columns]
        *others, column = merged(arrays, columns) or [(1, [0] * len(arrays))]
        if step.details.adds and column[1][OUT] != step.dtype.itemsize:  # it can take no detour
            others, column = [*others, column], (1, [0] * len(arrays))
        inner = merged(arrays, range(len(outer), out.ndim))
        repeats = merged(arrays, batch)
        row_loops = merged(arrays, sorted(rows, key=lambda axis: -left.strides[axis]))  # a tile's rows lie close
        if others and len(row_loops) > 1:  # a few rows at a time, which are still in the cache for the other columns
            count, steps = row_loops[0]
            rest = math.prod(size for size, _ in row_loops[1:])
            group = next((size for size in range(1, count) if count % size == 0 and size * rest >= MANY_ROWS), count)
            row_loops[0] = group, steps
            repeats.append((count // group, [step * group for step in steps]))
        return cls(repeats + others, row_loops, column, inner)

    @property
    def sizes(self) -> tuple[int, int, int]:
        return math.prod(size for size, _ in self.rows), math.prod(size for size, _ in self.inner), self.column[0]

    @property
    def repeats(self) -> int:
        return math.prod(count for count, _ in self.batch)

    def is_along_inner(self, operand: int, size: int) -> bool:
        return len(self.inner) == 1 and self.inner[0][1][operand] == size

    def writes_vectors(self, size: int) -> bool:
        return self.column[0] == 1 or self.column[1][OUT] == size

    def has_plain_bias(self, size: int) -> bool:
        return not any(steps[BIAS] for _, steps in self.rows) and self.column[1][BIAS] == size


def _swapped(step: Step) -> Step:
    left, right, *others = step.inputs
    return replace(step, inputs=[right, left, *others])


def _cycles(step: Step) -> float:
    """A rough guess."""
    axes, size = Axes.of(step), step.dtype.itemsize
    rows, inner, columns = axes.sizes
    if step.name == "dots":
        suits = axes.is_along_inner(LEFT, size) and axes.is_along_inner(RIGHT, size) and len(axes.rows) <= 1
        if not suits or step.details != Finish():
            return math.inf
        vectors, singles = math.ceil(inner * size / 32), columns % (32 // size)
        loading = 0.7 if inner * size <= 2**11 else 1.2  # beyond that, the first cache is too small
        return axes.repeats * (20 + rows * (columns * (loading * vectors + 3) + singles * (vectors + 4)))
    vectors = math.ceil(columns * size / VECTOR)
    is_full = columns * size >= PANEL
    packing = 1 if is_full and axes.column[1][RIGHT] == size else 3 if is_full and inner >= 8 else 10
    detour = 0 if axes.writes_vectors(size) else 1.5 * rows * columns
    multiplying = vectors * (inner * max(rows, 4) * (0.5 if is_full else 0.8) + rows * (2 if is_full else 20))
    return axes.repeats * (60 + multiplying + vectors * inner * packing + detour)


def _can_skip_zeros(step: Step) -> bool:
    """With wider vectors a row's sums are too few to keep the processor busy, and with narrower ones loads limit it."""
    if not HAS_AVX2 or HAS_AVX512 or step.dtype != torch.float32:
        return False
    axes = Axes.of(step)
    rows, inner, columns = axes.sizes
    if rows < FEWEST_SPARSE_ROWS or inner % SIDE or columns % SIDE or not axes.writes_vectors(4):
        return False
    if axes.column[1][RIGHT] != 4 and inner * columns > MOST_TO_TRANSPOSE:
        return False
    run, along = axes.inner[-1]
    lies_along_rows = len(axes.rows) == 1 and axes.rows[0][1][LEFT] == 4
    return run % SIDE == 0 and (along[LEFT] == 4 or lies_along_rows)


def choose_kernels(graph: Graph) -> None:
    steps, graph.steps = graph.steps, []
    rectified: set[Block] = set()  # results of a relu or its derivative. A mistake here costs only time
    for step in steps:
        if step.kind != "product":
            if step.name in RELU or (step.is_copy and step.inputs[0].block in rectified):
                rectified.add(step.outputs[0].block)
            graph.steps.append(step)
            continue
        orders = [step] if step.details.adds else [step, _swapped(step)]
        ways = [replace(way, name=name) for way in orders for name in ("tiled", "dots")]
        sparse = [way for way in orders if way.inputs[0].block in rectified and _can_skip_zeros(way)]
        best = replace(sparse[0], name="sparse") if sparse else min(ways, key=_cycles)
        if best.name == "dots":
            graph.steps.append(best)
        else:
            _add_tiled(graph, best)


def _add_tiled(graph: Graph, step: Step) -> None:
    """That kernel and the sparse one write whole vectors along the columns, and so they read the bias."""
    [out], (left, right, bias, *_), size = step.outputs, step.inputs, step.dtype.itemsize
    outer = range(out.ndim - step.inner)
    target = result = out.arranged(*outer)
    if not step.details.adds and not Axes.of(step).writes_vectors(size):
        is_column = [not left.strides[axis] and right.strides[axis] > 0 and out.shape[axis] > 1 for axis in outer]
        order = sorted(outer, key=lambda axis: is_column[axis])
        result = graph.empty([out.shape[axis] for axis in order], out.dtype).arranged(*map(order.index, outer))
        step.outputs = [result.view(out.shape, result.strides + (0,) * step.inner)]
    zero = graph.number(0, step.dtype)
    if bias.block is not zero.block and not Axes.of(step).has_plain_bias(size):
        result.assign(bias.arranged(*outer))
        step.inputs = [left, right, zero.expand(out.shape), *step.outputs]
        step.details = Finish(adds=True)
    graph.steps.append(step)
    target.assign(result)


def fuse_relu(graph: Graph) -> None:
    """Let a product apply the relu, or its derivative, that alone reads its result."""
    uses: dict[Block, list[int]] = defaultdict(list)
    for index, step in enumerate(graph.steps):
        for block in {array.block for array in step.arrays}:
            uses[block].append(index)
    fused = set()
    for index, step in enumerate(graph.steps):
        if step.name not in RELU or step.kind != "map":
            continue
        [out], (source, *others) = step.outputs, step.inputs
        first = uses[source.block][0]
        product = graph.steps[first]
        if product.name not in ("tiled", "sparse") or product.details != Finish():
            continue
        if uses[source.block] != [first, index]:
            continue
        is_private = source.block.memory is None and not (graph.result and graph.result.block is source.block)
        is_new = out.block.memory is None and uses[out.block][0] == index
        is_alike = all(array.layout[2:] == source.layout[2:] for array in (out, *others[:1]))
        if not (is_private and is_new and is_alike and source.is_whole() and product.outputs[0].is_whole()):
            continue
        if others:
            gate, threshold = others
            between = (array for earlier in graph.steps[first:index] for array in earlier.outputs)
            is_ready = gate.block.memory is None and not any(array.block is gate.block for array in between)
            if not is_ready or threshold.block is not graph.number(0, step.dtype).block:
                continue
            product.inputs.append(replace(product.outputs[0], block=gate.block, offset=gate.offset))
        product.outputs = [replace(product.outputs[0], block=out.block, offset=out.offset)]
        product.details = Finish(rectifies=not others, gates=bool(others))
        fused.add(step)
    graph.steps = [step for step in graph.steps if step not in fused]


def _offsets(loops: list[Loop], operand: int) -> NDArray[np.int64]:
    return _table(*((count, steps[operand]) for count, steps in loops))


@lru_cache(64)  # products of one shape share their tables, which then stay in the processor's cache
def _table(*loops: tuple[int, int]) -> NDArray[np.int64]:
    offsets = np.zeros(1, np.int64)
    for count, step in loops:
        offsets = np.add.outer(offsets, np.arange(count) * step).ravel()
    return offsets


Words = list[int | NDArray[np.int64]]


def product_words(step: Step) -> tuple[list[Array], list[Loop], Words]:
    """The kernel's operands, the loops around it, and its other words."""
    axes, size = Axes.of(step), step.dtype.itemsize
    rows, inner, columns = axes.sizes
    across = axes.column[1]
    if step.name == "dots":
        down = axes.rows[0][1] if axes.rows else [0] * 4
        words: Words = [down[OUT], down[LEFT], down[BIAS], rows, across[OUT], across[RIGHT], across[BIAS], columns]
        return step.arrays, axes.batch, [*words, inner]

    finish: Finish = step.details
    operands = [*step.arrays[:4], step.inputs[-1]]
    batch = [(count, [*steps[:4], steps[-1]]) for count, steps in axes.batch]
    tables = _offsets(axes.rows, OUT), _offsets(axes.rows, LEFT), _offsets(axes.inner, LEFT)
    right_inner = _offsets(axes.inner, RIGHT)
    right = step.arrays[RIGHT]
    gaps = [steps[0] for _, steps in merged([right], range(right.ndim - step.inner, right.ndim))]
    is_transposed = gaps == [size]
    # Rows that lie far apart would crowd a few sets of the cache, which matters if they are read again.
    stays = across[RIGHT] == size and len(gaps) == 1 and (right_inner[-1] < 2**14 or rows <= HEIGHTS[0])
    depth = math.ceil(inner / math.ceil(inner / DEPTH) / 8) * 8
    rows_at_once = math.ceil(rows / math.ceil(rows * depth * size / SECOND_CACHE) / HEIGHTS[0]) * HEIGHTS[0]
    flags = ADDS * finish.adds | RECTIFIES * finish.rectifies | GATES * finish.gates
    words = [*tables, right_inner, rows, inner, columns, across[RIGHT], across[BIAS], is_transposed]
    if step.name == "sparse":
        return operands, batch, [*words, axes.inner[-1][1][LEFT], flags]
    return operands, batch, [*words, gaps[0] if stays else 0, rows_at_once, depth, flags]
