"""The gradient of a mean per-sample loss, made fast without changing a user's maths.

Chunks, padding and ranks all assume that a row's loss depends on that row alone, and a trace assumes
that the Python code does the same each time. A user's loss is examined before every update. If it
breaks either assumption, eager torch runs it on whole mini-batches from then on.
"""

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from benchsuite.data.state import Stateful
from benchsuite.data.tables import Rows, Table
from benchsuite.errors import BadInput
from benchsuite.nn.batches import Batch, RowMean
from benchsuite.nn.networks import Weights
from benchsuite.nn.tracing import Recording, Untraceable, check_kernels, note, record

PROBE_ROWS = 53  # a size that no other axis is likely to have, so the row axis can be followed through a trace


class LossGradient(Stateful):
    """Call it with the global rows of a mini-batch. It returns the flat gradient, followed by the loss."""

    def __init__(
        self, loss: Callable[[Batch], Tensor], weights: Weights, table: Table, namespaces: list[dict[str, Any]]
    ) -> None:
        """`namespaces` hold the Python state that a user's loss can change. Built-in losses have none."""
        self.whole = False
        self._loss, self._weights, self._table, self._namespaces = loss, weights, table, namespaces
        self._mean = RowMean(lambda batch, weight: self._with_gradient(loss(batch).dot(weight)), table)
        self._probes = [Batch(table, np.zeros(size, np.intp)) for size in (PROBE_ROWS, PROBE_ROWS + 6)]
        self._recording: Recording | None = None

    def __call__(self, rows: Rows) -> NDArray[np.float32]:
        if not self.whole:
            return self._mean(rows)
        batch = Batch(self._all_rows, rows)
        if (loss := self._loss(batch)).numel() not in (1, len(batch)):
            raise BadInput(
                "A loss must be a number per sample, or one in all. "
                f"For {len(batch)} samples it has the shape {tuple(loss.shape)}."
            )
        # Rank 0's result counts, since such a loss may draw random numbers.
        return self._table.ranks.first(self._with_gradient(loss.mean()).cpu().numpy())

    def _with_gradient(self, loss: Tensor) -> Tensor:
        return torch.cat([*self._weights.gradient(loss), loss.detach().reshape(1)])

    def prepare(self) -> None:
        """Call this when the table has new rows, before the steps of an update."""
        if (
            self._namespaces
            and not self.whole
            and (reasons := list(filter(None, self._table.ranks.all(self._objection()))))
        ):
            note(f"The loss runs eagerly on whole mini-batches, because {reasons[0]}.")
            self.whole = True
        if self.whole:
            self._all_rows = self._table.of_all_ranks()

    def _objection(self) -> str | None:
        """Why this loss can't take the fast path now, if it can't."""
        if self._table.length > 1 or self._table.device != "cpu":
            return "a loss of your own can be examined only for feed-forward networks on the CPU"
        probe = self._probes[0]
        probe.refill(np.arange(PROBE_ROWS) % max(1, self._table.filled))
        try:
            with _restored(self._namespaces) as changed:
                recording = record(lambda: self._loss(probe))
                if changed():
                    return "it changes Python state"
                if recording == self._recording:
                    return None
                if recording != record(lambda: self._loss(probe)):
                    return "it reads Python state that changes from call to call"
                other_size = record(lambda: self._loss(self._probes[1]))
            check_kernels(recording.operations)
        except Untraceable as reason:
            return str(reason)
        if couples_rows(recording, other_size):
            return "it couples samples"
        # New, or changed since the last update, as a scheduled coefficient does: trace it again.
        self._recording = recording
        self._mean.chunks.clear()
        return None


def couples_rows(recording: Recording, larger: Recording) -> bool:
    """Whether a row's result can depend on other rows, on its place, or on the number of rows.

    It can't if the two recordings, made on batches of different sizes, differ in nothing but one
    axis of each tensor, and every operator that reads whole rows carries that axis through.
    """
    assert recording.result is not None
    if recording.result.shape != (PROBE_ROWS,) or len(recording.operations) != len(larger.operations):
        return True
    by_row: set[int] = set()  # blocks that hold a part for each row
    for small, large in zip(recording.operations, larger.operations):
        windows = list(zip((*small.inputs(), small.output), (*large.inputs(), large.output)))
        row_axes = [
            [axis for axis, (a, b) in enumerate(zip(one.shape, other.shape)) if a != b] for one, other in windows
        ]
        by_row.update(
            one.block for one, other in windows if recording.blocks[one.block].size != larger.blocks[other.block].size
        )
        if small.name != large.name or _numbers(small.arguments) != _numbers(large.arguments):
            return True
        for (window, _), axes in zip(windows, row_axes):
            if window.block in by_row and [window.shape[axis] for axis in axes] != [PROBE_ROWS]:
                return True  # some rows only, or rows against rows
        if any(row_axes[:-1]) and not row_axes[-1]:
            return True  # a reduction over rows
        if small.name == "log_softmax" and small.arguments["dim"] % len(small.output.shape) in row_axes[-1]:
            return True
        if small.name in ("mm", "mv", "addmm") and 0 in row_axes[-2]:
            return True  # a product that sums over rows
    return False


def _numbers(arguments: dict[str, Any]) -> list[Any]:
    """The Python numbers among an operator's arguments. A constant counts as one if it is the same all over."""
    if content := arguments.get("content"):
        return [content[:8] if content == (content[:8] * len(content))[: len(content)] else content]
    return [value for value in arguments.values() if isinstance(value, int | float)]


@contextmanager
def _restored(namespaces: list[dict[str, Any]]) -> Iterator[Callable[[], bool]]:
    """Undo what extra calls of a loss do to Python state. The value tells whether they did anything."""
    bindings = [dict(namespace) for namespace in namespaces]
    contents = [
        (value, copy.copy(value)) for names in bindings for value in names.values() if type(value) in (list, dict)
    ]
    saved = [*zip(namespaces, bindings), *contents]

    def differs(now: Any, before: Any) -> bool:
        values = (now.values(), before.values()) if isinstance(now, dict) else (now, before)
        return len(now) != len(before) or any(new is not old for new, old in zip(*values))

    try:
        yield lambda: any(differs(*pair) for pair in saved)
    finally:
        for now, before in saved:
            if differs(now, before):
                now.update(before) if isinstance(now, dict) else now.__setitem__(slice(None), before)
                for key in now.keys() - before.keys() if isinstance(now, dict) else ():
                    del now[key]
