"""Make the runs that the package ships as baselines, and keep each as it ends. Kept runs are never made again.

A kept run whose settings are no longer today's is dropped.
"""

from functools import partial
from pathlib import Path

import keeping

from benchsuite import Model
from benchsuite.analysis import baselines
from benchsuite.experiment.suites import find_suite

SEEDS = 5
ALGORITHMS = {
    "classic": "ppo trpo npg iwpg a2c vpg es dqn apex r2d1 sac td3 ddpg tqc crossq droq",
    "box2d": "ppo",
    "mujoco": "ppo trpo sac",
    "bullet": "ppo",
}
# Scores of earlier seeds prompted a tuning of these defaults, so they are reported on fresh ones.
FIRST_SEEDS = {
    ("ppo", "CartPole-v1"): 5,
    ("ppo", "HopperBulletEnv-v0"): 5,
    ("ppo", "LunarLanderContinuous-v3"): 5,
    ("ppo", "BipedalWalker-v3"): 5,
    ("ppo", "HalfCheetah-v5"): 5,
    ("ppo", "Walker2d-v5"): 5,
    ("ppo", "Hopper-v5"): 10,
    ("iwpg", "Pendulum-v1"): 5,
    ("vpg", "Pendulum-v1"): 5,
    ("a2c", "Pendulum-v1"): 5,
}


def seeds_of(suite: str, alg: str, env: str) -> range:
    if (suite, alg) == ("mujoco", "sac"):  # it takes about an hour a run
        return range(3 if env == "HalfCheetah-v5" else 0)
    first = FIRST_SEEDS.get((alg, env), 0)
    return range(first, first + SEEDS)


def planned(suite: str, algs: list[str], log_dir: Path) -> list:
    """The seeds of a variant lie together, so that an interrupted pass leaves whole variants."""
    envs = [member.env for member in find_suite(f"suite:{suite}").members]
    num_runs = max(FIRST_SEEDS.values()) + SEEDS
    tasks = Model(algs, f"suite:{suite}", log_dir).compile(num_runs, cores_per_run=1, tensorboard=False).tasks
    tasks = [task for task in tasks if task.seed in seeds_of(suite, *place_of(task))]
    return sorted(tasks, key=lambda task: (algs.index(place_of(task)[0]), envs.index(place_of(task)[1])))


def place_of(task) -> tuple[str, str]:
    return task.variant.code.algorithm.name, task.variant.code.env.name


def is_outdated(suite: str, kept, new) -> bool:
    if (kept.alg, kept.env) != (new.alg, new.env):
        return False
    return kept.details["hash"] != new.details["hash"] or kept.seed not in seeds_of(suite, kept.alg, kept.env)


def main() -> None:
    parser = keeping.command_line(__doc__, "runs/baselines", baselines.FOLDER)
    parser.add_argument("suite", choices=ALGORITHMS)
    parser.add_argument("--alg", nargs="+", help="only these algorithms")
    parser.add_argument("--env", nargs="+", help="only these envs")
    arguments = parser.parse_args()
    tasks = planned(arguments.suite, arguments.alg or ALGORITHMS[arguments.suite].split(), arguments.log_dir)
    tasks = [task for task in tasks if not arguments.env or place_of(task)[1] in arguments.env]
    path = arguments.output / f"{arguments.suite}.zip"
    keeping.complete(path, tasks, partial(is_outdated, arguments.suite), arguments)


if __name__ == "__main__":
    main()
