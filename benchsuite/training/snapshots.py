"""Which finished epoch is kept in memory, to be written when a checkpoint is due or the run is stopped."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

# Epochs go without a snapshot once these are used up, so state that keeps growing costs no more than linear time.
FREE_SECONDS = 2
LARGEST_SHARE = 0.05  # of the run's time


class Snapshots:
    """With `verified`, a snapshot waits for the outcome of the next epoch, which a resumed run must repeat."""

    def __init__(self, verified: bool) -> None:
        self.verified = verified
        self.waiting: dict[str, Any] | None = None
        self.unsaved: dict[str, Any] | None = None
        self.started, self.spent = time.perf_counter(), 0.0

    @property
    def due(self) -> bool:
        return self.spent <= FREE_SECONDS + LARGEST_SHARE * (time.perf_counter() - self.started)

    @contextmanager
    def timed(self) -> Iterator[None]:
        began = time.perf_counter()
        yield
        self.spent += time.perf_counter() - began

    def keep(self, snapshot: dict[str, Any]) -> None:
        if self.verified and not snapshot["stop_reason"]:
            self.waiting = snapshot
        else:
            self.unsaved = snapshot

    def followed_by(self, outcome: int) -> None:
        if self.waiting:
            self.unsaved, self.waiting = self.waiting | {"next_outcome": outcome}, None
