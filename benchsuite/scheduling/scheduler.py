"""Run a queue of tasks on this machine's cores, GPUs and memory."""

import sys
import time
from collections import Counter
from collections.abc import Iterable
from contextlib import closing
from functools import partial
from typing import Self

from benchsuite.scheduling import limits, mpi, worker
from benchsuite.scheduling.cores import CorePool
from benchsuite.scheduling.processes import Attempt, Processes
from benchsuite.scheduling.queue import Observer, Queue
from benchsuite.scheduling.stopping import deferred_stop
from benchsuite.scheduling.task import Outcome, Task

# Unless tasks name their own: if the user's process has these, so will its tasks. They are safe to import before a
# fork.
HEAVY_LIBRARIES = ("torch", "gymnasium")
TICK = 0.1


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
        queue = Queue(tasks, self._cancelled, observer or Observer(), size=lambda task: task.ranks)
        session = _Session(queue, self.num_cores)
        session.run_here() if self.in_process else session.run()
        return queue.outcomes


def modules_to_preload(tasks: Iterable[Task]) -> list[str]:
    forked = [task for task in tasks if task.ranks == 1]  # ranks are new interpreters, and would only wait
    loaded = [module for module in HEAVY_LIBRARIES if forked and module in sys.modules]
    return list(dict.fromkeys(module for task in forked for module in task.preload)) or loaded


class _Session:
    """One call of `Scheduler.run`."""

    def __init__(self, queue: Queue, num_cores: int) -> None:
        self.queue, self.tasks, self.num_cores = queue, queue.tasks, num_cores
        self.running: dict[Attempt, int] = {}
        self.gpus = Counter(dict.fromkeys(limits.visible_gpus() if any(task.gpu for task in self.tasks) else (), 0))
        self.rank_memory = self.memory_budget = 0  # the most that a rank has needed; what all tasks may hold
        self.measured = float("-inf")

    def run(self) -> None:
        queue = self.queue
        with (
            deferred_stop() as stopping,
            closing(CorePool(self.num_cores)) as pool,
            closing(Processes(modules_to_preload(self.tasks), queue.progressed)) as processes,
        ):
            while self.running or not (stopping() or queue.is_empty):
                if stopping():
                    for attempt in self.running:
                        attempt.interrupt("stopped", None)
                    if not any(attempt.group for attempt in self.running):
                        break  # the server is still importing
                while not stopping() and (index := self.next_index(pool.free)) is not None:
                    self.start(index, pool, processes)
                for attempt in processes.wait(TICK) if self.running or queue.delayed else ():
                    pool.give_back(attempt.cores)
                    self.gpus.subtract([attempt.gpu] if attempt.gpu else [])
                    self.rank_memory = max(self.rank_memory, attempt.peak_memory)
                    ending = worker.Ending(str(attempt.ending), attempt.detail, attempt.raised)
                    queue.conclude_worker(self.running.pop(attempt), ending, stopping())

    def run_here(self) -> None:
        queue = self.queue
        while not queue.is_empty:
            if (index := self.next_index(1)) is None:
                time.sleep(TICK if queue.delayed else 0)
                continue
            if queue.settled_by_look(index):
                continue
            task = self.tasks[index]
            queue.observer.started(task, ())
            worker.listener = partial(queue.progressed, task)
            try:
                ending = worker.attempt(partial(task.target_function, **task.kwargs))
            finally:
                worker.listener = None
            queue.conclude(index, *ending)

    def next_index(self, free_cores: int) -> int | None:
        return self.queue.take(lambda task: task.ranks <= free_cores and self.fits_in_memory(task))

    def fits_in_memory(self, task: Task) -> bool:
        if not self.running:
            return True
        if time.monotonic() > self.measured + TICK * 5:
            held = {attempt: attempt.memory() for attempt in self.running}
            self.rank_memory = max(self.rank_memory, *(size // attempt.task.ranks for attempt, size in held.items()))
            self.memory_budget, self.measured = limits.available_memory() + sum(held.values()), time.monotonic()
        together = [task, *(attempt.task for attempt in self.running)]
        return sum(max(item.memory, item.ranks * self.rank_memory) for item in together) <= self.memory_budget

    def start(self, index: int, pool: CorePool, processes: Processes) -> None:
        task, payload = self.tasks[index], self.queue.payload(index)
        if payload is None:
            return
        attempt = Attempt(task, pool.take(task.ranks), payload)
        if task.gpu:
            attempt.gpu = min(self.gpus, key=self.gpus.__getitem__)
            self.gpus[attempt.gpu] += 1
        self.running[attempt], self.queue.outcomes[index].cores = index, attempt.cores
        processes.start(attempt)
        self.queue.observer.started(task, attempt.cores)
