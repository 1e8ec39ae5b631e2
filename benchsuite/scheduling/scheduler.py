"""The queue: which task starts next, on which cores, and what follows when one ends."""

import heapq
import pickle
import signal
import sys
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from itertools import count
from typing import Any, Self

import cloudpickle

from benchsuite.scheduling import limits, mpi, worker
from benchsuite.scheduling.cores import CorePool
from benchsuite.scheduling.processes import Attempt, Processes
from benchsuite.scheduling.task import Outcome, Task, TryLater

# Unless tasks name their own: if the user's process has these, so will its tasks. They are safe to import before a
# fork.
HEAVY_LIBRARIES = ("torch", "gymnasium")
TICK = 0.1
LOOKS_PER_SECOND = 20  # at tasks that asked to be tried later


class Observer:
    """Override any of these to follow a scheduler. They are called in the scheduler's process."""

    def started(self, task: Task, cores: tuple[int, ...]) -> None: ...

    def progressed(self, task: Task, progress: dict[str, Any]) -> None: ...

    def requeued(self, task: Task, error: str | None) -> None: ...

    def ended(self, task: Task, outcome: Outcome) -> None: ...


class Scheduler:
    """Runs tasks, each in a process of its own that is pinned to cores of its own.

    With `in_process`, tasks run one by one in the calling process, where a debugger can follow them.
    """

    def __init__(self, num_cores: int | None = None, *, in_process: bool = False) -> None:
        usable = limits.usable_cores()
        if num_cores is not None and (type(num_cores) is not int or num_cores < 1):
            raise ValueError(f"num_cores must be a whole number from 1, not {num_cores!r}.")
        if num_cores and num_cores > usable:
            raise ValueError(
                f"num_cores is {num_cores}, but this process may use only {usable}. Ask for {usable} or fewer cores."
            )
        self.num_cores, self.in_process = num_cores or usable, in_process
        self.tasks: list[Task] = []
        self._cancelled: set[Task] = set()

    def fill(self, tasks: Iterable[Task]) -> Self:
        """Add tasks to the queue."""
        tasks = list(tasks)
        for task in tasks:
            if not isinstance(task, Task):
                raise ValueError(f"The scheduler takes Task objects, not {task!r}.")
            if task.ranks > self.num_cores:
                raise ValueError(
                    f"Task {task.id!r} has {task.ranks} ranks, but there are only {self.num_cores} cores. "
                    "Use fewer ranks or more cores."
                )
            if task.ranks > 1 and self.in_process:
                raise ValueError(
                    f"Task {task.id!r} has {task.ranks} ranks, but in_process runs only tasks of one rank."
                )
        if any(task.ranks > 1 for task in tasks):
            mpi.launcher()
        if any(task.gpu for task in tasks) and not limits.visible_gpus():
            raise ValueError(
                "A task needs a GPU, but this machine shows none. Run on the CPU, or on a machine with an NVIDIA GPU."
            )
        self.tasks += tasks
        return self

    def cancel(self, tasks: Iterable[Task]) -> None:
        """Start none of these tasks from now on. An observer may call this."""
        self._cancelled.update(tasks)

    def run(self, observer: Observer | None = None) -> list[Outcome]:
        """Run and empty the queue. Returns an outcome per task, in order.

        Ctrl-C or SIGTERM lets running tasks save their work, then takes its usual effect.
        """
        tasks, self.tasks, self._cancelled = self.tasks, [], set()
        session = _Session(tasks, self.num_cores, self._cancelled, observer or Observer())
        session.run_here() if self.in_process else session.run()
        return session.outcomes


