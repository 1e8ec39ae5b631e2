"""The runs behind the PyBullet scores. `--set part=reacher` runs one part. Then run keep.py and plots/scores.py."""

import study

from benchsuite import BadInput, Model, Task
from benchsuite.cli import run_script

WITH_DEFAULTS = {  # algorithms, and the envs for them
    "reacher": [(["sac", "td3"], ["ReacherBulletEnv-v0"])],
    "locomotion": [(["ppo"], study.LOCOMOTION[:4])],
}
# The study reports the best point of its grids without naming it, so these are two untuned points.
# TRPO is our standard one, and its KL divergence is a sum over action dimensions.
STUDY = [{"alg": ["ppo"], "actor.lr": [1e-3], "actor.passes": [40]}, {"alg": ["trpo"], "target_kl": [0.025]}]
PARTS = [*WITH_DEFAULTS, "study"]


def create_tasks(
    number_of_runs: int = 3, log_dir: str = "runs/scores", total_steps: int | None = None, part: str = "all"
) -> list[Task]:
    if part == "all":
        return [task for part in PARTS for task in create_tasks(number_of_runs, log_dir, total_steps, part)]
    if part not in PARTS:
        raise BadInput(f"part must be all, or one of {', '.join(PARTS)}, not {part!r}.")
    folder, budget = f"{log_dir}/{part}", {"total_steps": total_steps} if total_steps else {}
    if part == "study":
        return study.tasks(STUDY, number_of_runs, folder, "HopperBulletEnv-v0", total_steps or study.TOTAL_STEPS)
    models = (Model(algs, envs, folder).compile(number_of_runs, **budget) for algs, envs in WITH_DEFAULTS[part])
    return [task for model in models for task in model.tasks]


if __name__ == "__main__":
    run_script(__file__)
