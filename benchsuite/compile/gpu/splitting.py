"""Divide a recording into what the host does first, one message to the GPU, and what the GPU then does."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from benchsuite.compile.recording import (
    Operation,
    Recording,
    Untraceable,
    Window,
    windows_changed,
    windows_read,
)

ALIGNMENT = 64  # bytes


@dataclass
class Split:
    host: Recording  # which also fills the message
    message: NDArray[np.uint8]
    message_block: int
    operations: list[Operation]  # of the GPU, which read the host's values from its copy of the message


def with_windows(operation: Operation, change: Callable[[Window], Any]) -> dict[str, Any]:
    """Its arguments, with each window changed."""

    def changed(value: Any) -> Any:
        if isinstance(value, list):
            return [changed(item) for item in value]
        return change(value) if isinstance(value, Window) else value

    return {name: changed(value) for name, value in operation.arguments.items()}


class _Message:
    def __init__(self, block: int, host: list[Operation]) -> None:
        self.block = block
        self.host = host
        self.size = 0
        self.places: dict[Window, Window] = {}

    def place_of(self, window: Window) -> Window:
        """Of the values that the window has at this point of the step."""
        if window not in self.places:
            strides = tuple(math.prod(window.shape[axis + 1 :]) for axis in range(len(window.shape)))
            place = replace(window, block=self.block, offset=self.size // window.dtype.itemsize, strides=strides)
            self.size += -(-math.prod(window.shape) * window.dtype.itemsize // ALIGNMENT) * ALIGNMENT
            arguments = {"self": place, "src": window, "non_blocking": False}
            self.host.append(Operation("copy", arguments, written=[place], operator=torch.ops.aten.copy_.default))
            self.places[window] = place
        return self.places[window]

    def outdate(self, blocks: set[int]) -> None:
        self.places = {window: place for window, place in self.places.items() if window.block not in blocks}


def split(recording: Recording) -> Split:
    """Raises Untraceable if the host would have to wait for the GPU."""
    on_gpu = recording.on_gpu
    host: list[Operation] = []
    device: list[Operation] = []
    message = _Message(len(recording.sizes), host)
    for operation in recording.operations:
        read = {window.block for window in windows_read(operation)}
        changed = {window.block for window in windows_changed(operation)}
        if on_gpu.isdisjoint(read | changed):
            host.append(operation)
            message.outdate(changed)
        elif operation.name == "host" or not changed <= on_gpu:
            raise Untraceable("it reads numbers back from the GPU")
        else:
            arguments = with_windows(operation, lambda item: item if item.block in on_gpu else message.place_of(item))
            device.append(replace(operation, arguments=arguments))

    memory = np.zeros(message.size + ALIGNMENT, np.uint8)
    result = recording.result if recording.result and recording.result.block not in on_gpu else None
    first = Recording(host, [*recording.sizes, len(memory)], recording.live | {message.block: memory}, result)
    return Split(first, memory, message.block, _needed(device, recording))


def _needed(operations: list[Operation], recording: Recording) -> list[Operation]:
    """Those that lasting tensors or the result depend on."""
    wanted = {*recording.resident, *([recording.result.block] if recording.result else [])}
    kept = []
    for operation in reversed(operations):
        if operation.is_effect or any(window.block in wanted for window in windows_changed(operation)):
            wanted.update(window.block for window in windows_read(operation))
            kept.append(operation)
    return kept[::-1]
