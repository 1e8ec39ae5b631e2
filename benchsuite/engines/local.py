"""The engine that runs tasks on this machine."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from benchsuite.engines.engine import Engine
from benchsuite.engines.failures import describe_failures
from benchsuite.engines.sweep import Sweep
from benchsuite.errors import BadInput
from benchsuite.scheduling import Scheduler, Task
from benchsuite.worklist import RunTask, announce, describe_plan, distinct, unfinished
from benchsuite.worklist.words import count


def make_scheduler(num_cores: int | None, tasks: Iterable[Task], in_process: bool = False) -> Scheduler:
    try:
        return Scheduler(num_cores, in_process=in_process).fill(tasks)
    except ValueError as error:
        raise BadInput(str(error)) from None


@dataclass(frozen=True)
class Local(Engine):
    """Nothing runs in the background here, so `submit` only queues the runs and `wait` makes them."""

    num_cores: int | None = None
    in_process: bool = False

    @property
    def cores_here(self) -> int:
        return make_scheduler(self.num_cores, ()).num_cores

    @property
    def makes_packs(self) -> bool:
        return not self.in_process

    def check(self, tasks: Sequence[Task]) -> None:
        todo = unfinished(tasks)
        cores = self.cores_here
        ranks = max((task.ranks for task in todo if isinstance(task, RunTask)), default=1)
        if ranks > cores:
            raise BadInput(
                f"A run has {ranks} ranks, but there are only {cores} cores for that many ranks. "
                "Lower cores_per_run, or raise num_cores. A run that has started keeps its ranks."
            )
        make_scheduler(self.num_cores, todo, self.in_process)

    def describe(self, tasks: Sequence[Task]) -> str:
        return describe_plan(tasks, count(self.cores_here, "core"))

    def submit(self, tasks: Sequence[Task], quiet: bool = False) -> list[str]:
        tasks = distinct(tasks)
        self.check(tasks)
        announce(tasks, quiet)
        return []

    def wait(self, tasks: Sequence[Task], jobs: Sequence[str], quiet: bool = False) -> str | None:
        tasks = distinct(tasks)
        todo = unfinished(tasks)
        scheduler = make_scheduler(self.num_cores, todo, self.in_process)
        with Sweep(scheduler, tasks, todo, quiet) as sweep:
            outcomes = scheduler.run(sweep)
        return describe_failures(outcomes, len(tasks))

    def detach(self, tasks: Sequence[Task]) -> list[str]:
        raise BadInput(
            "submit() and --detach need a cluster: compile(..., cluster=Slurm(...)) or Ray(...), --slurm or --ray. "
            "On this machine, use fit()."
        )

    @classmethod
    def jobs(cls, log_dir: Path) -> None:
        return None

    @classmethod
    def cancel(cls, log_dir: Path) -> int:
        return 0
