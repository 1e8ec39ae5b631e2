"""What a Slurm job does."""

import os
import pickle
import signal
import sys
import time
import traceback
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchsuite.cluster.slurm import ask
from benchsuite.runs.claims import Claim, Claimed, check_shared_locks
from benchsuite.scheduling import limits, mpi, worker
from benchsuite.sweep import RunTask
from benchsuite.sweep.running import Sweep, make_scheduler


@dataclass
class Job:
    payload: Path
    search_path: list[str]
    size: int  # jobs in the array
    cores: int

    def tasks(self) -> list[RunTask]:
        sys.path[:] = self.search_path
        check_shared_locks(self.payload.parent)
        return list(pickle.loads(self.payload.read_bytes()))

    def work(self, index: int) -> None:
        """Run the pinned scheduler on this node.

        Each job begins with its own share of the runs, and then helps with the rest.
        """
        tasks = self.tasks()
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
            _until_time_is_up(lambda: scheduler.run(sweep), lambda: sweep.is_useful)

    def be_rank(self, index: int) -> None:
        """Be one rank of a run that spans nodes. srun started us, and ends the other ranks if we fail."""
        task = self.tasks()[index]
        worker.redirect_output(str(task.output))
        world = mpi.join(task.ranks)
        for number in (signal.SIGTERM, signal.SIGUSR2):
            signal.signal(number, signal.SIG_IGN)
        while world.bcast(world.rank == 0 and task.run.is_claimed()):
            time.sleep(5)
        reports: list[dict[str, Any]] = []
        worker.listener = lambda progress: reports.extend([progress] if progress and not reports else [])

        def run() -> None:
            task.target_function(**task.kwargs)

        try:
            if world.rank == 0 and not _until_time_is_up(run, lambda: bool(reports)):
                os._exit(1)
            if world.rank:
                run()
        except BaseException:
            traceback.print_exc()
            os._exit(1)  # an orderly exit would wait for the other ranks


def _until_time_is_up(work: Callable[[], Any], is_useful: Callable[[], bool]) -> bool:
    """Returns whether the work ended by itself.

    SIGTERM, from a cancellation or pre-emption, stops the work in order; Slurm itself requeues a pre-empted job.
    SIGUSR2 warns of the time limit, and we requeue. This replaces submitit's handlers, which ignore SIGTERM and requeue
    only three times.
    """
    warned = False

    def interrupt(*_: Any) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        raise KeyboardInterrupt

    def warn(*_: Any) -> None:
        nonlocal warned
        warned = True
        signal.raise_signal(signal.SIGTERM)

    signal.signal(signal.SIGTERM, interrupt)
    signal.signal(signal.SIGUSR2, warn)
    try:
        work()
    except KeyboardInterrupt:
        if warned and is_useful():
            # One job of an array shares its plain id with the whole array.
            name = (
                "{SLURM_ARRAY_JOB_ID}_{SLURM_ARRAY_TASK_ID}" if "SLURM_ARRAY_JOB_ID" in os.environ else "{SLURM_JOB_ID}"
            )
            ask("scontrol", "requeue", name.format_map(os.environ))
        elif warned:
            print("No epoch ended within the job's time, so it is not requeued. Ask for more time.", flush=True)
        return False
    return True
