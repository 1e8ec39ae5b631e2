"""Hand out disjoint sets of cores, and keep clear of other schedulers on the machine."""

import fcntl
import os
from collections import Counter
from contextlib import suppress
from pathlib import Path

from benchsuite.scheduling.limits import allowed_cpus

CPU_ROOT = Path("/sys/devices/system/cpu")


class CorePool:
    """At most `size` of the allowed CPUs are out at a time.

    A scheduler marks a CPU that it uses with a shared lock on the CPU's folder in /sys. That needs
    no files of ours, works between users, and ends with the process.
    """

    def __init__(self, size: int) -> None:
        self.free = size
        self.idle = set(allowed_cpus())
        self.node = {cpu: next((path.name for path in (CPU_ROOT / f"cpu{cpu}").glob("node*")), "") for cpu in self.idle}
        self.physical = {cpu: self._siblings(cpu) for cpu in self.idle}
        self.marks: dict[int, int] = {}
        for cpu in self.idle:
            with suppress(OSError):
                self.marks[cpu] = os.open(CPU_ROOT / f"cpu{cpu}", os.O_RDONLY)

    @staticmethod
    def _siblings(cpu: int) -> str:
        path = CPU_ROOT / f"cpu{cpu}/topology/thread_siblings_list"
        return path.read_text() if path.exists() else str(cpu)

    def take(self, count: int) -> tuple[int, ...]:
        """Prefer CPUs that no other scheduler uses, then whole physical cores, then one NUMA node."""
        chosen: list[int] = []
        while len(chosen) < count:
            foreign = {cpu for cpu in self.idle if not self._is_unmarked(cpu)}
            busy = Counter(core for cpu, core in self.physical.items() if cpu in foreign or cpu not in self.idle)
            room = Counter(self.node[cpu] for cpu in self.idle - foreign if not busy[self.physical[cpu]])
            home = self.node[chosen[0]] if chosen else max(room, key=room.__getitem__, default="")
            cpu = min(
                self.idle, key=lambda cpu: (cpu in foreign, busy[self.physical[cpu]], self.node[cpu] != home, cpu)
            )
            if cpu in foreign or self._lock(cpu, fcntl.LOCK_EX):  # else another scheduler was quicker
                self._lock(cpu, fcntl.LOCK_SH)
                self.idle.remove(cpu)
                chosen.append(cpu)
        self.free -= count
        return tuple(chosen)

    def give_back(self, cpus: tuple[int, ...]) -> None:
        for cpu in cpus:
            self._lock(cpu, fcntl.LOCK_UN)
        self.idle.update(cpus)
        self.free += len(cpus)

    def close(self) -> None:
        for mark in self.marks.values():
            os.close(mark)

    def _is_unmarked(self, cpu: int) -> bool:
        return self._lock(cpu, fcntl.LOCK_EX) and self._lock(cpu, fcntl.LOCK_UN)

    def _lock(self, cpu: int, operation: int) -> bool:
        try:
            if cpu in self.marks:
                fcntl.flock(self.marks[cpu], operation | fcntl.LOCK_NB)
        except OSError as error:
            return not isinstance(error, BlockingIOError)  # without locks, every CPU counts as unmarked
        return True
