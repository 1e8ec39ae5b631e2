"""Record the ATen operators that a function runs, those of its backward pass included.

A tensor is recorded as a window on a block of memory. So views need no operator of their own, and
a block that no operator produced (weights, a batch, a learning rate) is an input that is read live.
"""

import sys
import threading
import weakref
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.multiprocessing.reductions import StorageWeakRef
from torch.overrides import TorchFunctionMode

from benchsuite.compile.gpu.cuda import generators_kept
from benchsuite.compile.internals import (
    DispatchMode,
    Operator,
    is_all_true,
    is_plain,
    run_own_kernel,
    signature,
    suspend_modes,
)

# Operators whose result depends on shapes and Python values alone. The first kind gives one number all over.
FILLS = frozenset({
    "empty", "empty_like", "empty_permuted", "empty_strided", "full", "full_like", "new_empty", "new_empty_strided",
    "new_full", "new_ones", "new_zeros", "ones", "ones_like", "scalar_tensor", "zeros", "zeros_like",
})  # fmt: skip
CONSTANTS = frozenset({"arange", "eye", "lift_fresh", "linspace"})
# What torch's own descriptions leave out.
UNDECLARED_VIEWS = frozenset({"unsafe_view", "unsafe_split", "unsafe_split_with_sizes", "is_same_size"})
UNDECLARED_SHAPES = frozenset({"pack_padded_sequence"})
STATISTICS = ("running_mean", "running_var")


class Untraceable(BaseException):
    """The function does something that a static graph can't repeat. Users' `except Exception` must not hide it."""


@dataclass(frozen=True)
class Window:
    """Where a tensor's numbers lie: in which block, and how. Offset and strides are in elements."""

    block: int
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: torch.dtype


@dataclass(frozen=True)
class Operation:
    """A call of an operator, or else a `fill`, a `constant` or a call of a `host` function."""

    name: str
    arguments: dict[str, Any]
    results: list[Window | None] = field(default_factory=list)  # new tensors
    written: list[Window] = field(default_factory=list)  # arguments
    operator: Operator = None
    is_effect: bool = False  # it must run even if nothing reads what it gives
    has_gradients: bool = False  # some kernels keep more for the backward pass then


@dataclass
class Recording:
    operations: list[Operation] = field(default_factory=list)
    sizes: list[int] = field(default_factory=list)  # of the blocks, in bytes
    live: dict[int, NDArray[np.uint8]] = field(default_factory=dict)  # by block
    result: Window | None = None
    on_gpu: set[int] = field(default_factory=set)  # blocks
    resident: dict[int, Tensor] = field(default_factory=dict)  # the bytes of the live blocks among them


def leaves(value: Any) -> list[Any]:
    if not isinstance(value, (list, tuple)):
        return [value]
    found = []
    for item in value:
        found += leaves(item) if isinstance(item, (list, tuple)) else [item]
    return found


def windows_read(operation: Operation) -> list[Window]:
    return [item for item in leaves(list(operation.arguments.values())) if isinstance(item, Window)]


def windows_changed(operation: Operation) -> list[Window]:
    return [window for window in (*operation.results, *operation.written) if window]


def bytes_of(storage: torch.UntypedStorage) -> Tensor:
    return torch.empty(0, dtype=torch.uint8, device=storage.device).set_(storage, 0, (storage.nbytes(),), (1,))


