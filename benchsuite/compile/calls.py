"""The steps that return to Python: torch's own operators, and host functions, on a program's memory."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from benchsuite.compile.graph import Array, Step, name_of
from benchsuite.compile.internals import bound
from benchsuite.compile.kernels.maps import FROM_C_LIBRARY, MAPS
from benchsuite.compile.recording import Operation, Window, leaves
from benchsuite.machine_code.functions import NativeFunction

MANY = 512  # elements, from which torch's vectorised functions make up for the cost of calling them


def _bytes(array: Array) -> NDArray[np.uint8]:
    memory = array.block.memory
    assert memory is not None
    # A live block may reach beyond the first of the tensors that share it.
    return np.lib.stride_tricks.as_strided(memory, (array.block.size,), (1,))[array.offset : array.end]


def as_numpy(array: Array) -> NDArray[Any]:
    if not array.size:
        return np.empty(array.shape, name_of(array.dtype))
    return np.ndarray(array.shape, name_of(array.dtype), _bytes(array), 0, array.strides)


def _as_tensor(array: Array) -> Tensor:
    if not array.size:
        return torch.empty(array.shape, dtype=array.dtype)
    strides = [stride // array.dtype.itemsize for stride in array.strides]
    return torch.frombuffer(_bytes(array), dtype=array.dtype).as_strided(array.shape, strides)


def native_function(step: Step) -> NativeFunction | None:
    function = step.details.arguments["function"] if (step.kind, step.name) == ("call", "host") else None
    return function if isinstance(function, NativeFunction) else None


def needs_python(step: Step) -> bool:
    is_slow = step.kind == "map" and step.name in FROM_C_LIBRARY and not MAPS[step.kernel].is_vectorised
    return (step.kind == "call" and not native_function(step)) or (is_slow and step.outputs[0].size >= MANY)


def python_call(step: Step) -> Callable[[], object]:
    if step.kind == "map":
        return partial(getattr(torch, step.name), *map(_as_tensor, step.inputs), out=_as_tensor(step.outputs[0]))
    operation: Operation = step.details
    if operation.name == "host":
        return partial(operation.arguments["function"], *map(as_numpy, step.inputs))
    tensors, outputs = map(_as_tensor, step.inputs), map(_as_tensor, step.outputs)
    arguments = {name: _with_tensors(value, tensors) for name, value in operation.arguments.items()}
    call = bound(operation.operator, arguments)
    targets = [next(outputs) if window else None for window in operation.results]
    if all(target is None for target in targets):
        return call
    if len(targets) == 1 and not operation.written:
        return lambda: _keep(operation, targets[0], call())
    given = {id(tensor) for tensor in leaves(list(arguments.values())) if isinstance(tensor, Tensor)}

    def call_and_keep() -> None:
        with torch.set_grad_enabled(operation.has_gradients):
            results = [result for result in leaves(call()) if id(result) not in given]
        for target, result in zip(targets, results, strict=True):
            _keep(operation, target, result)

    return call_and_keep


def _keep(operation: Operation, target: Tensor | None, result: Any) -> None:
    if target is not None:
        result = result[0] if isinstance(result, list) else result
        if result.shape != target.shape:
            raise RuntimeError(f"the shape of the result of {operation.name} has changed since it was recorded")
        target.copy_(result)


def _with_tensors(value: Any, tensors: Iterator[Tensor]) -> Any:
    if isinstance(value, list):
        return [_with_tensors(item, tensors) for item in value]
    return next(tensors) if isinstance(value, Window) else value
