"""The Ray engine, and what it asks Ray for."""

import re
import socket
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from benchsuite.engines.engine import Cluster, runs_of
from benchsuite.engines.estimate import describe_cost
from benchsuite.engines.ray import jobs as job_folders
from benchsuite.engines.ray.launching import run_attached, start_detached
from benchsuite.errors import BadInput
from benchsuite.extras import needs_extra
from benchsuite.scheduling import Task
from benchsuite.worklist import announce, describe_plan, unfinished
from benchsuite.worklist.words import count

# Ray takes other texts, such as "auto" and "local", as leave to look for a cluster or to start one.
ADDRESS = re.compile(r"(ray://)?(?P<host>[\w.-]+|\[[\da-fA-F:.]+\]):(?P<port>\d{1,5})", re.ASCII)
CONNECTION_SECONDS = 10.0
SMALLEST_GPU_SHARE = 0.001


@dataclass(frozen=True)
class Ray(Cluster):
    """A Ray cluster that is already up, and whose nodes share the log folder."""

    address: str = ""
    """The head's "host:port" from one of the cluster's nodes, or "ray://host:port" from elsewhere."""
    cores: int | None = None
    """The most CPUs to hold at once. By default, all that Ray gives."""
    gpus_per_run: float = 1.0
    """The share of a GPU that a run with `device="cuda"` reserves."""

    def __post_init__(self) -> None:
        match = ADDRESS.fullmatch(self.address) if isinstance(self.address, str) else None
        if not match or not 0 < int(match["port"]) < 2**16:
            raise BadInput(
                f"Ray's address must be like '10.0.0.1:6379' or 'ray://head:10001', not {self.address!r}. "
                "benchsuite neither looks for a cluster nor starts one."
            )
        if self.cores is not None and (type(self.cores) is not int or self.cores < 1):
            raise BadInput(f"Ray's cores must be a whole number from 1, not {self.cores!r}.")
        if type(self.gpus_per_run) not in (int, float) or not SMALLEST_GPU_SHARE <= self.gpus_per_run <= 1:
            raise BadInput(f"Ray's gpus_per_run must be from {SMALLEST_GPU_SHARE} to 1, not {self.gpus_per_run!r}.")

    @property
    def host_and_port(self) -> tuple[str, int]:
        host, _, port = self.address.removeprefix("ray://").rpartition(":")
        return host.strip("[]"), int(port)

    def check(self, tasks: Sequence[Task]) -> None:
        ranks = max((task.ranks for task in unfinished(runs_of(tasks))), default=1)
        if self.cores and ranks > self.cores:
            raise BadInput(
                f"A run has {ranks} ranks, but Ray's cores is {self.cores}. Raise it, or lower cores_per_run."
            )

    def describe(self, tasks: Sequence[Task]) -> str:
        where = f"up to {count(self.cores, 'core')} of " if self.cores else ""
        return f"{describe_plan(tasks, f'{where}Ray at {self.address}')}\n{describe_cost(runs_of(tasks))}"

    def submit(self, tasks: Sequence[Task], quiet: bool = False) -> list[str]:
        """It only queues the runs. `wait` and `detach` each start a job for them."""
        self.check(tasks)
        if not find_spec("ray"):
            raise BadInput(f"Ray needs {needs_extra('ray')}")
        try:  # Ray itself would try for many minutes
            socket.create_connection(self.host_and_port, CONNECTION_SECONDS).close()
        except (OSError, UnicodeError) as error:
            raise BadInput(f"Nothing answers at {self.address} ({error}). Is the Ray cluster up?") from None
        announce(runs_of(tasks), quiet)
        return []

    def wait(self, tasks: Sequence[Task], jobs: Sequence[str], quiet: bool = False) -> str | None:
        runs = runs_of(tasks)
        return run_attached(self, runs, quiet) if _has_work(runs, quiet) else None

    def detach(self, tasks: Sequence[Task]) -> list[str]:
        self.submit(tasks)
        runs = runs_of(tasks)
        return [start_detached(self, runs)] if _has_work(runs, quiet=False) else []

    @classmethod
    def jobs(cls, log_dir: Path) -> dict[str, str] | None:
        if not (log_dir / job_folders.FOLDER).is_dir():
            return None
        return {job.id: "cancelling" if job.is_cancelled() else "running" for job in job_folders.live_jobs(log_dir)}

    @classmethod
    def cancel(cls, log_dir: Path) -> int:
        live = job_folders.live_jobs(log_dir)
        for job in live:
            job.cancel()
        return len(live)


def _has_work(runs: Sequence[Task], quiet: bool) -> bool:
    if unfinished(runs):
        return True
    if not quiet:
        print(f"Skipping {count(len(runs), 'finished run')}. Nothing is left to do.", flush=True)
    return False
