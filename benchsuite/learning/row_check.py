"""Decide whether a function of a batch may take the fast path.

Chunks, padding and ranks all assume that a row's result depends on that row alone, and that calling the function more
often changes nothing. Where that is not shown, eager torch runs it once on each whole batch, from then on.
"""

from collections.abc import Callable

from torch import Tensor

from benchsuite.compile import PROBE_ROWS, Guards, Untraceable, couples_rows, note, record_pure
from benchsuite.learning.tables import Table

CALLS_PER_RECORDING = 32  # eager calls that take as long as examining and recording a function again
FREE_RECORDINGS = 4  # in an epoch


class RowCheck:
    def __init__(self, on_rows: Callable[[int], Callable[[], Tensor]], table: Table) -> None:
        """`on_rows` binds the function to a batch of so many rows."""
        self.on_rows, self.table, self.scrutiny = on_rows, table, table.scrutiny
        self.guards: Guards | None = None
        self.epoch, self.calls, self.changes = -1, 0, 0
        if self.scrutiny:
            self.place = len(self.scrutiny.whole)
            self.scrutiny.whole.append(not table.traced)

    @property
    def whole(self) -> bool:
        return self.scrutiny is not None and self.scrutiny.whole[self.place]

    def needs_whole_batches(self, rows: int) -> bool:
        """Under scrutiny, ask it before each call, on all ranks."""
        assert self.scrutiny is not None
        if self.whole:
            return True
        if self.epoch != self.scrutiny.epoch:  # counted by epoch, so that a resumed run decides the same
            self.epoch, self.calls, self.changes = self.scrutiny.epoch, 0, 0
        reasons = [reason for reason in self.table.ranks.all(self.objection(rows)) if reason]
        self.calls += 1
        if reasons:
            note(f"A part of this run takes whole batches in eager torch, because {reasons[0]}.")
            self.scrutiny.whole[self.place] = True
        return bool(reasons)

    def objection(self, rows: int) -> str | None:
        if self.guards and self.guards.hold():
            return None
        self.changes += self.calls > 0
        if self.changes > FREE_RECORDINGS + self.calls / CALLS_PER_RECORDING:
            return "it reads a Python value that changes too often for tracing to pay"
        try:
            self.guards = Guards()
            record_pure(self.on_rows(PROBE_ROWS), self.guards)
        except Untraceable as reason:
            return str(reason)
        return "it may couple samples" if couples_rows(self.on_rows, rows, self.table.length) else None
