"""Run a queue of tasks on this machine's cores, GPUs and memory."""

import pickle
import sys
import time
from collections.abc import Callable, Hashable, Iterable
from contextlib import closing
from functools import partial
from typing import Any, Self

from benchsuite.scheduling import limits, mpi, worker
from benchsuite.scheduling.cores import CorePool
from benchsuite.scheduling.gpus import GPUPool
from benchsuite.scheduling.packs import Pack
from benchsuite.scheduling.processes import Attempt, Processes
from benchsuite.scheduling.queue import Observer, Queue
from benchsuite.scheduling.stopping import deferred_stop
from benchsuite.scheduling.task import Outcome, OutOfGPUMemory, Task, full_name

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
        self.running: dict[Attempt, list[int]] = {}  # the tasks of each that have not ended
        self.gpus = GPUPool(limits.visible_gpus() if any(task.gpu for task in self.tasks) else ())
        self.pack_limits: dict[Hashable, int] = {}  # by kin, after a pack has died
        self.rank_memory = self.memory_budget = 0  # the most that a rank has needed; what all tasks may hold
        self.measured = float("-inf")

    def run(self) -> None:
        queue = self.queue
        with (
            deferred_stop() as stopping,
            closing(CorePool(self.num_cores)) as pool,
            closing(Processes(modules_to_preload(self.tasks), self.progressed)) as processes,
        ):
            self.is_stopping: Callable[[], bool] = stopping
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
                    self.finish(attempt)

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
        def fits(task: Task) -> bool:
            return task.ranks <= free_cores and (not task.gpu or self.gpus.room > 0) and self.fits_in_memory(task)

        return self.queue.take(fits)

    def fits_in_memory(self, task: Task, beside: int = 0) -> bool:
        """`beside` is the memory of the tasks that it would join in a pack."""
        if not self.running and not beside:
            return True
        if time.monotonic() > self.measured + TICK * 5:
            held = {attempt: attempt.memory() for attempt in self.running}
            by_rank = [size // attempt.task.ranks for attempt, size in held.items()]
            self.rank_memory = max([self.rank_memory, *by_rank])
            self.memory_budget, self.measured = limits.available_memory() + sum(held.values()), time.monotonic()
        together = [task, *(attempt.task for attempt in self.running)]
        return beside + sum(max(item.memory, item.ranks * self.rank_memory) for item in together) <= self.memory_budget

    def start(self, index: int, pool: CorePool, processes: Processes) -> None:
        payloads = self.payloads_from(index)
        if not payloads:
            return
        members = {index: self.tasks[index] for index in payloads}
        task, payload = self.tasks[index], payloads[index]
        if len(members) > 1:
            task = Pack(members, payloads)
            payload = pickle.dumps((task.target_function, task.kwargs))
        attempt = Attempt(task, pool.take(task.ranks), payload)
        if task.gpu:
            self.gpus.assign(attempt, len(members))
        self.running[attempt] = list(members)
        processes.start(attempt)
        for index, member in members.items():
            self.queue.outcomes[index].cores = attempt.cores
            self.queue.observer.started(member, attempt.cores)

    def payloads_from(self, first: int) -> dict[int, bytes]:
        """By index, of this task and of those that join it in a pack."""
        task, payload = self.tasks[first], self.queue.payload(first)
        if payload is None:
            return {}
        payloads = {first: payload}
        most = min(task.pack, self.pack_limits.get(task.kin, task.pack), self.gpus.room if task.gpu else task.pack)
        while len(payloads) < most and task.ranks == 1:
            memory = sum(self.tasks[index].memory for index in payloads)
            index = self.queue.take_kin(task, partial(self.fits_in_memory, beside=memory))
            if index is None:
                break
            if payload := self.queue.payload(index):
                payloads[index] = payload
        return payloads

    def progressed(self, task: Task, progress: dict[str, Any]) -> None:
        if not isinstance(task, Pack):
            self.queue.progressed(task, progress)
        elif "ending" in progress:
            attempt = next(attempt for attempt in self.running if attempt.task is task)
            self.conclude(attempt, progress["member"], progress["ending"])
        else:
            self.queue.progressed(self.tasks[progress["member"]], progress["progress"])

    def finish(self, attempt: Attempt) -> None:
        ending = worker.Ending(str(attempt.ending), attempt.detail, attempt.raised)
        task = attempt.task
        is_late = task.time_limit and time.monotonic() > attempt.started + task.time_limit
        if isinstance(task, Pack) and not is_late:  # whatever ended it, the members that are left may be innocent
            ending = ending._replace(kind="died")
        for index in list(self.running[attempt]):
            self.conclude(attempt, index, ending)
        del self.running[attempt]
        self.gpus.give_back(attempt)
        self.rank_memory = max(self.rank_memory, attempt.peak_memory)

    def conclude(self, attempt: Attempt, index: int, ending: worker.Ending) -> None:
        self.running[attempt].remove(index)
        if ending.kind == "died" and (excuse := self.make_room(attempt, self.tasks[index], ending)):
            self.queue.excused[index] += 1
            ending = ending._replace(detail=excuse)
        self.queue.conclude_worker(index, ending, self.is_stopping())

    def make_room(self, attempt: Attempt, task: Task, ending: worker.Ending) -> str | None:
        """If other tasks may have caused its death, it will meet fewer of them. Returns why."""
        if full_name(OutOfGPUMemory) in ending.raised and self.gpus.ran_out(attempt):
            return f"The GPU ran out of memory, so it now takes {self.gpus.limit} at a time."
        if not isinstance(attempt.task, Pack):
            return None
        size = attempt.task.size
        self.pack_limits[task.kin] = limit = min(self.pack_limits.get(task.kin, size), size // 2)
        cause = str(ending.detail or "It was stopped by a signal.").strip().splitlines()[-1]
        return f"Its pack of {size} died, so packs now have at most {limit}. {cause}"
