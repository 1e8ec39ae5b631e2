"""Study A, code-level ingredients: IWPG with one-step advantages, and seven switches that are each on with probability
0.5.
"""

from itertools import product

import numpy as np
import study

from benchsuite import Task
from benchsuite.cli import run_script

SWITCHES = {  # off, on
    "normalize_observations": (False, True),
    "normalize_advantages": (False, True),
    "scale_rewards": (False, True),
    "actor.max_grad_norm": (None, 0.5),
    "entropy_bonus": (0.0, 0.01),
    "noise": ("fixed", "annealed"),
    "actor.anneal_lr": (False, True),
}


def create_tasks(
    number_of_runs: int = 16,
    log_dir: str = "runs/study_a",
    env_id: str = "HopperBulletEnv-v0",
    total_steps: int = study.TOTAL_STEPS,
) -> list[Task]:
    grids = []
    for seed, (point, (rate, passes)) in product(range(number_of_runs), enumerate(product(study.RATES, study.PASSES))):
        # Keyed by seed and grid point, so asking for more runs changes none of the earlier ones.
        coins = np.random.default_rng([seed, point]).integers(2, size=len(SWITCHES))
        switches = {name: [values[coin]] for (name, values), coin in zip(SWITCHES.items(), coins)}
        grids.append({"seed": [seed], **study.ONE_STEP, "actor.lr": [rate], "actor.passes": [passes], **switches})
    return study.tasks(grids, 1, log_dir, env_id, total_steps)


if __name__ == "__main__":
    run_script(__file__)
