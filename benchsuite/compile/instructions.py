"""Write steps as the table of words that the kernels read."""

import numpy as np
from numpy.typing import NDArray

from benchsuite.compile.calls import native_function
from benchsuite.compile.graph import Array, Block, Loop, Step, merged
from benchsuite.compile.kernels.library import library
from benchsuite.compile.tiling import Words, product_words

SHORT = 8  # elements; a loop over fewer is better as an outer one


def _map_words(step: Step) -> tuple[list[Array], list[Loop], Words]:
    out = step.outputs[0]
    loops = merged(step.arrays, sorted(range(out.ndim), key=lambda axis: -out.strides[axis])) or [_once(step)]
    if loops[-1][0] < SHORT:
        loops.sort(key=lambda loop: loop[0])
    count, steps = loops.pop()
    return step.arrays, loops, [*steps, count]


def _once(step: Step) -> Loop:
    return 1, [0] * len(step.arrays)


def _lines_words(step: Step) -> tuple[list[Array], list[Loop], Words]:
    arrays = step.arrays
    loops = merged(arrays, range(arrays[0].ndim - 1)) or [_once(step)]
    count, between = loops.pop()
    return arrays, loops, [*between, count, *(array.strides[-1] for array in arrays), arrays[0].shape[-1]]


def _move_words(step: Step) -> tuple[list[Array], list[Loop], Words]:
    arrays, once = step.arrays[:3], (1, [0, 0, 0])
    out, source, _ = arrays
    loops = merged(arrays, range(out.ndim - 1))
    length, along = loops.pop() if loops and loops[-1][1][2] == 0 else once  # along a line, the index stays
    count, between = loops.pop() if loops else once
    return arrays, loops, [*between, count, *along, length, (source if step.name == "take" else out).strides[-1]]


WORDS = {"map": _map_words, "lines": _lines_words, "move": _move_words, "product": product_words}


class Table:
    """The words of `walk`: how often to run, and then the instructions."""

    def __init__(self, steps: list[Step]) -> None:
        self._kept: list[NDArray[np.int64]] = []  # tables that instructions point to
        self._starts: dict[Block, int] = {}  # which also keeps their memory alive
        words = [1]
        for step in steps:
            instruction = self._instruction(step)
            words += [1 + len(instruction), *instruction]
        self.words = np.array([*words, 0], np.int64)

    def _address(self, array: Array) -> int:
        block = array.block
        assert block.memory is not None and 0 <= array.offset < array.end <= block.size
        if block not in self._starts:
            self._starts[block] = block.memory.ctypes.data
        return self._starts[block] + array.offset

    def _word(self, word: int | NDArray[np.int64]) -> int:
        if isinstance(word, np.ndarray):
            self._kept.append(word)
            return word.ctypes.data
        return word

    def _instruction(self, step: Step) -> list[int]:
        kernels = library().addresses
        if function := native_function(step):
            (array,) = step.inputs
            return [kernels["native", ""], self._address(array), function.address, array.shape[0]]
        operands, loops, rest = WORDS[step.kind](step)
        words, distance = [kernels[step.kernel], *map(self._address, operands), *map(self._word, rest)], 1
        for count, steps in reversed(loops):
            head = [kernels["repeat", ""], count, len(operands), distance, *steps]
            words, distance = head + words, distance + len(head)
        return words
