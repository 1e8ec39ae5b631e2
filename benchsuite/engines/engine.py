"""What `Model` and the command line ask of a place where tasks run."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, ClassVar, Self

from benchsuite.errors import BadInput, suggest
from benchsuite.scheduling import Task
from benchsuite.worklist import RunTask, distinct


class Engine(ABC):
    """An engine holds only the user's wishes. What it has started is found again through the log folder."""

    @property
    def cores_here(self) -> int | None:
        """How many of this machine's cores `compile` may use to try the envs. None is all."""
        return None

    @property
    def makes_packs(self) -> bool:
        """Whether it lets tasks share a process."""
        return False

    @abstractmethod
    def check(self, tasks: Sequence[Task]) -> None:
        """Refuse tasks that can't run here. It writes nothing, and needs no contact with a cluster."""

    @abstractmethod
    def describe(self, tasks: Sequence[Task]) -> str:
        """The plan and its state."""

    @abstractmethod
    def submit(self, tasks: Sequence[Task], quiet: bool = False) -> list[str]:
        """Announce the runs, and hand over what is not finished. Returns the ids of the jobs."""

    @abstractmethod
    def wait(self, tasks: Sequence[Task], jobs: Sequence[str], quiet: bool = False) -> str | None:
        """Follow submitted tasks to their end. Returns what went wrong, if anything did."""

    @classmethod
    @abstractmethod
    def jobs(cls, log_dir: Path) -> dict[str, str] | None:
        """The state of each job that is left, by id. None if this engine can't know of any for that folder."""

    @classmethod
    @abstractmethod
    def cancel(cls, log_dir: Path) -> int:
        """End the folder's jobs, whose runs resume when they are submitted again. Returns how many there were."""

    def detach(self, tasks: Sequence[Task]) -> list[str]:
        """Submit tasks that nobody will wait for."""
        return self.submit(tasks)

    def run(self, tasks: Sequence[Task], quiet: bool = False) -> str | None:
        jobs = self.submit(tasks, quiet)
        return self.wait(tasks, jobs, quiet)


@dataclass(frozen=True)
class Cluster(Engine):
    """An engine whose fields the command line and experiment files can set."""

    ADVICE: ClassVar[str] = ""  # for a name that is not one of them

    @classmethod
    def from_values(cls, values: Mapping[str, Any]) -> Self:
        known = [item.name for item in fields(cls)]
        if unknown := [name for name in values if name not in known]:
            raise BadInput(f"Unknown {cls.__name__} setting {unknown[0]!r}. {suggest(unknown[0], known)}{cls.ADVICE}")
        return cls(**values)


def runs_of(tasks: Iterable[Task]) -> list[RunTask]:
    tasks = distinct(tasks)
    if len(runs := [task for task in tasks if isinstance(task, RunTask)]) < len(tasks):
        raise BadInput("Only a Model's tasks can run on a cluster, because nodes share the work through run folders.")
    return runs
