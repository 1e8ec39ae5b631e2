"""Sampling in proportion to priorities (https://arxiv.org/abs/1511.05952)."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchsuite.saving.state import Stateful

Array = NDArray[Any]
FAN = 32  # children per node: a wide tree takes few NumPy calls


class Priorities(Stateful):
    """A tree of sums. They are added up anew at each change, so no rounding error builds up."""

    def __init__(self, size: int) -> None:
        self.highest = 1.0
        self.levels = [np.zeros(-(-size // FAN) * FAN)]  # from the leaves up
        while len(self.levels[-1]) > FAN:
            self.levels.append(np.zeros(-(-len(self.levels[-1]) // FAN**2) * FAN))

    def set(self, places: Array, priorities: Any) -> None:
        self.levels[0][places] = priorities
        self.highest = max(self.highest, float(np.max(priorities, initial=0)))
        for children, parents in zip(self.levels, self.levels[1:]):
            places = places // FAN
            parents[places] = children.reshape(-1, FAN)[places].sum(1)

    def sample(self, fractions: Array) -> tuple[Array, Array]:
        """The places, and their priorities, at these fractions (from 0 to below 1) of the cumulative sum."""
        places = np.zeros(len(fractions), np.intp)
        remaining = fractions * self.levels[-1].sum()
        rows = np.arange(len(fractions))
        for level in reversed(self.levels):
            children = level.reshape(-1, FAN)[places]
            sums = children.cumsum(1)
            remaining = np.clip(remaining, 0, np.nextafter(sums[:, -1], 0))  # rounding must not lead to an empty child
            child = (sums <= remaining[:, None]).sum(1)
            remaining, places = remaining - (sums[rows, child] - children[rows, child]), places * FAN + child
        return places, self.levels[0][places]
