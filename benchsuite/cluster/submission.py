"""Submit a sweep, follow its jobs and cancel them.

The queue and the run folders are asked, never Slurm's accounting.
"""

import sys
import time
import uuid
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from benchsuite.cluster.environment import outside_allocation
from benchsuite.cluster.jobs import Job
from benchsuite.cluster.payload import export_option, inherited, write_tasks
from benchsuite.cluster.slurm import WARNING_SECONDS, Slurm, ask
from benchsuite.cluster.spanning import SpanningJob
from benchsuite.errors import BadInput
from benchsuite.scheduling import Outcome, Task, mpi
from benchsuite.scheduling.processes import ONE_THREAD
from benchsuite.sweep import RunTask
from benchsuite.sweep.display import count
from benchsuite.sweep.running import announce, describe_failures, distinct, unfinished

FOLDER = ".slurm"  # in the log folder, with a folder per submission that has the name of its jobs


def runs_of(tasks: Iterable[Task]) -> list[RunTask]:
    tasks = distinct(tasks)
    if len(runs := [task for task in tasks if isinstance(task, RunTask)]) < len(tasks):
        raise BadInput("Only a Model's tasks can run on Slurm, because jobs share the work through run folders.")
    return runs


def submit(tasks: Iterable[Task], cluster: Slurm, quiet: bool = False) -> list[str]:
    """Returns the ids of the jobs."""
    try:
        import submitit
    except ImportError:
        raise BadInput('Slurm needs the slurm extra: pip install ".[slurm]" in the benchsuite checkout.') from None
    runs, cores = runs_of(tasks), cluster.node_cores()
    if any(task.gpu for task in runs) and not cluster.gpus:
        raise BadInput("device is cuda, so ask for GPUs with Slurm(gpus=...).")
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

    ids: list[str] = []
    todo = unfinished(runs)
    for ranks in sorted({task.ranks if task.ranks > cores else 0 for task in todo}):  # 0: all that fit in a node
        group = [task for task in todo if (task.ranks if task.ranks > cores else 0) == ranks]
        folder.mkdir(parents=True, exist_ok=True)
        payload = folder / f"tasks_{ranks}.pickle"
        secrets = write_tasks(payload, group)
        nodes = -(-ranks // cores) or 1
        size = len(group) if ranks else min(cluster.nodes, -(-sum(task.ranks for task in group) // cores))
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
                ids += [job.job_id for job in executor.map_array(work, range(size))]
        except submitit.core.utils.FailedJobError as error:
            raise BadInput(f"Slurm refused the jobs: {error}") from None
    if not quiet:
        submitted = (
            f"Submitted {count(len(todo), 'run')} in {count(len(ids), 'job')}, which log to {folder}."
            if ids
            else "Nothing is left to do."
        )
        print(
            f"Skipping {count(len(runs) - len(todo), 'finished run')}. " * (len(todo) < len(runs)) + submitted,
            flush=True,
        )
    return ids


def queued_jobs(log_dir: Path) -> dict[str, str]:
    """The state of each of a log folder's jobs that Slurm still has, by id. They go by name, since ids are reused."""
    if not (names := [path.name for path in (log_dir / FOLDER).glob("benchsuite-*")]):
        return {}
    listing = ask("squeue", "--noheader", "--array", "--format=%i %T", f"--name={','.join(names)}")
    return dict(line.split() for line in listing.splitlines())


def cancel(log_dir: Path) -> int:
    """Runs save their finished epochs, and resume at the next submission. Returns the number of jobs."""
    if ids := list(queued_jobs(log_dir)):
        ask("scancel", *ids)
    return len(ids)


def run_on_cluster(tasks: Iterable[Task], cluster: Slurm, quiet: bool = False) -> str | None:
    """Submit and wait. Returns what went wrong, if anything did."""
    runs = runs_of(tasks)
    ids, open_runs, said, pause = set(submit(runs, cluster, quiet)), unfinished(runs), "", 1.0
    try:
        while ids:
            time.sleep(pause)
            pause = min(1.1 * pause, 60)
            with suppress(BadInput):  # Slurm's controller may be away for a while
                queue = {job: state for job, state in queued_jobs(runs[0].log_dir).items() if job in ids}
                open_runs = [task for task in open_runs if not task.is_settled(task.run.recorded_status())]
                states = ", ".join(f"{number} {state.lower()}" for state, number in Counter(queue.values()).items())
                if not quiet and said != (
                    said := f"{len(runs) - len(open_runs)} of {len(runs)} runs done. Jobs: {states or 'none left'}."
                ):
                    print(said, flush=True)
                ids = ids if queue else set()
    except KeyboardInterrupt:
        print(
            "The jobs go on. "
            f"See them with `benchsuite status {runs[0].log_dir}`, and end them with `benchsuite cancel`."
        )
        raise
    left = (
        f"Its jobs were cancelled or lost. Run the same again to resume. Their logs are in {runs[0].log_dir / FOLDER}."
    )
    return describe_failures(
        [Outcome(task.id, "failed", error=task.run.recorded_status().get("error") or left) for task in open_runs],
        len(runs),
    )
