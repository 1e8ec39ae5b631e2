"""What a recording is broken down into: a list of primitive steps on strided arrays.

Arithmetic on an `Array` computes nothing. It adds a step to its graph, with torch's rules for shapes and dtypes.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache, reduce
from operator import mul
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from benchsuite.compile.kernels.lines import LINES
from benchsuite.compile.kernels.maps import MAPS

Shape = tuple[int, ...]


class NoKernel(Exception):
    """Torch itself must run this operation."""


@cache
def name_of(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def aligned(array: NDArray[Any]) -> NDArray[Any]:
    """A copy that starts at a cache line. The last bits of torch's products can depend on that."""
    copy = aligned_bytes(array.nbytes).view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def aligned_bytes(size: int) -> NDArray[np.uint8]:
    memory = np.zeros(size + 64, np.uint8)
    start = -memory.ctypes.data % 64
    return memory[start : start + size]


@dataclass(eq=False, slots=True)
class Block:
    """A stretch of memory: a live one, a constant, or else a temporary that gets its place last."""

    size: int
    memory: NDArray[np.uint8] | None = None
    is_live: bool = False


def _operator(name: str, reflected: bool = False) -> Callable[["Array", "Operand"], "Array"]:
    return lambda self, other: apply(name, other, self) if reflected else apply(name, self, other)


