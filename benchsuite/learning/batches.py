"""Run per-sample functions over rows of a table: in cache-sized chunks, traced, and summed over ranks."""

import math
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from benchsuite.compile import Guards, Live, Program, aligned, make_program
from benchsuite.learning.row_check import RowCheck
from benchsuite.learning.tables import Rows, Table

CHUNK = 512  # samples whose activations stay in the processor's cache
CHUNK_NUMBERS = 2**22  # of a wide column, such as images: larger tensors cost a page fault for each page
GRAIN = 8  # chunk sizes are multiples of this, so that few distinct shapes are traced


class Batch(Live):
    """Some rows of a table, with a tensor attribute for each column. Each row is `length` consecutive samples."""

    def __init__(self, table: Table, rows: Rows) -> None:
        self._table, self._samples, self.length = table, table.samples(rows), table.length
        self._arrays: dict[str, NDArray[Any]] = {}

    def __getattr__(self, name: str) -> Tensor:
        if name.startswith("_") or name not in self._table.columns:
            raise AttributeError(f"the batch has no field {name!r}; it has {', '.join(self._table.columns)}")
        # Columns are fetched on first use, so only those that a function reads are ever copied.
        if name not in self._arrays:
            self._arrays[name] = aligned(self._table.columns[name].take(self._samples, 0))
        with torch._C._DisableTorchDispatch():  # a live input, which the tracer must not take for a constant
            tensor = torch.from_numpy(self._arrays[name])
        if self._table.device == "cpu":
            setattr(self, name, tensor)
        return tensor.to(self._table.device)

    def __len__(self) -> int:
        return len(self._samples)

    def refill(self, rows: Rows) -> None:
        self._samples, columns = self._table.samples(rows), self._table.columns
        for name, array in self._arrays.items():
            columns[name].take(self._samples, 0, array, "clip")


class _Chunk:
    """A program for chunks of one size. Shorter ones are padded with copies of a row that have no weight."""

    def __init__(
        self, function: Callable[[Batch, Tensor], Tensor], table: Table, size: int, guards: Guards | None
    ) -> None:
        self.rows, weights = np.zeros(size, np.intp), torch.zeros(size * table.length)
        self.weights, self.filled = weights.numpy().reshape(size, -1), (0, 0.0)
        self.batch = Batch(table, self.rows)
        self.program: Program = make_program(
            lambda: function(self.batch, weights.to(table.device)), table.traced, checked=guards or False
        )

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
    def __init__(
        self, function: Callable[[Batch, Tensor], Tensor], table: Table, per_sample: Callable[[Batch], Tensor]
    ) -> None:
        """`per_sample` runs all the code of `function` that a user can replace, and gives something for each sample."""
        self.function, self.table = function, table
        self.check = RowCheck(lambda size: partial(per_sample, Batch(table, np.zeros(size, np.intp))), table)
        self.chunks: dict[int, _Chunk] = {}
        self.guards: Guards | None = None  # under which the chunks were recorded

    @cached_property
    def most(self) -> int:
        """The rows of the largest chunk."""
        if self.table.device != "cpu":
            return 16 * CHUNK
        width = max(math.prod(column.shape[1:]) for column in self.table.columns.values())
        return max(GRAIN, min(CHUNK, CHUNK_NUMBERS // width) // self.table.length)

    def chunk_for(self, count: int) -> tuple[_Chunk, int]:
        """The program, and its size, that covers `count` rows in equal chunks with least padding."""
        pieces = -(-count // self.most) or 1
        size = -(-count // (pieces * GRAIN)) * GRAIN or GRAIN
        if self.guards is not self.check.guards:
            self.chunks, self.guards = {}, self.check.guards
        if size not in self.chunks:
            self.chunks[size] = _Chunk(self.function, self.table, size, self.guards)
        return self.chunks[size], size


class RowMap(_Chunked):
    """Applies `function(batch)`, which returns something for each sample, to local rows.

    The next call may overwrite the result.
    """

    def __init__(self, function: Callable[[Batch], Tensor], table: Table) -> None:
        self.per_sample = torch.no_grad()(function)
        super().__init__(lambda batch, _: self.per_sample(batch), table, self.per_sample)

    def on_whole_batch(self, rows: Rows) -> NDArray[Any]:
        """All ranks compute on the rows of all, and rank 0's result counts, since it may draw random numbers."""
        table, ranks, samples = self.table, self.table.ranks, self.table.samples(rows)
        if ranks.size == 1:
            return self.per_sample(Batch(table, rows)).cpu().numpy()
        own = {name: column.take(samples, 0, mode="clip") for name, column in table.columns.items()}
        parts, counts = ranks.all(own), ranks.all(len(samples))
        columns = {name: np.concatenate([part[name] for part in parts]) for name in own}
        batch = Batch(Table(ranks, False, table.device, table.length, columns), np.arange(sum(counts) // table.length))
        first = sum(counts[: ranks.rank])
        return ranks.first(self.per_sample(batch).cpu().numpy())[first : first + len(samples)]

    def __call__(self, rows: Rows) -> NDArray[Any]:
        if self.table.scrutiny and self.check.needs_whole_batches(min(len(rows), self.most)):
            return self.on_whole_batch(rows)
        (chunk, size), samples = self.chunk_for(len(rows)), len(rows) * self.table.length
        if len(rows) <= size:
            return chunk(rows if len(rows) else np.zeros(1, np.intp), 1)[:samples]
        return np.concatenate([chunk(rows[start : start + size], 1).copy() for start in range(0, len(rows), size)])[
            :samples
        ]


class RowMean(_Chunked):
    """Averages over global rows. `function(batch, weights)` returns a vector of weighted sums.

    Every sample weighs 1 / (samples on all ranks), so one allreduce gives what a single rank would compute.
    """

    def __call__(self, global_rows: Rows) -> NDArray[np.float32]:
        weight = 1 / (len(global_rows) * self.table.length)
        if self.table.scrutiny and self.check.needs_whole_batches(min(len(global_rows), 4 * self.most)):
            batch = Batch(self.table.of_all_ranks(), global_rows)
            result = self.function(batch, torch.full((len(batch),), weight, device=self.table.device))
            return self.table.ranks.first(result.detach().cpu().numpy())
        rows = self.table.own(global_rows)
        chunk, size = self.chunk_for(len(rows))
        total = chunk(rows[:size], weight) if len(rows) else chunk(np.zeros(1, np.intp), 0)
        if len(rows) > size:
            total = total.copy()
            for start in range(size, len(rows), size):
                total += chunk(rows[start : start + size], weight)
        return self.table.ranks.sum(total)
