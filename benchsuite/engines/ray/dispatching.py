"""Run the scheduler's queue in the slots that Ray gives, and put back the runs of a node that is lost."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import TYPE_CHECKING

import ray
from ray.exceptions import RayError

from benchsuite.engines.display import Display
from benchsuite.engines.ray.agent import Start
from benchsuite.engines.ray.nodes import Node, Nodes
from benchsuite.engines.ray.slots import Size, Slot
from benchsuite.engines.ray.workspace import flag_other_inputs
from benchsuite.scheduling import Outcome, Task
from benchsuite.scheduling.queue import Queue
from benchsuite.scheduling.scheduler import TICK
from benchsuite.scheduling.stopping import deferred_stop
from benchsuite.worklist import RunTask

if TYPE_CHECKING:
    from benchsuite.engines.ray.engine import Ray

MEMORY_STEP = 2**27  # bytes; runs that differ by less can use each other's slots
FEWEST_REQUESTS, MOST_REQUESTS = 16, 512  # that wait at once; between these, a cluster can double at each step
MOST_LOSSES = 10  # of nodes under one run, which may be what kills them
PATIENCE = 10.0  # seconds, before the user is told what the job waits for


class Dispatcher:
    in_process = False

    def __init__(self, cluster: "Ray", nodes: Nodes) -> None:
        self.cluster, self.nodes = cluster, nodes
        workers = [resources for resources in nodes.resources.values() if resources.get("CPU")]
        cpus = int(sum(resources["CPU"] for resources in workers))
        self.num_cores = min(cpus, cluster.cores or cpus)
        self.most_memory = max((resources.get("memory", 0) for resources in workers), default=float("inf"))
        self.cancelled: set[Task] = set()
        self.spare: list[Slot] = []  # placed or not
        self.running: dict[int, Slot] = {}  # by the task's index
        self.losses: Counter[int] = Counter()
        self.idle_since = time.monotonic()

    def cancel(self, tasks: Iterable[Task]) -> None:
        self.cancelled.update(tasks)

    def size(self, task: Task) -> Size:
        """A run that would not fit in any node's memory gets the largest to itself, as it would on one machine."""
        memory = int(min(task.memory, self.most_memory)) // MEMORY_STEP * MEMORY_STEP
        return Size(task.ranks, self.cluster.gpus_per_run if task.gpu else 0, memory)

    def run(self, tasks: list[RunTask], display: Display) -> list[Outcome]:
        """As `Scheduler.run`. Slots that are left end with the driver."""
        self.tasks, self.display = tasks, display
        self.queue = Queue(list(tasks), self.cancelled, display, self.size)
        with deferred_stop() as stopping:
            while self.running or not (stopping() or self.queue.is_empty):
                if not stopping():
                    self.fill_slots()
                self.call_agents(stopping())
                self.fit_slots(Counter() if stopping() else self.demand())
                self.listen(stopping())
        return self.queue.outcomes

    def fill_slots(self) -> None:
        ready = defaultdict(list)
        for slot in self.spare:
            ready[slot.size].append(slot)

        def has_slot(task: Task) -> bool:
            slots = ready[self.size(task)]
            while slots and not slots[-1].is_ready:
                slots.pop()
            return bool(slots)

        while (index := self.queue.take(has_slot)) is not None:
            if payload := self.queue.payload(index):
                self.start(index, payload, ready[self.size(self.tasks[index])].pop())

    def start(self, index: int, payload: bytes, slot: Slot) -> None:
        task, node = self.tasks[index], slot.node
        assert node and node.free
        self.spare.remove(slot)
        self.running[index] = slot
        node.free -= task.ranks
        node.starts.append(Start.of(task, index, payload, slot.gpu))
        self.display.started(task, ())

    def call_agents(self, is_stopping: bool) -> None:
        for node in {slot.node for slot in self.running.values()}:
            if node and node.call is None:
                node.call = node.agent.advance.remote(node.starts, is_stopping)
                node.starts = []

    def demand(self) -> Counter[Size]:
        """A slot for each run in line, and one of each size for those that another sweep holds."""
        demand = Counter({self.size(self.tasks[index]) for _, index in self.queue.delayed})
        for size, line in self.queue.lines.items():
            demand[size] = max(demand[size], len(line))
        return demand

    def fit_slots(self, demand: Counter[Size]) -> None:
        """Give back the slots that no run waits for, and ask for those that are missing."""
        supply: Counter[Size] = Counter()
        kept = []
        for slot in sorted(self.spare, key=lambda slot: not slot.is_ready):
            if supply[slot.size] < demand[slot.size]:
                supply[slot.size] += slot.is_ready or slot.is_coming
                kept.append(slot)
            else:
                slot.release()
        self.spare = kept
        in_use = {slot.node for slot in (*self.spare, *self.running.values())}
        for node in [node for node in self.nodes.open.values() if node not in in_use and node.agent]:
            self.nodes.leave(node)

        requests = min(max(FEWEST_REQUESTS, len(self.running)), MOST_REQUESTS)
        cpus = sum(slot.size.cpus for slot in self.running.values()) + sum(size.cpus for size in supply.elements())
        for size, wanted in demand.items():
            for _ in range(min(wanted, requests) - supply[size]):
                if self.cluster.cores and cpus + size.cpus > self.cluster.cores:
                    break
                cpus += size.cpus
                self.spare.append(Slot.request(size, self.nodes))
        self.tell_if_stuck()

    def tell_if_stuck(self) -> None:
        is_starting = any(node.call for node in self.nodes.open.values())
        if self.running or is_starting or not self.spare or any(slot.is_ready for slot in self.spare):
            self.idle_since = time.monotonic()
        elif time.monotonic() > self.idle_since + PATIENCE:
            self.idle_since = float("inf")
            print(f"Waiting for Ray to find a node with room for a run: {self.spare[0].size}.")

    def listen(self, is_stopping: bool) -> None:
        slots = {slot.survey: slot for slot in self.spare if slot.node is None}
        nodes = {node.call: node for node in self.nodes.open.values() if node.call}
        calls = [*slots, *nodes]
        if not calls:
            return time.sleep(TICK)
        ray.wait(calls, timeout=TICK)
        for call in ray.wait(calls, num_returns=len(calls), timeout=0)[0]:
            if call in slots:
                found = ray.get(call)
                slots[call].node = self.nodes.reach(found)
                slots[call].gpu = found["gpu"] if slots[call].size.gpus else None
            else:
                self.hear(nodes[call], is_stopping)

    def hear(self, node: Node, is_stopping: bool) -> None:
        try:
            answer = ray.get(node.call)
        except RayError as error:
            return self.lose(node, error, is_stopping)
        node.call = None
        if node.free is None:
            node.free, node.variables = answer
            self.nodes.has_worked = True
            return None
        for index, progress in answer.progress:
            self.queue.progressed(self.tasks[index], progress)
        for index, ending in answer.endings:
            self.spare.append(self.running.pop(index))
            node.free += self.tasks[index].ranks
            if ending.kind == "done" and (note := flag_other_inputs(self.tasks[index], node.name, node.variables)):
                self.display.say(f"{self.tasks[index].id}: {note}")
            self.queue.conclude_worker(index, ending, is_stopping)

    def lose(self, node: Node, error: RayError, is_stopping: bool) -> None:
        """That is no fault of its runs, so it uses up none of their `retries`."""
        self.nodes.lose(node, error)
        for slot in [slot for slot in self.spare if slot.node is node]:
            self.spare.remove(slot)
            slot.release()
        for index in [index for index, slot in self.running.items() if slot.node is node]:
            self.running.pop(index).release()
            self.losses[index] += 1
            if is_stopping:
                self.queue.conclude(index, "stopped", None)
            elif self.losses[index] >= MOST_LOSSES:
                self.queue.conclude(index, "failed", f"{error}\nRay lost the node under this run {MOST_LOSSES} times.")
            else:
                self.queue.line_up(index, turn=index)
                self.display.requeued(self.tasks[index], f"The Ray node {node.name} was lost.")
                self.display.waiting.add(self.tasks[index])  # for the lost node's claim to run out, not for a sweep