@dataclass(eq=False, slots=True)
class Array:
    """Offset and strides are in bytes."""

    graph: "Graph"
    block: Block
    offset: int
    shape: Shape
    strides: Shape
    dtype: torch.dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def end(self) -> int:
        """The offset just after its last byte."""
        reach = sum(map(mul, self.shape, self.strides)) - sum(self.strides)
        return self.offset + reach + self.dtype.itemsize

    @property
    def layout(self) -> tuple[Any, ...]:
        """Equal for arrays that are the same elements in the same order."""
        strides = self.strides
        if 1 in self.shape:
            strides = tuple([stride if size > 1 else 0 for size, stride in zip(self.shape, strides)])
        return self.block, self.offset, self.shape, strides, self.dtype

    def is_dense(self) -> bool:
        """Whether it leaves no gap, in whatever order."""
        filled = self.dtype.itemsize
        for stride, size in sorted(zip(self.strides, self.shape)):
            if size > 1 and stride:
                if stride != filled:
                    return False
                filled *= size
        return True

    def is_whole(self) -> bool:
        return self.offset == 0 and self.end == self.block.size and self.is_dense()

    def overlaps(self, other: "Array") -> bool:
        return self.block is other.block and self.offset < other.end and other.offset < self.end

    def view(self, shape: Iterable[int], strides: Iterable[int], shift: int = 0) -> "Array":
        return Array(self.graph, self.block, self.offset + shift, tuple(shape), tuple(strides), self.dtype)

    def arranged(self, *axes: int | None) -> "Array":
        """With these axes, and a new one for each None. Of those left out, it takes the first element."""
        shape = (1 if axis is None else self.shape[axis] for axis in axes)
        return self.view(shape, (0 if axis is None else self.strides[axis] for axis in axes))

    def unsqueeze(self, axis: int) -> "Array":
        axis %= self.ndim + 1
        return self.arranged(*range(axis), None, *range(axis, self.ndim))

    def moved(self, axis: int, place: int) -> "Array":
        axes = list(range(self.ndim))
        axes.insert(place % self.ndim, axes.pop(axis))
        return self.arranged(*axes)

    def narrow(self, axis: int, start: int, length: int) -> "Array":
        shape = list(self.shape)
        shape[axis] = length
        return self.view(shape, self.strides, start * self.strides[axis])

    def expand(self, shape: Shape) -> "Array":
        if shape == self.shape:
            return self
        added = len(shape) - self.ndim
        if added < 0 or any(own not in (1, size) for own, size in zip(self.shape, shape[added:])):
            raise NoKernel
        strides = [stride if own == size else 0 for own, size, stride in zip(self.shape, shape[added:], self.strides)]
        return self.view(shape, [0] * added + strides)

    def reshape(self, shape: Sequence[int]) -> "Array":
        source = self.contiguous()
        return source.view(shape, _dense_strides(shape, self.dtype, range(len(shape))))

    def contiguous(self) -> "Array":
        dense = self.view(self.shape, _dense_strides(self.shape, self.dtype, range(self.ndim)))
        return dense if dense.layout == self.layout else self.graph.empty(self.shape, self.dtype).assign(self)

    def to(self, dtype: torch.dtype) -> "Array":
        return self if dtype == self.dtype else self.clone(dtype)

    def clone(self, dtype: torch.dtype | None = None) -> "Array":
        return self.graph.empty(self.shape, dtype or self.dtype, [self]).assign(self)

    def assign(self, source: "Operand") -> "Array":
        source = source if isinstance(source, Array) else self.graph.number(source, self.dtype)
        source = source.expand(self.shape)
        if source.overlaps(self):
            if source.layout == self.layout:
                return self
            source = source.clone()
        self.graph.add(Step("map", f"to_{name_of(self.dtype)}", source.dtype, [self], [source]))
        return self

    __add__ = __radd__ = _operator("add")
    __mul__ = __rmul__ = _operator("mul")
    __sub__, __rsub__ = _operator("sub"), _operator("sub", reflected=True)
    __truediv__, __rtruediv__ = _operator("div"), _operator("div", reflected=True)
    __lt__, __gt__ = _operator("lt"), _operator("lt", reflected=True)
    __le__, __ge__ = _operator("le"), _operator("le", reflected=True)
    __and__, __or__, __xor__ = _operator("bitwise_and"), _operator("bitwise_or"), _operator("bitwise_xor")
    equals, differs = _operator("eq"), _operator("ne")

    def __neg__(self) -> "Array":
        return apply("neg", self)

    def __abs__(self) -> "Array":
        return apply("abs", self)

    def axes(self, dim: int | Sequence[int] | None) -> list[int]:
        """As torch's reductions read their `dim`."""
        dims = [dim] if isinstance(dim, int) else dim or range(self.ndim)
        return sorted(axis % self.ndim for axis in dims) if self.ndim else []

    def reduce(self, name: str, dim: int | Sequence[int] | None = None, keepdim: bool = False) -> "Array":
        axes = self.axes(dim)
        kept = [axis for axis in range(self.ndim) if axis not in axes]
        result = self.arranged(*kept, *sorted(axes, key=lambda axis: -self.strides[axis]))
        groups = merged([result.view(result.shape[len(kept) :], result.strides[len(kept) :])]) or [(1, [0])]
        shape, strides = [size for size, _ in groups], [steps[0] for _, steps in groups]
        result = result.view([*result.shape[: len(kept)], *shape], [*result.strides[: len(kept)], *strides])
        for _ in groups:
            out = self.graph.empty(result.shape[:-1], self.dtype)
            along_lines(name, out.unsqueeze(-1), result)
            result, name = out, "sum" if name == "sum_of_squares" else name
        if keepdim:
            return result.arranged(*(kept.index(axis) if axis in kept else None for axis in range(self.ndim)))
        return result

    def sum(self, dim: int | Sequence[int] | None = None, keepdim: bool = False) -> "Array":
        return self.reduce("sum", dim, keepdim)

    def count(self, dim: int | Sequence[int] | None) -> int:
        return math.prod(self.shape[axis] for axis in self.axes(dim))

    def mean(self, dim: int | Sequence[int] | None = None, keepdim: bool = False) -> "Array":
        return self.sum(dim, keepdim) / self.count(dim)


Operand = Array | float


@dataclass(eq=False, slots=True)
class Step:
    """A `map`, work along `lines`, a `move` by indices, a `product`, or a `call` of Python.

    But for a call, all its arrays have one shape. The last `inner` axes are those along which it mixes elements.
    An output that it only partly overwrites is also an input.
    """

    kind: str
    name: str
    dtype: torch.dtype
    outputs: list[Array]
    inputs: list[Array]
    inner: int = 0
    details: Any = None
    is_effect: bool = False

    @property
    def arrays(self) -> list[Array]:
        return self.outputs + self.inputs

    @property
    def kernel(self) -> tuple[str, str]:
        return self.name, name_of(self.dtype)

    @property
    def is_copy(self) -> bool:
        return self.kind == "map" and self.name == f"to_{name_of(self.dtype)}"


