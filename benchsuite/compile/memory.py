"""Give a graph's temporaries their places. Memory is used again as soon as it is free, so it stays in the cache."""

from collections import defaultdict

from benchsuite.compile.graph import Block, Graph, Step, aligned_bytes

LINE = 64  # bytes


def allocate(graph: Graph) -> None:
    last_use = {array.block: index for index, step in enumerate(graph.steps) for array in step.arrays}
    if graph.result:
        last_use[graph.result.block] = len(graph.steps)
    starts: dict[Block, int] = {}
    spare: dict[int, list[int]] = defaultdict(list)  # by size
    total = 0
    for index, step in enumerate(graph.steps):
        blocks = dict.fromkeys(array.block for array in step.arrays if array.block.memory is None)
        ending = [block for block in blocks if last_use[block] == index]
        for block in blocks:
            if block in starts:
                continue
            donor = next((other for other in ending if other in starts and _may_overwrite(step, block, other)), None)
            if donor:
                ending.remove(donor)
                starts[block] = starts[donor]
            elif spare[_room(block)]:
                starts[block] = spare[_room(block)].pop()
            else:
                starts[block] = total
                total += _room(block)
        for block in ending:
            spare[_room(block)].append(starts[block])
    arena = aligned_bytes(total)
    for block, start in starts.items():
        block.memory = arena[start : start + block.size]
    if graph.result and graph.result.block.memory is None:  # it is empty
        graph.result.block.memory = aligned_bytes(graph.result.block.size)


def _room(block: Block) -> int:
    return -(-block.size // LINE) * LINE


def _may_overwrite(step: Step, new: Block, old: Block) -> bool:
    """A map may, if it reads each element just where it then writes."""
    if step.kind != "map" or [array.block for array in step.outputs] != [new] or new.size != old.size:
        return False
    return all(array.layout[1:] == step.outputs[0].layout[1:] for array in step.inputs if array.block is old)
