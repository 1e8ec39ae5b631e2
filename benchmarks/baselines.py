"""Make the runs that the package ships as baselines, and keep each as it ends. Kept runs are never made again.

A kept run whose settings are no longer today's is dropped.
"""

import argparse
import fcntl
from pathlib import Path

from benchsuite import Model, Scheduler, load_results
from benchsuite.analysis import baselines
from benchsuite.analysis.readers import bundle
from benchsuite.experiment.suites import find_suite
from benchsuite.scheduling import Observer
from benchsuite.worklist import announce

SEEDS = 5
ALGORITHMS = {
    "classic": "ppo trpo npg iwpg a2c vpg es dqn apex r2d1 sac td3 ddpg tqc crossq droq",
    "box2d": "ppo",
    "mujoco": "ppo trpo sac",
    "bullet": "ppo",
}


def is_wanted(suite: str, alg: str, env: str, seed: int) -> bool:
    """SAC on MuJoCo takes over an hour a run."""
    return (suite, alg) != ("mujoco", "sac") or (env == "HalfCheetah-v5" and seed < 3)


def planned(suite: str, algs: list[str], log_dir: Path) -> list:
    """The seeds of a variant lie together, so that an interrupted pass leaves whole variants."""
    envs = [member.env for member in find_suite(f"suite:{suite}").members]
    tasks = Model(algs, f"suite:{suite}", log_dir).compile(SEEDS, cores_per_run=1, tensorboard=False).tasks
    tasks = [task for task in tasks if is_wanted(suite, *place_of(task))]
    return sorted(tasks, key=lambda task: (algs.index(place_of(task)[0]), envs.index(place_of(task)[1])))


def place_of(task) -> tuple[str, str, int]:
    return task.variant.code.algorithm.name, task.variant.code.env.name, task.seed


def kept_in(path: Path) -> list:
    return bundle.read(path) if path.exists() else []


def missing(tasks: list, path: Path) -> list:
    kept = {(run.details["hash"], run.seed) for run in kept_in(path)}
    return [task for task in tasks if (task.variant.hash, task.seed) not in kept]


def keep(task, path: Path) -> None:
    [run] = baselines.thinned(load_results(task.run.path).records)

    def is_replaced(other) -> bool:
        is_outdated = other.details["hash"] != run.details["hash"]
        return (other.alg, other.env) == (run.alg, run.env) and (is_outdated or other.seed == run.seed)

    with open(__file__) as lock:  # several passes may share the work
        fcntl.flock(lock, fcntl.LOCK_EX)
        runs = [run, *(other for other in kept_in(path) if not is_replaced(other))]
        bundle.write(sorted(runs, key=lambda run: (run.env, run.alg, run.seed)), path)
    print(f"{task.id}: {run.status}, {run.score:.1f}", flush=True)


class Keeper(Observer):
    def __init__(self, path: Path) -> None:
        self.path = path

    def ended(self, task, outcome) -> None:
        if outcome.error and task.run.recorded_status().get("failure") != "diverged":  # which is a result too
            raise SystemExit(f"{task.id}: {outcome.error}")
        keep(task, self.path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", choices=ALGORITHMS)
    parser.add_argument("--alg", nargs="+", help="only these algorithms")
    parser.add_argument("--env", nargs="+", help="only these envs")
    parser.add_argument("--num-cores", type=int)
    parser.add_argument("--log-dir", type=Path, default=Path("runs/baselines"))
    parser.add_argument("--dry-run", action="store_true", help="list what is missing")
    parser.add_argument("-o", "--output", type=Path, default=baselines.FOLDER, help="the folder of the bundles")
    arguments = parser.parse_args()
    path = arguments.output / f"{arguments.suite}.zip"
    tasks = planned(arguments.suite, arguments.alg or ALGORITHMS[arguments.suite].split(), arguments.log_dir)
    tasks = [task for task in missing(tasks, path) if not arguments.env or place_of(task)[1] in arguments.env]
    if arguments.dry_run:
        print(*(task.id for task in tasks), f"{len(tasks)} runs are missing.", sep="\n")
    else:
        announce(tasks)
        Scheduler(arguments.num_cores).fill(tasks).run(Keeper(path))


if __name__ == "__main__":
    main()
