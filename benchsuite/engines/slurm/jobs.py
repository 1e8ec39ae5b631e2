"""What a Slurm job does with runs that fit in its node."""

from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from benchsuite.engines.local import make_scheduler
from benchsuite.engines.slurm.payload import load_tasks
from benchsuite.engines.slurm.stopping import until_time_is_up
from benchsuite.engines.sweep import Sweep
from benchsuite.runs.claims import Claim, Claimed
from benchsuite.scheduling import limits


@dataclass
class Job:
    payload: Path
    search_path: list[str]
    size: int  # jobs in the array
    cores: int

    def work(self, index: int) -> None:
        """Run the pinned scheduler on this node.

        Each job begins with its own share of the runs, and then helps with the rest.
        """
        tasks = load_tasks(self.payload, self.search_path)
        others = [task for place, task in enumerate(tasks) if place % self.size != index]
        tasks = [*tasks[index :: self.size], *reversed(others)]
        scheduler = make_scheduler(min(self.cores, limits.usable_cores()), tasks)
        with ExitStack() as stack:
            watching = False

            def keeps_watch() -> bool:
                """One idle job stays, to take over the runs of a job that dies. The others free their nodes."""
                nonlocal watching
                with suppress(Claimed):
                    watching = watching or bool(stack.enter_context(Claim(self.payload.with_suffix(".watch"))))
                return watching

            sweep = stack.enter_context(Sweep(scheduler, tasks, tasks, quiet=False, keep_waiting=keeps_watch))
            until_time_is_up(lambda: scheduler.run(sweep), lambda: sweep.is_useful)