@dataclass(eq=False)
class Graph:
    steps: list[Step] = field(default_factory=list)
    result: Array | None = None
    numbers: dict[tuple[str, torch.dtype], Array] = field(default_factory=dict)

    def add(self, step: Step) -> None:
        if step.kind in ("map", "lines", "move") and step.kernel not in (MAPS if step.kind == "map" else LINES):
            raise NoKernel
        self.steps.append(step)

    def empty(self, shape: Sequence[int], dtype: torch.dtype, like: Sequence[Array] = ()) -> Array:
        """Its axes lie in memory in the order of the first array in `like` that is not broadcast."""
        order: Sequence[int] = range(len(shape))
        for model in like if len(shape) > 1 else ():
            if all(stride or size == 1 for size, stride in zip(model.shape, model.strides)):
                order = sorted(order, key=lambda axis: -model.strides[axis])
                break
        block = Block(math.prod(shape) * dtype.itemsize)
        return Array(self, block, 0, tuple(shape), _dense_strides(shape, dtype, order), dtype)

    def number(self, value: float, dtype: torch.dtype) -> Array:
        key = repr(float(value) if dtype.is_floating_point else value), dtype
        if key not in self.numbers:
            with np.errstate(all="ignore"):
                memory = np.array([value]).astype(name_of(dtype)).view(np.uint8)
            self.numbers[key] = Array(self, Block(memory.size, memory), 0, (), (), dtype)
        return self.numbers[key]


def _dense_strides(shape: Sequence[int], dtype: torch.dtype, order: Sequence[int]) -> Shape:
    strides, stride = [0] * len(shape), dtype.itemsize
    for axis in reversed(order):
        strides[axis] = stride
        stride *= shape[axis]
    return tuple(strides)


Loop = tuple[int, list[int]]  # how often, and each array's step


def merged(arrays: Sequence[Array], axes: Iterable[int] | None = None) -> list[Loop]:
    """The fewest loops that run over these axes in the same order."""
    loops: list[Loop] = []
    for axis in range(arrays[0].ndim) if axes is None else axes:
        size, steps = arrays[0].shape[axis], [array.strides[axis] for array in arrays]
        if size > 1:
            if loops and loops[-1][1] == [size * step for step in steps]:
                size *= loops.pop()[0]
            loops.append((size, steps))
    return loops


def broadcast(*arrays: Array) -> list[Array]:
    shapes = {array.shape for array in arrays} - {()}
    shape = np.broadcast_shapes(*shapes) if len(shapes) > 1 else next(iter(shapes), ())
    return [array.expand(shape) for array in arrays]


def promoted(*operands: Operand) -> torch.dtype:
    """Arrays with axes decide. Those without, and then Python's numbers, count only if they are of a higher kind."""
    arrays = [operand for operand in operands if isinstance(operand, Array)]
    of_numbers = {bool: torch.bool, int: torch.int64, float: torch.get_default_dtype()}
    groups = (
        [array.dtype for array in arrays if array.shape],
        [array.dtype for array in arrays if not array.shape],
        [of_numbers[type(operand)] for operand in operands if not isinstance(operand, Array)],
    )
    candidates = [reduce(torch.promote_types, group) for group in groups if group]
    return max(candidates, key=lambda dtype: (dtype.is_floating_point, dtype != torch.bool))


def floating(*operands: Operand) -> torch.dtype:
    return promoted(*operands, 0.0)


def as_array(graph: Graph, operand: Operand, dtype: torch.dtype) -> Array:
    return operand.to(dtype) if isinstance(operand, Array) else graph.number(operand, dtype)


def apply(name: str, *operands: Operand, dtype: torch.dtype | None = None) -> Array:
    """A formula of `MAPS`, in the dtype that the operands have in common."""
    graph = next(operand.graph for operand in operands if isinstance(operand, Array))
    dtype = dtype or (promoted(*operands) if (name, "int64") in MAPS else floating(*operands))
    kernel = MAPS.get((name, name_of(dtype)))
    if kernel is None:
        raise NoKernel
    inputs = broadcast(*(as_array(graph, item, getattr(torch, kind)) for item, kind in zip(operands, kernel.inputs)))
    out = graph.empty(inputs[0].shape, getattr(torch, kernel.outputs[0]), inputs)
    graph.add(Step("map", name, dtype, [out], inputs))
    return out


def where(condition: Array, first: Operand, second: Operand) -> Array:
    return apply("where", condition, first, second, dtype=promoted(first, second))


def along_lines(name: str, out: Array, *sources: Array) -> None:
    """A kernel of `LINES`, along the last axis."""
    out, *inputs = broadcast(out, *sources)
    out.graph.add(Step("lines", name, inputs[0].dtype, [out], inputs, inner=1))
