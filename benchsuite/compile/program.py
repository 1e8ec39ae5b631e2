"""Turn a recording into a flat list of NumPy calls."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from benchsuite.compile.fused import fused_kernel
from benchsuite.compile.kernels import KERNELS, assign
from benchsuite.compile.recording import Operation, Recording, Untraceable, Window

Program = Callable[[], NDArray[Any]]
"""Reads its live tensors, does its work, and returns an array that the next call may overwrite."""


def aligned(array: NDArray[Any]) -> NDArray[Any]:
    """A copy in torch's memory, for a program's input.

    The last bits of a product can depend on its operands' alignment.
    """
    with torch._C._DisableTorchDispatch(), torch._C.DisableTorchFunction():  # this is no part of a recording
        return torch.from_numpy(array).clone().numpy()


def replay(recording: Recording) -> Program:
    assert recording.result is not None
    operations = needed(recording)
    check_kernels(operations)
    written = {operation.output.block for operation in operations if operation.in_place}
    last_use = {
        window.block: index for index, item in enumerate(operations) for window in (*item.inputs(), item.output)
    }
    last_use[recording.result.block] = len(operations)

    memory = {block: recording.blocks[block] for block in recording.live}
    temporary: set[int] = set()
    spare: dict[int, list[NDArray[np.uint8]]] = defaultdict(list)  # reused by size, to stay in the processor's cache
    calls: list[Callable[[], Any]] = []

    def bind(value: Any) -> Any:
        if isinstance(value, Window):
            return np.ndarray(value.shape, value.dtype, memory[value.block], value.offset, value.strides)
        return [bind(item) for item in value] if isinstance(value, list) else value

    for index, operation in enumerate(operations):
        block = operation.output.block
        if operation.name == "constant":
            content = np.frombuffer(operation.arguments["content"], np.uint8)
            memory[block] = aligned(content.copy())
            calls += assign(memory[block], content) if block in written else []
            continue
        if block not in memory:
            size = recording.blocks[block].size
            memory[block] = spare[size].pop() if spare[size] else torch.empty(size, dtype=torch.uint8).numpy()
            temporary.add(block)
        arguments = bind([operation.output, *operation.arguments.values()])
        calls += fused_kernel(operation.name, *arguments) or KERNELS[operation.name](*arguments)
        for used in {window.block for window in operation.inputs()} & temporary:
            if last_use[used] == index:
                spare[memory[used].size].append(memory[used])

    result: NDArray[Any] = bind(recording.result)

    def program() -> NDArray[Any]:
        for call in calls:
            call()
        return result

    return program


def check_kernels(operations: list[Operation]) -> None:
    if missing := {operation.name for operation in operations} - KERNELS.keys() - {"constant"}:
        raise Untraceable(f"the fast path has no kernel for {', '.join(sorted(missing))}")


def needed(recording: Recording) -> list[Operation]:
    """The operations that lead to the result or change a live tensor."""
    assert recording.result is not None
    wanted, kept = {recording.result.block, *recording.live}, []
    for operation in reversed(recording.operations):
        if operation.output.block in wanted:
            wanted.update(window.block for window in operation.inputs())
            kept.append(operation)
    return kept[::-1]
