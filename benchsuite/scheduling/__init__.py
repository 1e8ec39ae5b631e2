"""Run any Python functions in pinned processes. This package knows nothing of reinforcement learning."""

from benchsuite.scheduling.scheduler import Observer, Scheduler
from benchsuite.scheduling.task import Deferred, Outcome, Task, TryLater
from benchsuite.scheduling.worker import report

__all__ = ["Deferred", "Observer", "Outcome", "Scheduler", "Task", "TryLater", "report"]
