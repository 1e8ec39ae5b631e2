"""Where tasks run: on this machine, or on a cluster."""

from contextvars import ContextVar
from pathlib import Path

from benchsuite.engines.engine import Engine
from benchsuite.engines.local import Local
from benchsuite.engines.slurm.engine import Slurm

__all__ = ["CLUSTERS", "COMMAND_LINE_CLUSTER", "Engine", "Local", "Slurm", "cancel_jobs", "choose_engine"]

CLUSTERS: tuple[type[Engine], ...] = (Slurm,)
COMMAND_LINE_CLUSTER: ContextVar[Engine | None] = ContextVar("cluster", default=None)
"""Set by `--slurm`, so that the models in a script are not checked against the login node."""


def choose_engine(cluster: Engine | None, num_cores: int | None, in_process: bool = False) -> Engine:
    return COMMAND_LINE_CLUSTER.get() or cluster or Local(num_cores, in_process)


def cancel_jobs(log_dir: Path) -> int:
    return sum(cluster.cancel(log_dir) for cluster in CLUSTERS)
