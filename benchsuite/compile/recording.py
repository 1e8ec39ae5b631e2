"""Record the ATen operators that a function runs, those of its backward pass included.

A tensor is recorded as a window on a block of memory. So views need no operator of their own, and
a block that no operator produced (weights, a batch, a learning rate) is an input that is read live.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

# Operators whose result depends on shapes and Python values alone.
FACTORIES = frozenset({
    "arange", "empty", "empty_like", "eye", "full", "full_like", "lift_fresh", "linspace", "new_empty",
    "new_empty_strided", "new_full", "new_ones", "new_zeros", "ones", "ones_like", "scalar_tensor", "zeros",
    "zeros_like",
})  # fmt: skip


class Untraceable(BaseException):
    """The function does something that a static graph can't repeat. Users' `except Exception` must not hide it."""


@dataclass(frozen=True)
class Window:
    """Where a tensor's numbers lie: in which block, and how. Offset and strides are in bytes."""

    block: int
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: np.dtype[Any]


@dataclass(frozen=True)
class Operation:
    """One operator call. A `constant` has the bytes of its block as its argument."""

    name: str
    arguments: dict[str, Any]
    output: Window
    in_place: bool = False

    def inputs(self) -> Iterator[Window]:
        for value in self.arguments.values():
            yield from (item for item in (value if isinstance(value, list) else [value]) if isinstance(item, Window))


@dataclass
class Recording:
    """Two recordings are equal when they do the same to the same live inputs."""

    operations: list[Operation] = field(default_factory=list)
    live: dict[int, int] = field(default_factory=dict)  # block -> address
    result: Window | None = None
    blocks: list[NDArray[np.uint8]] = field(default_factory=list, compare=False)


class _Recorder(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.recording = Recording()
        self.numbers: dict[int, int] = {}
        self.originals: dict[int, NDArray[np.uint8]] = {}

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # True would import torch._dynamo, which takes longer than many whole runs

    def window(self, tensor: Tensor, produced: bool = False) -> Window:
        if tensor.layout != torch.strided or tensor.dtype == torch.bfloat16 or tensor.is_complex():
            raise Untraceable(f"it uses a {tensor.layout} {tensor.dtype} tensor")
        storage, blocks = tensor.untyped_storage(), self.recording.blocks
        if storage._cdata not in self.numbers:
            self.numbers[storage._cdata] = len(blocks)
            if not produced:
                self.recording.live[len(blocks)] = storage.data_ptr()
            blocks.append(torch.empty(0, dtype=torch.uint8).set_(storage).numpy())
        array = tensor.detach().numpy()
        offset = int(tensor.storage_offset()) * array.itemsize
        return Window(self.numbers[storage._cdata], offset, array.shape, array.strides, array.dtype)

    def describe(self, value: Any) -> Any:
        if isinstance(value, list | tuple):
            return [self.describe(item) for item in value]
        return self.window(value) if isinstance(value, Tensor) else value

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, schema, kwargs = func.overloadpacket.__name__, func._schema, kwargs or {}
        if torch.Tag.nondeterministic_seeded in func.tags:
            raise Untraceable(f"it draws random numbers ({name})")
        if name in FACTORIES:
            result = func(*args, **kwargs)
            output = self.window(result, produced=True)
            content = self.recording.blocks[output.block].tobytes()
            content = bytes(len(content)) if "empty" in name else content
            self.recording.operations.append(Operation("constant", {"content": content}, output))
            return result
        if func.is_view or torch.Tag.inplace_view in func.tags or name in ("_unsafe_view", "is_same_size"):
            return func(*args, **kwargs)

        given = dict(zip((argument.name for argument in schema.arguments), args)) | kwargs
        arguments = {item.name: self.describe(given.get(item.name, item.default_value)) for item in schema.arguments}
        if schema.is_mutable:
            if not name.endswith("_") or not isinstance(args[0], Tensor):
                raise Untraceable(f"it writes into its arguments ({name})")
            block = arguments["self"].block
            if block in self.recording.live and block not in self.originals:
                self.originals[block] = self.recording.blocks[block].copy()
        result = func(*args, **kwargs)
        if not isinstance(result, Tensor):
            raise Untraceable(f"it turns a tensor into a Python value, or into several tensors ({name})")
        name = name.strip("_")
        self.recording.operations.append(Operation(name, arguments, self.window(result, True), schema.is_mutable))
        return result


class _NoEscapes(TorchFunctionMode):
    """Numbers that leave torch this way pass no operator, so they would be frozen into the graph."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in (Tensor.numpy, Tensor.tolist, Tensor.__array__, Tensor.__repr__, Tensor.__format__):
            raise Untraceable("it takes a tensor's numbers out of torch")
        if func in (torch.tensor, Tensor.new_tensor) and any(
            isinstance(item, list | tuple) and any(isinstance(part, Tensor) for part in item) for item in args
        ):
            raise Untraceable("it builds a tensor from a list of tensors")
        return func(*args, **(kwargs or {}))


def record(function: Callable[[], Tensor | None]) -> Recording:
    """Run `function` once and return what it did. Whatever it wrote into existing tensors is undone."""
    recorder = _Recorder()
    try:
        with _NoEscapes(), recorder:
            result = function()
    finally:
        for block, original in recorder.originals.items():
            recorder.recording.blocks[block][:] = original
    recorder.recording.result = None if result is None else recorder.window(result)
    return recorder.recording
