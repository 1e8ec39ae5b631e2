"""Study B, algorithmic ingredients: three advantage estimators by five kinds of trust region."""

import study

from benchsuite import Task
from benchsuite.cli import run_script

ESTIMATORS = [study.ONE_STEP, {"advantage": ["gae", "vtrace"]}]
NATURAL = {"cg_iterations": [10], "cg_damping": [0.1], "fisher_stride": [4], **study.KL_GRID}
TRUST_REGIONS = [
    {"alg": ["iwpg"], "target_kl": [None, 0.01], **study.GRID},  # none, and early stopping
    {"alg": ["ppo"], "clip_ratio": [0.2], **study.GRID},
    {"alg": ["npg"], **NATURAL},
    {"alg": ["trpo"], "kl_tolerance": [1.5], **NATURAL},
]


def create_tasks(
    number_of_runs: int = 4,
    log_dir: str = "runs/study_b",
    env_id: str = "HopperBulletEnv-v0",
    total_steps: int = study.TOTAL_STEPS,
) -> list[Task]:
    tasks = []
    for env in study.envs(env_id):
        grids = [study.in_our_units(estimator | region, env) for region in TRUST_REGIONS for estimator in ESTIMATORS]
        tasks += study.tasks(grids, number_of_runs, log_dir, env, total_steps)
    return tasks


if __name__ == "__main__":
    run_script(__file__)
