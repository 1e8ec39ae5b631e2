"""Study B, algorithmic ingredients: three advantage estimators by five kinds of trust region."""

import study

from benchsuite import Task
from benchsuite.cli import run_script

TRUST_REGIONS = [
    {"alg": ["iwpg"], "target_kl": [None, 0.01], **study.GRID},  # none, and early stopping
    {"alg": ["ppo"], "clip_ratio": [0.2], **study.GRID},
    {"alg": ["npg", "trpo"], "cg_iterations": [10], "cg_damping": [0.1], **study.KL_GRID},
]


def create_tasks(
    number_of_runs: int = 4,
    log_dir: str = "runs/study_b",
    env_id: str = "HopperBulletEnv-v0",
    total_steps: int = study.TOTAL_STEPS,
) -> list[Task]:
    grids = [{"advantage": ["one_step", "gae", "vtrace"], **region} for region in TRUST_REGIONS]
    return study.tasks(grids, number_of_runs, log_dir, env_id, total_steps)


if __name__ == "__main__":
    run_script(__file__)
