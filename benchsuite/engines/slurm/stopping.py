"""How a job ends before its work does: cancelled, pre-empted or out of time."""

import os
import signal
from collections.abc import Callable
from typing import Any

from benchsuite.engines.slurm.commands import ask


def until_time_is_up(work: Callable[[], Any], is_useful: Callable[[], bool]) -> bool:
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
