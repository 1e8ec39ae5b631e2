"""Turn a recording into a graph of primitives. What no rule covers stays a call of torch's own operator."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from benchsuite.compile import rules
from benchsuite.compile.graph import Array, Block, Graph, NoKernel, Step, aligned, name_of
from benchsuite.compile.internals import signature
from benchsuite.compile.kernels.language import KINDS
from benchsuite.compile.recording import (
    Operation,
    Recording,
    Untraceable,
    Window,
    leaves,
    windows_changed,
    windows_read,
)

RENAMED = {"self": "values", "input": "values", "values": "source"}


def lower(recording: Recording) -> Graph:
    if recording.on_gpu:
        raise Untraceable("it uses a tensor that is not on the CPU")
    lowering = _Lowering(recording)
    for operation in recording.operations:
        lowering.add(operation)
    if recording.result and recording.result.block in lowering.rearranged:
        lowering.settle(recording.result.block)
    result = lowering.bind(recording.result)
    is_constant = result and result.size and result.block.memory is not None and not result.block.is_live
    lowering.graph.result = result.clone() if is_constant else result  # the caller may change it
    return lowering.graph


def _live_blocks(recording: Recording) -> dict[int, tuple[Block, int]]:
    """Tensors that were made from one NumPy array share memory without torch knowing. They get one block."""
    places, groups = {}, []
    end = 0
    for start, number in sorted((memory.ctypes.data, number) for number, memory in recording.live.items()):
        if start >= end:
            groups.append((start, Block(0, recording.live[number], is_live=True)))
        first, block = groups[-1]
        end = max(end, start + recording.sizes[number])
        block.size = end - first
        places[number] = block, start - first
    return places


class _Lowering:
    def __init__(self, recording: Recording) -> None:
        self.graph, self.sizes = Graph(), recording.sizes
        self.places = _live_blocks(recording)  # a block and an offset for each recorded block
        # Results whose axes lie in another order than torch's. They stay so while they are only used as a whole.
        self.rearranged: dict[int, tuple[Window, Array]] = {}
        self.changed = {window.block for operation in recording.operations for window in operation.written}

    def settle(self, block: int) -> None:
        """Give a rearranged block the layout that torch gave it."""
        window, array = self.rearranged.pop(block)
        self.bind(window).assign(array)

    def bind(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self.bind(item) for item in value]
        if not isinstance(value, Window):
            return value
        if value.block in self.rearranged:
            return self.rearranged[value.block][1]
        if value.block not in self.places:
            self.places[value.block] = Block(self.sizes[value.block]), 0
        (block, start), size = self.places[value.block], value.dtype.itemsize
        strides = tuple(stride * size for stride in value.strides)
        return Array(self.graph, block, start + value.offset * size, value.shape, strides, value.dtype)

    def add(self, operation: Operation) -> None:
        if operation.name == "constant":
            self.add_constant(operation)
            return
        if operation.name == "fill" and operation.operator is None:
            self.add_fill(operation)
            return
        windows = windows_read(operation)
        for window in windows:
            if window.block in self.rearranged and window != self.rearranged[window.block][0]:
                self.settle(window.block)
        count = len(self.graph.steps)
        try:
            self.break_down(operation, {name: self.bind(value) for name, value in operation.arguments.items()})
        except NoKernel:
            del self.graph.steps[count:]
            self.add_call(operation, windows)

    def add_call(self, operation: Operation, windows: list[Window]) -> None:
        for window in windows:
            if window.block in self.rearranged:
                self.settle(window.block)
        outputs = self.bind(windows_changed(operation))
        inputs = self.bind(windows)
        self.graph.add(Step("call", operation.name, torch.uint8, outputs, inputs, 0, operation, operation.is_effect))

    def add_constant(self, operation: Operation) -> None:
        [window], content = operation.results, aligned(operation.arguments["content"])
        assert window is not None
        constant = Block(content.size, content)
        if window.block not in self.changed:
            self.places[window.block] = constant, 0
        elif content.size:
            as_bytes = self.bind(Window(window.block, 0, (content.size,), (1,), torch.uint8))
            as_bytes.assign(replace(as_bytes, block=constant))

    def add_fill(self, operation: Operation) -> None:
        [target], value = self.bind(operation.results), operation.arguments["value"]
        if name_of(target.dtype) in KINDS:
            target.assign(value)
        else:
            content = torch.tensor([value], dtype=target.dtype).view(torch.uint8).numpy()
            as_bytes = replace(target, shape=(*target.shape, content.size), strides=(*target.strides, 1))
            source = Array(self.graph, Block(content.size, content), 0, (content.size,), (1,), torch.uint8)
            replace(as_bytes, dtype=torch.uint8).assign(source)

    def break_down(self, operation: Operation, arguments: dict[str, Any]) -> None:
        if operation.is_effect:
            raise NoKernel
        about = signature(operation.operator)
        if not any(window and math.prod(window.shape) for window in (*operation.results, *operation.written)):
            return
        arguments = _without_empty_parts(operation.name, arguments)
        given = {RENAMED.get(name, name): value for name, value in arguments.items() if name not in about.outs}
        rule = rules.find(operation.name, tuple(given))
        if rule is None or not all(map(_suits_kernels, leaves(list(arguments.values())))):
            raise NoKernel
        is_in_place = "self" in about.written
        if rule.in_place and not is_in_place:
            if not isinstance(given["values"], Array):
                raise NoKernel
            given["values"] = given["values"].clone()
        computed = rule.function(**given)
        if rule.in_place and is_in_place:
            return
        results = leaves(given["values"] if rule.in_place else computed)
        if is_in_place or about.outs:
            targets = [arguments[name] for name in about.outs or ["self"]]
            # Of a sum, for one, the dtype of `out` is also that in which it computes.
            may_cast = torch.Tag.pointwise in operation.operator.tags or operation.name == "copy"
            if len(targets) > 1:  # one may be the memory of another's source
                results = [result.clone() for result in results]
            for target, result in zip(targets, results, strict=True):
                if result.shape != target.shape or (result.dtype != target.dtype and not may_cast):
                    raise NoKernel
                target.assign(result)
        else:
            self.take_results(operation, results, arguments)

    def take_results(self, operation: Operation, results: list[Array], arguments: dict[str, Any]) -> None:
        pairs = [pair for pair in zip(operation.results, results, strict=True) if pair[0] and 0 not in pair[0].shape]
        if any(window and (window.shape, window.dtype) != (result.shape, result.dtype) for window, result in pairs):
            raise NoKernel
        taken = {item.block for item in leaves(list(arguments.values())) if isinstance(item, Array)}
        for window, result in pairs:
            assert window is not None
            target = self.bind(window)
            is_own = result.block not in taken and result.block.memory is None and result.is_whole()
            if not is_own or not target.is_whole() or result.block.size != target.block.size:
                target.assign(result)
            elif result.layout[1:] == target.layout[1:]:
                self.places[window.block] = result.block, 0
            else:
                self.rearranged[window.block] = window, result
            taken.add(result.block)


def _without_empty_parts(name: str, arguments: dict[str, Any]) -> dict[str, Any]:
    """Other operators with an empty argument are left to torch."""
    if name == "cat":
        return arguments | {"tensors": [part for part in arguments["tensors"] if part.size]}
    if name == "native_batch_norm_backward" and not arguments["train"]:
        return arguments | {"save_mean": None, "save_invstd": None}
    return arguments


def _suits_kernels(value: Any) -> bool:
    if isinstance(value, Array):
        return name_of(value.dtype) in KINDS and value.size > 0
    if isinstance(value, torch.dtype):
        return name_of(value) in KINDS
    return not isinstance(value, complex | np.generic)