class _Recorder(DispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.operations: list[Operation] = []
        self.blocks: dict[StorageWeakRef, int] = {}  # weakly, so that it needs no more memory than eager torch
        self.sizes: dict[int, int] = {}
        self.live: dict[int, torch.UntypedStorage] = {}
        self.on_gpu: set[int] = set()
        self.views: dict[int, weakref.ref[Tensor]] = {}  # made by the function
        self.generator_state = torch.get_rng_state()  # where the recorded draws have left it
        self.undo: list[Callable[[], Any]] = []

    def check_generator(self) -> None:
        if not torch.equal(torch.get_rng_state(), self.generator_state):
            raise Untraceable("it seeds torch's generator")

    def window(self, tensor: Tensor, produced: bool = False) -> Window:
        if not is_plain(tensor):
            raise Untraceable(f"it uses a special kind of tensor ({tensor.layout}, {tensor.dtype}, {tensor.device})")
        storage = tensor.untyped_storage()
        block = self.blocks.setdefault(StorageWeakRef(storage), len(self.blocks))
        if block not in self.sizes and not produced:
            self.live[block] = storage
        if not tensor.is_cpu:
            self.on_gpu.add(block)
        self.sizes[block] = max(storage.nbytes(), self.sizes.get(block, 0))
        return Window(block, int(tensor.storage_offset()), tuple(tensor.shape), tensor.stride(), tensor.dtype)

    def describe(self, value: Any) -> Any:
        if isinstance(value, list | tuple):
            return [self.describe(item) for item in value]
        return self.window(value) if isinstance(value, Tensor) else value

    def __torch_dispatch__(self, func: Operator, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        about, kwargs = signature(func), kwargs or {}
        if about.name == "efficientzerotensor":
            return self.make("zeros", torch.zeros(*args, **kwargs))
        reads_tensors = about.name == "linspace" and any(isinstance(item, Tensor) for item in args)
        if (about.name in FILLS or about.name in CONSTANTS) and not about.written and not reads_tensors:
            return self.make(about.name, func(*args, **kwargs))
        if torch.Tag.inplace_view in func.tags or about.name in ("set", "resize"):
            view = self.views.get(id(args[0]))
            if self.window(args[0]).block in self.live and not (view and view() is args[0]):
                raise Untraceable(f"it changes the shape or the memory of a lasting tensor ({about.name})")
            return func(*args, **kwargs)
        if func.is_view or about.name in UNDECLARED_VIEWS:
            result = func(*args, **kwargs)
            self.views |= {id(view): weakref.ref(view) for view in leaves(result) if isinstance(view, Tensor)}
            return result
        if about.name.startswith("foreach_"):
            with self:
                return run_own_kernel(func, *args, **kwargs)
        given = about.defaults | dict(zip(about.defaults, args)) | kwargs
        return self.compute(func, given, partial(func, *args, **kwargs))

    def make(self, name: str, tensor: Tensor) -> Tensor:
        window = self.window(tensor, produced=True)
        if name in CONSTANTS:
            content = bytes_of(tensor.untyped_storage()).to("cpu", copy=True).numpy()
            self.operations.append(Operation("constant", {"content": content}, [window]))
        elif tensor.numel():
            if "empty" in name:
                tensor.zero_()
            self.operations.append(Operation("fill", {"value": tensor[(0,) * tensor.dim()].item()}, [window]))
        return tensor

    def compute(self, operator: Operator, given: dict[str, Any], run: Callable[[], Any]) -> Any:
        about = signature(operator)
        if not about.returns_tensors:
            raise Untraceable(f"it turns a tensor into a Python value ({about.name})")
        if _has_shape_from_data(operator, given):
            raise Untraceable(f"the shape of a result depends on the numbers in a tensor ({about.name})")
        names = about.written
        if "batch_norm" in about.name and "backward" not in about.name and given.get("training", True):
            names = (*names, *(name for name in STATISTICS if name in given and name not in names))
        targets = [item for name in names for item in leaves(given[name]) if item is not None]
        for target in targets:
            self.prepare_undo(about.name, target, given)
        if isinstance(generator := given.get("generator"), torch.Generator):
            self.undo.append(partial(generator.set_state, generator.get_state()))

        before = [self.window(target) for target in targets]
        draws = torch.Tag.nondeterministic_seeded in operator.tags or not about.is_aten
        if draws:
            self.check_generator()
        result = run()
        if draws:
            self.generator_state = torch.get_rng_state()
        written = [self.window(target) for target in targets]  # an `out` may have been resized
        if any(old != new and old.block in self.live for old, new in zip(before, written)):
            raise Untraceable(f"it changes the shape of a lasting tensor ({about.name})")
        arguments = {name: self.describe(value) for name, value in given.items()}
        fresh = [item for item in leaves(result) if not any(item is target for target in targets)]
        results = [None if item is None else self.window(item, produced=True) for item in fresh]
        is_check = not written and not any(results)
        is_effect = draws or is_check
        name = about.name if about.is_aten else str(operator)
        self.operations.append(
            Operation(name, arguments, results, written, operator, is_effect, torch.is_grad_enabled())
        )
        return result

    def prepare_undo(self, name: str, target: Tensor, given: dict[str, Any]) -> None:
        """Of a large buffer, only the rows that change are saved."""
        if self.window(target).block not in self.live:
            return
        target = target.data  # with a count of versions of its own, which autograd does not watch
        if name == "index_put" and not any(index is None for index in given["indices"]):
            indices = tuple(index.clone() for index in given["indices"])
            self.undo.append(partial(target.index_put_, indices, target[indices]))
        elif name in ("index_copy", "index_add") and target.dim():
            place = given["dim"], given["index"].to(torch.int64, copy=True)
            self.undo.append(partial(target.index_copy_, *place, target.index_select(*place)))
        else:
            target = target[tuple(slice(None if stride else 1) for stride in target.stride())]
            self.undo.append(partial(target.copy_, target.clone()))


def _has_shape_from_data(operator: Operator, given: dict[str, Any]) -> bool:
    name = signature(operator).name
    if name == "index":
        return any(index is not None and index.dtype in (torch.bool, torch.uint8) for index in given["indices"])
    is_dynamic = torch.Tag.dynamic_output_shape in operator.tags and given.get("output_size") is None
    return is_dynamic or name in UNDECLARED_SHAPES


def _one_hot(tensor: Tensor, num_classes: int = -1) -> Tensor:
    """Torch's own reads the highest class into Python, to check it."""
    if num_classes < 1 or tensor.dtype != torch.int64:
        return torch.nn.functional.one_hot(tensor, num_classes)
    return tensor.new_zeros(*tensor.shape, num_classes).scatter_(-1, tensor.unsqueeze(-1), 1)


ESCAPES = (Tensor.numpy, Tensor.tolist, Tensor.__array__, Tensor.__dlpack__, Tensor.__repr__, Tensor.__format__)
SPLITTERS = (torch.tensor_split, Tensor.tensor_split)
BUILDERS = (torch.tensor, torch.as_tensor, torch.asarray, Tensor.new_tensor, Tensor.new)


INDEXERS = (Tensor.__getitem__, Tensor.__setitem__)
GRADIENT = Tensor.grad.__get__  # type: ignore[union-attr]


def _as_tuple(index: Any) -> tuple[Any, ...]:
    return index if isinstance(index, tuple) else (index,)


def _checked(valid: Tensor) -> bool:
    """How `torch.distributions` checks its arguments. The program goes on checking them."""
    with outside():
        is_valid = bool(valid.all())
    host(_require_all, valid.all())
    return is_valid


def _require_all(valid: NDArray[np.bool_]) -> None:
    if not valid:
        raise ValueError("A torch distribution got an invalid parameter or value. With traced=False, torch names it.")


class _NoEscapes(TorchFunctionMode):
    """Numbers that leave torch this way pass no operator, so they would be frozen into the graph."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func in ESCAPES:
            raise Untraceable("it takes a tensor's numbers out of torch")
        if func == GRADIENT:
            raise Untraceable("it reads a tensor's .grad")
        if func is is_all_true:
            return _checked(*args)
        if func in BUILDERS or func in INDEXERS:
            given = (*args, *kwargs.values()) if func in BUILDERS else _as_tuple(args[1])
            lists = [item for item in given if isinstance(item, list | tuple)]
            if any(isinstance(item, Tensor) for item in leaves(lists)):
                raise Untraceable("it builds a tensor from a list of tensors")
        if func in SPLITTERS and any(isinstance(item, Tensor) for item in (*args[1:], *kwargs.values())):
            raise Untraceable("it splits at places that a tensor gives")
        if func is torch.nn.functional.one_hot:
            func = _one_hot
        return func(*args, **kwargs)


class _Current(threading.local):
    recorder: _Recorder | None = None


_current = _Current()


def is_recording() -> bool:
    return _current.recorder is not None


class outside:
    """Nothing within it is recorded, so tensors that are made there are live inputs."""

    def __enter__(self) -> None:
        self.recorder = _current.recorder
        if self.recorder is not None:
            self.tracer = sys.gettrace()
            sys.settrace(None)
            self.resume = suspend_modes()
            _current.recorder = None
            self.generator_state = torch.get_rng_state()

    def __exit__(self, *exception: object) -> None:
        if self.recorder is not None:
            if torch.equal(self.generator_state, self.recorder.generator_state):  # draws within are no seeding
                self.recorder.generator_state = torch.get_rng_state()
            _current.recorder = self.recorder
            self.resume()
            sys.settrace(self.tracer)


def host(function: Callable[..., object], *tensors: Tensor) -> None:
    """Call `function` on NumPy views of the tensors, which it may change. A recording leaves that to its program."""
    recorder = _current.recorder
    if recorder is None:
        function(*(tensor.detach().numpy() for tensor in tensors))
        return
    with outside():
        windows = [recorder.window(tensor) for tensor in tensors]
    arguments = {"function": function, "tensors": windows}
    recorder.operations.append(Operation("host", arguments, written=windows, is_effect=True))


def record(function: Callable[[], Tensor | None]) -> Recording:
    """Run `function` once and return what it did. What it did to existing tensors and to generators is undone."""
    with outside(), generators_kept():
        recorder = _current.recorder = _Recorder()
        try:
            with _NoEscapes(), recorder:
                result = function()
            recorder.check_generator()
        finally:
            _current.recorder = None
            for undo in reversed(recorder.undo):
                undo()
        window = None if result is None else recorder.window(result)
        memories = {block: bytes_of(storage) for block, storage in recorder.live.items()}
        # Once NumPy has seen it, torch refuses to move memory by resizing it.
        live = {block: memory.numpy() for block, memory in memories.items() if memory.is_cpu}
        resident = {block: memory for block, memory in memories.items() if not memory.is_cpu}
        return Recording(recorder.operations, list(recorder.sizes.values()), live, window, recorder.on_gpu, resident)
