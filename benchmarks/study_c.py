"""Study C, structural ingredients: one change at a time to IWPG. Kaiming weights and Adam at 1e-8 are the baseline."""

import study

from benchsuite import Task
from benchsuite.cli import run_script

CHANGES = [
    {"initialization": ["kaiming", "glorot", "orthogonal"]},
    {"actor.optimizer": ["rmsprop"]},
    {"actor.optimizer": ["sgd"], "actor.lr": [10 * rate for rate in study.RATES]},
    {"shared_layers": [True]},
    {"actor.epsilon": [1e-7, 1e-6, 1e-5]},
]


def create_tasks(
    number_of_runs: int = 4,
    log_dir: str = "runs/study_c",
    env_id: str = "HopperBulletEnv-v0",
    total_steps: int = study.TOTAL_STEPS,
) -> list[Task]:
    return study.tasks([study.GRID | change for change in CHANGES], number_of_runs, log_dir, env_id, total_steps)


if __name__ == "__main__":
    run_script(__file__)
