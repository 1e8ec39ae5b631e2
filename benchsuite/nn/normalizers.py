"""Running statistics over all ranks, and the two normalisers built on them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchsuite.ranks import Ranks
from benchsuite.saving.state import Stateful

# Normalised values are clipped, because early statistics can be far off.
LOWEST, HIGHEST = np.array(-10, np.float32), np.array(10, np.float32)
EPSILON = 1e-8


def moments(rows: NDArray[Any], ranks: Ranks) -> tuple[int, NDArray[np.float64], NDArray[np.float64]]:
    """The count, mean and variance of the rows of all ranks, which hold equally many."""
    count = len(rows) * ranks.size
    mean = ranks.sum(np.atleast_1d(np.add.reduce(rows, 0, np.float64))) / count
    return count, mean, ranks.sum(np.atleast_1d(np.add.reduce(np.square(rows - mean), 0))) / count


class RunningMoments(Stateful):
    def __init__(self, size: int) -> None:
        self.count, self.mean, self.variance = 0, np.zeros(size), np.ones(size)

    def update(self, rows: NDArray[Any], ranks: Ranks) -> None:
        count, mean, variance = moments(rows, ranks)
        self.count += count
        share, shift = count / self.count, mean - self.mean
        self.variance = (1 - share) * (self.variance + share * shift**2) + share * variance
        self.mean = self.mean + share * shift


class ObservationNormalizer(RunningMoments):
    """Leaves observations as they are until its first update. With `columns`, only those ever change."""

    def __init__(self, size: int, columns: NDArray[np.intp] | None = None) -> None:
        super().__init__(size if columns is None else len(columns))
        self.shift, self.scale = np.zeros(len(self.mean), np.float32), np.ones(len(self.mean), np.float32)
        self._columns = columns

    def update(self, rows: NDArray[Any], ranks: Ranks) -> None:
        if len(self.mean):
            super().update(rows if self._columns is None else rows[:, self._columns], ranks)
            self.shift[:], self.scale[:] = self.mean, (self.variance + EPSILON) ** -0.5

    def __call__(self, observations: NDArray[Any], out: NDArray[Any]) -> None:
        if self.count and self._columns is None:
            self._standardize(observations, out)
            return
        out[...] = observations
        if self.count:
            part = observations[:, self._columns]
            out[:, self._columns] = self._standardize(part, part)

    def _standardize(self, values: NDArray[Any], out: NDArray[Any]) -> NDArray[Any]:
        np.multiply(np.subtract(values, self.shift, out), self.scale, out)
        np.minimum(np.maximum(out, LOWEST, out=out), HIGHEST, out=out)
        return out

    def applied(self, scratch: NDArray[Any]) -> NDArray[Any]:
        """Normalise an array in place, and return it."""
        if self.count:
            self(scratch, scratch)
        return scratch
