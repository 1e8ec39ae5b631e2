"""Run per-sample functions over rows of a table: in cache-sized chunks, traced, and summed over ranks."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from benchsuite.data.ranks import Ranks
from benchsuite.nn.tracing import Program, make_program

Rows = NDArray[np.intp]

CHUNK = 512  # rows whose activations stay in the processor's cache
GRAIN = 8  # chunk sizes are multiples of this, so that few distinct shapes are traced


class Table(dict[str, NDArray[Any]]):
    """Columns by name. They hold this rank's rows, and are no part of a checkpoint."""


class Batch:
    """Some rows of a table, with a tensor attribute for each column."""

    def __init__(self, table: Table, rows: Rows) -> None:
        self._table, self._rows = table, rows
        self._arrays = Table()

    def __getattr__(self, name: str) -> Tensor:
        if name.startswith("_") or name not in self._table:
            raise AttributeError(f"the batch has no field {name!r}; it has {', '.join(self._table)}")
        # Columns are fetched on first use, so only those that a function reads are ever copied.
        self._arrays[name] = self._table[name].take(self._rows, 0)
        with torch._C._DisableTorchDispatch():  # a live input, which the tracer must not take for a constant
            tensor = torch.from_numpy(self._arrays[name])
        setattr(self, name, tensor)
        return tensor

    def __len__(self) -> int:
        return len(self._rows)

    def refill(self, rows: Rows) -> None:
        self._rows = rows
        for name, array in self._arrays.items():
            self._table[name].take(rows, 0, array, "clip")


class _Chunk:
    """A program for chunks of one size. Shorter ones are padded with copies of a row that have no weight."""

    def __init__(self, function: Callable[[Batch, Tensor], Tensor], table: Table, size: int, traced: bool) -> None:
        self.rows, weights = np.zeros(size, np.intp), torch.zeros(size)
        self.weights, self.filled = weights.numpy(), (0, 0.0)
        self.batch = Batch(table, self.rows)
        self.program: Program = make_program(lambda: function(self.batch, weights), traced)

    def __call__(self, rows: Rows, weight: float) -> NDArray[Any]:
        count = len(rows)
        if self.filled != (count, weight):
            self.weights[:count], self.weights[count:], self.filled = weight, 0, (count, weight)
        if count < len(self.rows):
            self.rows[:count], self.rows[count:] = rows, rows[0]
            rows = self.rows
        self.batch.refill(rows)
        return self.program()


class _Chunked:
    def __init__(self, function: Callable[[Batch, Tensor], Tensor], table: Table, traced: bool) -> None:
        self.function, self.table, self.traced = function, table, traced
        self.chunks: dict[int, _Chunk] = {}

    def chunk_for(self, count: int) -> tuple[_Chunk, int]:
        """The program, and its size, that covers `count` rows in equal chunks with least padding."""
        pieces = -(-count // CHUNK) or 1
        size = -(-count // (pieces * GRAIN)) * GRAIN or GRAIN
        if size not in self.chunks:
            self.chunks[size] = _Chunk(self.function, self.table, size, self.traced)
        return self.chunks[size], size


class RowMap(_Chunked):
    """Applies `function(batch)`, which returns a row per sample, to the first rows of a table."""

    def __init__(self, function: Callable[[Batch], Tensor], table: Table, traced: bool) -> None:
        super().__init__(lambda batch, _: function(batch), table, traced)

    def __call__(self, count: int) -> NDArray[np.float32]:
        (chunk, size), rows = self.chunk_for(count), np.arange(count)
        return np.concatenate([chunk(rows[start : start + size], 1).copy() for start in range(0, count, size)])[:count]


class RowMean(_Chunked):
    """Averages over the rows of all ranks. `function(batch, weights)` returns a vector of weighted sums.

    Every row weighs 1 / (rows on all ranks), so one allreduce gives what a single rank would compute.
    """

    def __init__(self, function: Callable[[Batch, Tensor], Tensor], table: Table, ranks: Ranks, traced: bool) -> None:
        super().__init__(function, table, traced)
        self.ranks = ranks

    def __call__(self, rows: Rows, global_count: int) -> NDArray[np.float32]:
        chunk, size = self.chunk_for(len(rows))
        total = chunk(rows[:size], 1 / global_count) if len(rows) else chunk(np.zeros(1, np.intp), 0)
        if len(rows) > size:
            total = total.copy()
            for start in range(size, len(rows), size):
                total += chunk(rows[start : start + size], 1 / global_count)
        return self.ranks.sum(total)
