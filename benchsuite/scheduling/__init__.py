"""Run any Python functions in pinned processes. This package knows nothing of reinforcement learning."""

from benchsuite.scheduling.queue import Observer
from benchsuite.scheduling.scheduler import Scheduler
from benchsuite.scheduling.task import Deferred, Outcome, Retold, Task, TryLater
from benchsuite.scheduling.worker import report

__all__ = ["Deferred", "Observer", "Outcome", "Retold", "Scheduler", "Task", "TryLater", "report"]