class _Session:
    """One call of `Scheduler.run`."""

    def __init__(self, tasks: list[Task], num_cores: int, cancelled: set[Task], observer: Observer) -> None:
        self.tasks, self.num_cores, self.cancelled, self.observer = tasks, num_cores, cancelled, observer
        self.outcomes = [Outcome(task.id, "stopped") for task in tasks]
        self.queues: dict[int, list[tuple[int, int]]] = defaultdict(list)  # ranks -> heap of (turn, index)
        self.delayed: list[tuple[float, int]] = []
        self.running: dict[Attempt, int] = {}
        self.turns = count(len(tasks))
        self.gpus = Counter(dict.fromkeys(limits.visible_gpus() if any(task.gpu for task in tasks) else (), 0))
        self.rank_memory = self.memory_budget = 0  # the most that a rank has needed; what all tasks may hold
        self.measured = float("-inf")
        for index, task in enumerate(tasks):
            self.queues[task.ranks].append((index, index))

    def run(self) -> None:
        forked = [task for task in self.tasks if task.ranks == 1]  # ranks are new interpreters, and would only wait
        loaded = [module for module in HEAVY_LIBRARIES if forked and module in sys.modules]
        preload = dict.fromkeys(module for task in forked for module in task.preload) or loaded
        with (
            _deferred_stop() as stopping,
            closing(CorePool(self.num_cores)) as pool,
            closing(Processes(preload, self.progressed)) as processes,
        ):
            while self.running or (not stopping() and (self.delayed or any(self.queues.values()))):
                if stopping():
                    for attempt in self.running:
                        attempt.interrupt("stopped", None)
                    if not any(attempt.group for attempt in self.running):
                        break  # the server is still importing
                while not stopping() and (index := self.next_index(pool.free)) is not None:
                    self.start(index, pool, processes)
                for attempt in processes.wait(TICK) if self.running or self.delayed else ():
                    pool.give_back(attempt.cores)
                    self.gpus.subtract([attempt.gpu] if attempt.gpu else [])
                    self.rank_memory = max(self.rank_memory, attempt.peak_memory)
                    ending, detail, raised = attempt.ending, attempt.detail, attempt.raised
                    if ending in ("died", "stopped"):  # the signal that stops a sweep may reach its workers first
                        ending, detail = (
                            ("stopped", None) if stopping() else ("died", detail or "The task was stopped by a signal.")
                        )
                    if ending == "done":
                        ending, detail, raised = worker.attempt(partial(pickle.loads, detail))
                    self.conclude(self.running.pop(attempt), str(ending), detail, raised)

    def run_here(self) -> None:
        while self.delayed or any(self.queues.values()):
            if (index := self.next_index(1)) is None:
                time.sleep(TICK if self.delayed else 0)
                continue
            if self.settled_by_look(index):
                continue
            task = self.tasks[index]
            self.observer.started(task, ())
            worker.listener = partial(self.progressed, task)
            try:
                ending, detail, raised = worker.attempt(partial(task.target_function, **task.kwargs))
            finally:
                worker.listener = None
            self.conclude(index, ending, detail, raised)

    def progressed(self, task: Task, progress: dict[str, Any]) -> None:
        if progress:  # without any, it was only a sign of life
            self.observer.progressed(task, progress)

    def next_index(self, free_cores: int) -> int | None:
        """Take the earliest task that fits. Smaller tasks may pass one that does not."""
        while self.delayed and self.delayed[0][0] <= time.monotonic():
            index = heapq.heappop(self.delayed)[1]
            heapq.heappush(self.queues[self.tasks[index].ranks], (next(self.turns), index))
        for queue in self.queues.values():
            while queue and self.tasks[queue[0][1]] in self.cancelled:
                heapq.heappop(queue)
        for queue in sorted(queue[:1] for ranks, queue in self.queues.items() if queue and ranks <= free_cores):
            if self.fits_in_memory(task := self.tasks[queue[0][1]]):
                return heapq.heappop(self.queues[task.ranks])[1]
        return None

    def fits_in_memory(self, task: Task) -> bool:
        if not self.running:
            return True
        if time.monotonic() > self.measured + TICK * 5:
            held = {attempt: attempt.memory() for attempt in self.running}
            self.rank_memory = max(self.rank_memory, *(size // attempt.task.ranks for attempt, size in held.items()))
            self.memory_budget, self.measured = limits.available_memory() + sum(held.values()), time.monotonic()
        together = [task, *(attempt.task for attempt in self.running)]
        return sum(max(item.memory, item.ranks * self.rank_memory) for item in together) <= self.memory_budget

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

    def start(self, index: int, pool: CorePool, processes: Processes) -> None:
        task = self.tasks[index]
        if self.settled_by_look(index):
            return None
        ending, payload, _ = worker.attempt(lambda: cloudpickle.dumps((task.target_function, dict(task.kwargs))))
        if ending != "done":
            return self.conclude(index, "failed", f"The task can't be sent to a worker.\n{payload}")
        attempt = Attempt(task, pool.take(task.ranks), payload)
        if task.gpu:
            attempt.gpu = min(self.gpus, key=self.gpus.__getitem__)
            self.gpus[attempt.gpu] += 1
        self.running[attempt], self.outcomes[index].cores = index, attempt.cores
        processes.start(attempt)
        return self.observer.started(task, attempt.cores)

    def conclude(self, index: int, ending: str, detail: Any, raised: tuple[str, ...] = ()) -> None:
        task, outcome = self.tasks[index], self.outcomes[index]
        if ending == "later":
            heapq.heappush(self.delayed, (time.monotonic() + max(1, len(self.delayed) / LOOKS_PER_SECOND), index))
            return self.observer.requeued(task, None)
        outcome.attempts += 1
        if ending == "died" and outcome.attempts <= task.retries:
            heapq.heappush(self.queues[task.ranks], (index, index))
            return self.observer.requeued(task, detail)
        if ending == "done":
            outcome.status, outcome.value = "done", detail
        elif ending != "stopped":
            outcome.status, outcome.error, outcome.raised = "failed", detail, raised
        return self.observer.ended(task, outcome)


@contextmanager
def _deferred_stop() -> Iterator[Callable[[], bool]]:
    """Hold back the first Ctrl-C or SIGTERM until the block is over. A second Ctrl-C ends it at once."""
    received: list[int] = []

    def receive(number: int, _: Any) -> None:
        if received and number == signal.SIGINT:
            raise KeyboardInterrupt
        received.append(number)

    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    previous = {number: signal.signal(number, receive) for number in numbers}
    try:
        yield lambda: bool(received)
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
    if received:
        if not callable(previous[signal.Signals(received[0])]):  # leave through `finally` blocks, not on the spot
            raise KeyboardInterrupt if received[0] == signal.SIGINT else SystemExit(128 + received[0])
        signal.raise_signal(received[0])
