"""Share out the GPUs, and learn how many tasks fit in one's memory."""

import math
from collections import Counter
from collections.abc import Iterable

from benchsuite.scheduling.processes import Attempt


class GPUPool:
    def __init__(self, names: Iterable[str]) -> None:
        self.loads = Counter(dict.fromkeys(names, 0))  # tasks on each
        self.limit = math.inf
        self.sizes: dict[Attempt, int] = {}
        self.crowds: dict[Attempt, int] = {}  # the highest load of its GPU that each has seen

    @property
    def room(self) -> float:
        """For how many more tasks, on the least busy GPU."""
        return self.limit - min(self.loads.values())

    def assign(self, attempt: Attempt, tasks: int) -> None:
        attempt.gpu = gpu = min(self.loads, key=self.loads.__getitem__)
        self.loads[gpu] += tasks
        self.sizes[attempt] = tasks
        for other in self.sizes:
            if other.gpu == gpu:
                self.crowds[other] = max(self.crowds.get(other, 0), self.loads[gpu])

    def give_back(self, attempt: Attempt) -> None:
        if attempt.gpu:
            self.loads[attempt.gpu] -= self.sizes.pop(attempt)
            del self.crowds[attempt]

    def ran_out(self, attempt: Attempt) -> bool:
        """Note that a task found too little memory. Returns whether it may find enough beside fewer others."""
        crowd = self.crowds.get(attempt, 1)
        self.limit = min(self.limit, crowd // 2) if crowd > 1 else math.inf  # then the others were not the cause
        return crowd > 1
