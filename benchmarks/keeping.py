"""Make the runs that a bundle lacks, and add each to it as it ends. So a long benchmark outlasts its run folders."""

import argparse
import fcntl
from collections.abc import Callable
from pathlib import Path

from benchsuite import Scheduler, Task, load_results
from benchsuite.analysis import baselines
from benchsuite.analysis.readers import bundle
from benchsuite.scheduling import Observer
from benchsuite.worklist import announce


def command_line(description: str | None, log_dir: str, output: Path) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--num-cores", type=int)
    parser.add_argument("--at-most", type=int, help="make only so many of the missing runs")
    parser.add_argument("--log-dir", type=Path, default=Path(log_dir))
    parser.add_argument("--dry-run", action="store_true", help="list what is missing")
    parser.add_argument("-o", "--output", type=Path, default=output, help="the folder of the bundles")
    return parser


def complete(path: Path, tasks: list[Task], is_outdated: Callable, arguments: argparse.Namespace) -> None:
    """`is_outdated(kept, new)` says which kept runs a new one drives out."""
    kept = {key_of(run) for run in kept_in(path)}
    missing = [task for task in tasks if (task.variant.hash, task.seed) not in kept]
    if arguments.dry_run:
        print(*(task.id for task in missing), f"{len(missing)} runs are missing.", sep="\n")
        return
    chosen = missing[: arguments.at_most]
    announce(chosen)
    Scheduler(arguments.num_cores).fill(chosen).run(Keeper(path, is_outdated))


def kept_in(path: Path) -> list:
    return bundle.read(path) if path.exists() else []


def key_of(run) -> tuple[str, int]:
    return run.details["hash"], run.seed


class Keeper(Observer):
    def __init__(self, path: Path, is_outdated: Callable) -> None:
        self.path = path
        self.is_outdated = is_outdated

    def ended(self, task, outcome) -> None:
        if outcome.status == "stopped":
            return
        if outcome.error and task.run.recorded_status().get("failure") != "diverged":  # which is a result too
            raise SystemExit(f"{task.id}: {outcome.error}")
        [new] = baselines.thinned(load_results(task.run.path).records)
        with open(__file__) as lock:  # several passes may share the work
            fcntl.flock(lock, fcntl.LOCK_EX)
            runs = {key_of(run): run for run in kept_in(self.path) if not self.is_outdated(run, new)}
            runs[key_of(new)] = new
            bundle.write(sorted(runs.values(), key=lambda run: (run.env, run.alg, run.seed)), self.path)
        print(f"{task.id}: {new.status}, {new.score:.1f}", flush=True)
