"""The queue: which task starts next, and what follows when one ends. It does not know where tasks run."""

import heapq
import pickle
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable
from functools import partial
from itertools import count
from typing import Any

from benchsuite import pickling
from benchsuite.scheduling import worker
from benchsuite.scheduling.task import Outcome, Task, TryLater

LOOKS_PER_SECOND = 20  # at tasks that asked to be tried later


class Observer:
    """Override any of these to follow a scheduler. They are called in the scheduler's process."""

    def started(self, task: Task, cores: tuple[int, ...]) -> None: ...

    def progressed(self, task: Task, progress: dict[str, Any]) -> None: ...

    def requeued(self, task: Task, error: str | None) -> None: ...

    def ended(self, task: Task, outcome: Outcome) -> None: ...


class Queue:
    """Tasks go by their index. Those of one `size` wait in one line."""

    def __init__(
        self, tasks: list[Task], cancelled: set[Task], observer: Observer, size: Callable[[Task], Hashable]
    ) -> None:
        self.tasks, self.cancelled, self.observer, self.size = tasks, cancelled, observer, size
        self.outcomes = [Outcome(task.id, "stopped") for task in tasks]
        self.lines: dict[Any, list[tuple[int, int]]] = defaultdict(list)  # size -> heap of (turn, index)
        self.delayed: list[tuple[float, int]] = []
        self.turns = count(len(tasks))
        self.lined_up: set[int] = set()  # the lines keep those that were taken out of turn, until they are first
        self.kin: dict[Hashable, dict[int, None]] = defaultdict(dict)  # of those, the ones that may be packed
        self.excused: Counter[int] = Counter()  # deaths that other tasks may have caused
        for index in range(len(tasks)):
            self.line_up(index, turn=index)

    @property
    def is_empty(self) -> bool:
        return not self.delayed and not any(self.lines.values())

    def line_up(self, index: int, turn: int) -> None:
        task = self.tasks[index]
        heapq.heappush(self.lines[self.size(task)], (turn, index))
        self.lined_up.add(index)
        if task.pack > 1 and task.ranks == 1:
            self.kin[task.kin][index] = None

    def _taken(self, index: int) -> int:
        self.lined_up.remove(index)
        self.kin[self.tasks[index].kin].pop(index, None)
        return index

    def _is_waiting(self, index: int) -> bool:
        return index in self.lined_up and self.tasks[index] not in self.cancelled

    def take(self, fits: Callable[[Task], bool]) -> int | None:
        """The earliest task that fits. Smaller tasks may pass one that does not."""
        while self.delayed and self.delayed[0][0] <= time.monotonic():
            self.line_up(heapq.heappop(self.delayed)[1], next(self.turns))
        for line in self.lines.values():
            while line and not self._is_waiting(line[0][1]):
                heapq.heappop(line)
        for line in sorted(filter(None, self.lines.values()), key=lambda line: line[0]):
            if fits(self.tasks[line[0][1]]):
                return self._taken(heapq.heappop(line)[1])
        return None

    def take_kin(self, task: Task, fits: Callable[[Task], bool]) -> int | None:
        """The earliest that may share a process with `task`, if it fits."""
        index = next(filter(self._is_waiting, self.kin[task.kin]), None)
        return self._taken(index) if index is not None and fits(self.tasks[index]) else None

    def settled_by_look(self, index: int) -> bool:
        try:
            known = None if self.outcomes[index].attempts else self.tasks[index].look()
        except TryLater:
            self.conclude(index, "later", None)
            return True
        if known:
            self.outcomes[index] = known
            self.observer.ended(self.tasks[index], known)
        return known is not None

    def payload(self, index: int) -> bytes | None:
        """What a worker needs to make the task. None if no worker is to be started for it."""
        if self.settled_by_look(index):
            return None
        task = self.tasks[index]
        pickled = worker.attempt(lambda: pickling.dumps((task.target_function, dict(task.kwargs))))
        if pickled.kind != "done":
            self.conclude(index, "failed", f"The task can't be sent to a worker.\n{pickled.detail}")
            return None
        return bytes(pickled.detail)

    def progressed(self, task: Task, progress: dict[str, Any]) -> None:
        if progress:  # without any, it was only a sign of life
            self.observer.progressed(task, progress)

    def conclude_worker(self, index: int, ending: worker.Ending, is_stopping: bool) -> None:
        """As `conclude`, for what a worker's process left."""
        if ending.kind == "done":
            ending = worker.attempt(partial(pickle.loads, ending.detail))
        elif ending.kind in ("died", "stopped") and is_stopping:  # a sweep's signal may reach its workers first
            ending = worker.Ending("stopped")
        elif ending.kind in ("died", "stopped"):
            ending = worker.Ending("died", ending.detail or "The task was stopped by a signal.", ending.raised)
        self.conclude(index, *ending)

    def conclude(self, index: int, ending: str, detail: Any, raised: tuple[str, ...] = ()) -> None:
        task, outcome = self.tasks[index], self.outcomes[index]
        if ending == "later":
            heapq.heappush(self.delayed, (time.monotonic() + max(1, len(self.delayed) / LOOKS_PER_SECOND), index))
            return self.observer.requeued(task, None)
        outcome.attempts += 1
        if ending == "died" and outcome.attempts <= task.retries + self.excused[index]:
            self.line_up(index, turn=index)
            return self.observer.requeued(task, detail)
        if ending == "done":
            outcome.status, outcome.value = "done", detail
        elif ending != "stopped":
            outcome.status, outcome.error, outcome.raised = "failed", detail, raised
        return self.observer.ended(task, outcome)
