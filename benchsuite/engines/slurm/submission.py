"""Hand a sweep to Slurm: one array of jobs for the runs that fit in a node, and one per size of those that don't."""

import math
import sys
import uuid
from collections import defaultdict
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from benchsuite.engines.slurm.commands import FOLDER
from benchsuite.engines.slurm.environment import outside_allocation
from benchsuite.engines.slurm.jobs import Job
from benchsuite.engines.slurm.payload import export_option, inherited, write_tasks
from benchsuite.engines.slurm.spanning import SpanningJob
from benchsuite.errors import BadInput
from benchsuite.extras import needs_extra
from benchsuite.scheduling import mpi
from benchsuite.scheduling.processes import ONE_THREAD
from benchsuite.worklist import RunTask, announce, unfinished
from benchsuite.worklist.words import count

if TYPE_CHECKING:
    from benchsuite.engines.slurm.engine import Slurm

WARNING_SECONDS = 30  # Slurm may warn up to a minute earlier than asked


def submit(runs: list[RunTask], cluster: "Slurm", quiet: bool) -> list[str]:
    """Returns the ids of the jobs."""
    if not find_spec("submitit"):
        raise BadInput(f"Slurm needs {needs_extra('slurm')}")
    cores = cluster.node_cores()
    if (widest := max(task.ranks for task in runs)) > cores * cluster.nodes:
        raise BadInput(
            f"A run has {widest} ranks, but {cluster.nodes} nodes have {cores * cluster.nodes} cores. "
            "Ask for more nodes."
        )
    folder = runs[0].log_dir / FOLDER / f"benchsuite-{uuid.uuid4().hex[:12]}"
    if "%" in str(folder) or not str(folder).isprintable():
        raise BadInput(
            f"Slurm can't write logs to {folder.parent}, because of a % or control character. Choose another log_dir."
        )
    announce(runs, quiet)

    todo = unfinished(runs)
    groups = defaultdict(list)
    for task in todo:
        groups[task.ranks if task.ranks > cores else 0].append(task)
    ids: list[str] = []
    for ranks in sorted(groups):
        ids += _submit_array(groups[ranks], ranks, cores, cluster, folder)

    if not quiet:
        skipping = f"Skipping {count(len(runs) - len(todo), 'finished run')}. " if len(todo) < len(runs) else ""
        submitted = f"Submitted {count(len(todo), 'run')} in {count(len(ids), 'job')}, which log to {folder}."
        print(skipping + (submitted if ids else "Nothing is left to do."), flush=True)
    return ids


def _submit_array(group: list[RunTask], ranks: int, cores: int, cluster: "Slurm", folder: Path) -> list[str]:
    """`ranks` is 0 for runs that fit in a node of `cores`."""
    import submitit

    folder.mkdir(parents=True, exist_ok=True)
    payload = folder / f"tasks_{ranks}.pickle"
    secrets = write_tasks(payload, group)
    nodes = math.ceil(ranks / cores) or 1
    wanted_cores = round(sum(task.ranks / task.pack for task in group), 6)
    size = len(group) if ranks else min(cluster.nodes, math.ceil(wanted_cores / cores))
    executor = submitit.SlurmExecutor(folder)
    executor.update_parameters(
        job_name=folder.name,
        time=cluster.minutes,
        nodes=nodes,
        cpus_per_task=1 if ranks else cores,
        array_parallelism=cluster.nodes // nodes,
        signal_delay_s=WARNING_SECONDS,
        stderr_to_stdout=True,
        wckey=None,
        setup=[*cluster.setup, *(f"export {name}={value}" for name, value in ONE_THREAD.items())],
        use_srun=not ranks,  # a job whose run spans nodes calls srun itself
        srun_args=["--mpi=none", f"--cpus-per-task={cores}"],
        additional_parameters={
            "ntasks": ranks or 1,
            "requeue": True,
            **({"partition": cluster.partition} if cluster.partition else {}),
            **({"gres": f"gpu:{cluster.gpus}"} if cluster.gpus else {}),
            **cluster.options,
            **export_option(secrets, cluster.options),
        },
    )
    if ranks:
        start_limit = min(mpi.START_LIMIT, cluster.minutes * 60 / 2)  # a short job must live to tell of a hang
        work = SpanningJob(payload, list(sys.path), cluster.mpi, start_limit).work
    else:
        work = Job(payload, list(sys.path), size, cores).work
    try:
        with outside_allocation(), inherited(secrets):
            return [job.job_id for job in executor.map_array(work, range(size))]
    except submitit.core.utils.FailedJobError as error:
        raise BadInput(f"Slurm refused the jobs: {error}") from None
