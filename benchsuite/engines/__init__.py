"""Where tasks run: on this machine, or on a cluster."""

from collections.abc import Mapping
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from benchsuite.engines.engine import Cluster, Engine
from benchsuite.engines.local import Local
from benchsuite.engines.ray.engine import Ray
from benchsuite.engines.slurm.engine import Slurm
from benchsuite.errors import BadInput

__all__ = [
    "CLUSTERS",
    "COMMAND_LINE_CLUSTER",
    "Engine",
    "Local",
    "Ray",
    "Slurm",
    "cancel_jobs",
    "choose_engine",
    "named_cluster",
]

CLUSTERS: tuple[type[Cluster], ...] = (Slurm, Ray)
COMMAND_LINE_CLUSTER: ContextVar[Engine | None] = ContextVar("cluster", default=None)
"""Set by `--slurm` or `--ray`, so that the models in a script are not checked against the login node."""


def choose_engine(cluster: Engine | None, num_cores: int | None, in_process: bool = False) -> Engine:
    return COMMAND_LINE_CLUSTER.get() or cluster or Local(num_cores, in_process)


def named_cluster(slurm: Mapping[str, Any] | None, ray: Mapping[str, Any] | None) -> Cluster | None:
    """From the values that the command line or an experiment file has for each."""
    if slurm is not None and ray is not None:
        raise BadInput("Choose slurm or ray, not both.")
    if slurm is not None:
        return Slurm.from_values(slurm)
    return None if ray is None else Ray.from_values(ray)


def cancel_jobs(log_dir: Path) -> int:
    return sum(cluster.cancel(log_dir) for cluster in CLUSTERS)
