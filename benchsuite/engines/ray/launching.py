"""The user's side of a job: start its driver, and follow it.

The driver is a process of its own, because Ray opens ports in a process that joins it, takes over its signals, and ends
it when the cluster's head is lost.
"""

import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from benchsuite import pickling
from benchsuite.engines.ray.jobs import Job
from benchsuite.errors import BadInput
from benchsuite.runs.files import read_json
from benchsuite.scheduling.mpi import with_output
from benchsuite.scheduling.stopping import deferred_stop
from benchsuite.worklist import RunTask

if TYPE_CHECKING:
    from benchsuite.engines.ray.engine import Ray

DRIVER = "from benchsuite.engines.ray.driver import main; main()"
DRIVER_VARIABLES = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # under `uv run`, nodes would install packages
    # Else, given a loopback address, Ray would use the outer one that a socket to a public DNS server shows.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
}
PAUSE = 0.05


@dataclass
class Order:
    """What a driver reads from its input. No file holds it, since it may have secrets."""

    cluster: "Ray"
    job: Job
    runs: bytes  # pickled apart, since they need `search_path`
    search_path: list[str]
    command_line: list[str]
    variables: dict[str, str]
    quiet: bool
    parent: int | None  # the process whose end stops the job


def run_attached(cluster: "Ray", runs: list[RunTask], quiet: bool) -> str | None:
    """Returns what went wrong, if anything did."""
    job = Job.create(task.log_dir for task in runs)
    with (
        deferred_stop() as stopping,
        _driver(cluster, job, runs, quiet, attached=True) as driver,
        open(job.output_file, errors="replace") as output,
    ):
        while driver.poll() is None and not stopping():
            time.sleep(PAUSE)
            print(output.read(), end="", flush=True)
        driver.send_signal(signal.SIGINT)
        driver.wait()
        print(output.read(), end="", flush=True)
        if not stopping():
            return _ending(job)
        job.remove()
    return "The sweep was stopped. Run the same again to resume."  # the user's own handler took the signal


def start_detached(cluster: "Ray", runs: list[RunTask]) -> str:
    """Returns the job's id, once the nodes are checked."""
    job = Job.create(task.log_dir for task in runs)
    with _driver(cluster, job, runs, quiet=False, attached=False) as driver:
        while driver.poll() is None and read_json(job.state_file) != {}:
            time.sleep(PAUSE)
    if driver.returncode:
        raise BadInput(_ending(job))
    threading.Thread(target=driver.wait, daemon=True).start()  # or it would stay as a zombie
    print(f"Started the job {job.id}, which logs to {job.output_file}.", flush=True)
    return job.id


@contextmanager
def _driver(
    cluster: "Ray", job: Job, runs: list[RunTask], quiet: bool, attached: bool
) -> Iterator[subprocess.Popen[bytes]]:
    with open(job.output_file, "wb") as output, open(job.error_file, "wb") as errors:
        driver = subprocess.Popen(
            [sys.executable, "-P", "-u", "-c", DRIVER],
            env=os.environ | DRIVER_VARIABLES,
            stdin=subprocess.PIPE,
            stdout=None if attached and sys.stdout.isatty() else output,  # a terminal gets the live table
            stderr=errors,
            start_new_session=True,
        )
    try:
        parent = os.getpid() if attached else None
        order = Order(cluster, job, pickling.dumps(runs), sys.path, sys.argv, dict(os.environ), quiet, parent)
        assert driver.stdin is not None
        with suppress(BrokenPipeError), driver.stdin:  # its log says why
            pickle.dump(order, driver.stdin)
        yield driver
    except BaseException:
        driver.kill()
        driver.wait()
        raise


def _ending(job: Job) -> str | None:
    state = read_json(job.state_file)
    if not state:
        lost = f"The job's driver ended before its runs did. Run the same again to resume. Its log is {job.error_file}."
        return with_output(lost, job.error_file)
    job.remove()
    if "refusal" in state:
        raise BadInput(state["refusal"])
    failures: str | None = state["failures"]
    return failures
