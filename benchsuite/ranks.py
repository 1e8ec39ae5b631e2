"""The ranks of one run, and which envs each owns. A single rank never loads MPI."""

from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Value = TypeVar("Value")


class Ranks:
    def __init__(self, size: int = 1, num_envs: int = 1) -> None:
        self.size, self.rank, self.num_envs = size, 0, num_envs
        if size > 1:
            from mpi4py import MPI

            self._world, self._in_place = MPI.COMM_WORLD, MPI.IN_PLACE
            self.rank = self._world.rank
        self.local_envs = num_envs // size
        self.envs = slice(self.rank * self.local_envs, (self.rank + 1) * self.local_envs)

    def sum(self, values: NDArray[Any]) -> NDArray[Any]:
        """Add a contiguous array over ranks, in place."""
        if self.size > 1:
            self._world.Allreduce(self._in_place, values)
        return values

    def any(self, flag: bool) -> bool:
        """Whether it is true on any rank."""
        if self.size == 1:
            return flag
        return bool(self.sum(np.array([flag], np.int32))[0])

    def spread_first(self, values: NDArray[Any]) -> None:
        """Overwrite a contiguous array with rank 0's."""
        if self.size > 1:
            self._world.Bcast(values)

    def joined(self, values: NDArray[Any]) -> NDArray[Any]:
        """From (steps, this rank's envs, ...) to (steps, all envs, ...)."""
        if self.size == 1:
            return values
        parts = np.empty((self.size, *values.shape), values.dtype)
        self._world.Allgather(np.ascontiguousarray(values), parts)
        return np.concatenate(parts, axis=1)

    def all(self, value: Value) -> list[Value]:
        """Every rank's value, in rank order."""
        return self._world.allgather(value) if self.size > 1 else [value]

    def gather(self, value: Value) -> list[Value]:
        """Every rank's value on rank 0, and nothing on the others."""
        return (self._world.gather(value) or []) if self.size > 1 else [value]

    def first(self, value: Value) -> Value:
        """Rank 0's value."""
        return self._world.bcast(value) if self.size > 1 else value
