"""Rewrite a graph so that it does less: no unused step, no step twice, and no copy that can be avoided."""

from bisect import insort
from collections import defaultdict
from dataclasses import replace
from typing import Any

from benchsuite.compile.graph import Array, Block, Graph, Step


def drop_unused(graph: Graph) -> None:
    wanted = {graph.result.block} if graph.result else set()
    kept = []
    for step in reversed(graph.steps):
        if step.is_effect or any(array.block.is_live or array.block in wanted for array in step.outputs):
            wanted -= {array.block for array in step.outputs if array.is_whole()}
            wanted |= {array.block for array in step.inputs}
            kept.append(step)
    graph.steps = kept[::-1]


def _move(array: Array, homes: dict[Block, tuple[Block, int]]) -> Array:
    while array.block in homes:
        block, shift = homes[array.block]
        array = Array(array.graph, block, array.offset + shift, array.shape, array.strides, array.dtype)
    return array


def _move_step(step: Step, homes: dict[Block, tuple[Block, int]]) -> None:
    step.outputs = [_move(array, homes) for array in step.outputs]
    step.inputs = [_move(array, homes) for array in step.inputs]


def drop_repeats(graph: Graph) -> None:
    """A step that computes what an earlier one did, from memory that has not changed since, shares its result."""
    writes: dict[Block, int] = defaultdict(int)
    for step in graph.steps:
        for array in step.outputs:
            writes[array.block] += 1
    versions: dict[Block, int] = defaultdict(int)
    known: dict[Any, Block] = {}
    homes: dict[Block, tuple[Block, int]] = {}
    kept = []
    for step in graph.steps:
        _move_step(step, homes)
        if step.kind != "call" and len(step.outputs) == 1:
            out = step.outputs[0]
            if out.block.memory is None and writes[out.block] == 1:
                inputs = tuple((array.layout, versions[array.block]) for array in step.inputs)
                key = step.kernel, step.inner, step.details, out.block.size, out.layout[1:], inputs
                if known.setdefault(key, out.block) is not out.block:
                    homes[out.block] = known[key], 0
                    continue
        for array in step.outputs:
            versions[array.block] += 1
        if step.is_effect:  # it may change any live tensor
            known.clear()
        kept.append(step)
    graph.steps = kept
    graph.result = graph.result and _move(graph.result, homes)


Access = tuple[int, int, int, bool]  # the step's index, the first byte, the end, and whether it writes


def drop_copies(graph: Graph) -> None:
    """Let a temporary that is copied, or is a copy, lie in the memory at the other end of that copy."""
    accesses: dict[Block, list[Access]] = defaultdict(list)
    for index, step in enumerate(graph.steps):
        for place, array in enumerate(step.arrays):
            accesses[array.block].append((index, array.offset, array.end, place < len(step.outputs)))
    if graph.result:  # the caller may change it
        accesses[graph.result.block].append((len(graph.steps), 0, graph.result.block.size, True))
    # Python may use any live tensor there.
    barriers = [index for index, step in enumerate(graph.steps) if step.is_effect]
    homes: dict[Block, tuple[Block, int]] = {}

    def can_share(temporary: Array, other: Array, copy: int) -> bool:
        if temporary.block.memory is not None or not temporary.is_whole():
            return False
        own = accesses[temporary.block]
        first, last = own[0][0], own[-1][0]
        if any(index > copy and writes for index, _, _, writes in own):
            return False
        if other.block.is_live and any(first <= index <= last for index in barriers):
            return False
        start, end = other.offset, other.end
        for index, other_start, other_end, writes in accesses[other.block]:
            if index == copy or not (first <= index <= last and other_start < end and start < other_end):
                continue
            if writes or (index < copy and not (index == first and is_in_step(first, temporary, other))):
                return False
        return True

    def is_in_step(index: int, temporary: Array, other: Array) -> bool:
        """Whether a step could write the temporary over `other` while it reads that."""
        step = graph.steps[index]
        _move_step(step, homes)
        out = step.outputs[0]
        moved = replace(out, block=other.block, offset=out.offset + other.offset)
        if step.kind != "map" or len(step.outputs) > 1 or out.block is not temporary.block:
            return False
        return all(array.layout == moved.layout for array in step.inputs if array.overlaps(other))

    dropped = set()
    for index, step in enumerate(graph.steps):
        if not step.is_copy:
            continue
        _move_step(step, homes)
        [target], [source] = step.outputs, step.inputs
        if target.block is source.block or target.layout[2:] != source.layout[2:]:
            continue
        is_new = accesses[target.block][0][0] == index
        for temporary, other in [(source, target), (target, source)] if is_new else [(source, target)]:
            if can_share(temporary, other, index):
                homes[temporary.block] = other.block, other.offset
                for when, start, end, writes in accesses.pop(temporary.block):
                    insort(accesses[other.block], (when, start + other.offset, end + other.offset, writes))
                dropped.add(step)
                break
    graph.steps = [step for step in graph.steps if step not in dropped]
    for step in graph.steps:
        _move_step(step, homes)
    graph.result = graph.result and _move(graph.result, homes)
