"""Wait for a sweep's jobs."""

import time
from collections import Counter
from collections.abc import Sequence

from benchsuite.engines.failures import describe_failures
from benchsuite.engines.slurm.commands import FOLDER, queued_jobs
from benchsuite.errors import BadInput
from benchsuite.scheduling import Outcome
from benchsuite.worklist import RunTask, unfinished

LONGEST_PAUSE = 60.0


def follow(runs: list[RunTask], jobs: Sequence[str], quiet: bool) -> str | None:
    """Returns what went wrong, if anything did."""
    log_dir = runs[0].log_dir
    try:
        open_runs = _open_after(runs, set(jobs), quiet)
    except KeyboardInterrupt:
        print(f"The jobs go on. See them with `benchsuite status {log_dir}`, and end them with `benchsuite cancel`.")
        raise
    lost = f"Its jobs were cancelled or lost. Run the same again to resume. Their logs are in {log_dir / FOLDER}."
    outcomes = [Outcome(task.id, "failed", error=task.run.recorded_status().get("error") or lost) for task in open_runs]
    return describe_failures(outcomes, len(runs))


def _open_after(runs: list[RunTask], jobs: set[str], quiet: bool) -> list[RunTask]:
    """The runs that are not settled once the last of the jobs has left the queue."""
    open_runs = unfinished(runs)
    said = ""
    pause = 1.0
    while jobs:
        time.sleep(pause)
        pause = min(1.1 * pause, LONGEST_PAUSE)
        try:
            queue = queued_jobs(runs[0].log_dir)
        except BadInput:  # Slurm's controller may be away for a while
            continue
        states = Counter(state for job, state in queue.items() if job in jobs)
        open_runs = [task for task in open_runs if not task.is_settled(task.run.recorded_status())]
        tally = ", ".join(f"{number} {state.lower()}" for state, number in states.items())
        line = f"{len(runs) - len(open_runs)} of {len(runs)} runs done. Jobs: {tally or 'none left'}."
        if line != said and not quiet:
            print(line, flush=True)
        said = line
        if not states:
            break
    return open_runs
