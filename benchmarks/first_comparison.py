"""PPO at three learning rates. A small example of a `create_tasks` script.

python benchmarks/first_comparison.py --env HopperBulletEnv-v0 --num-runs 4 --dry-run
"""

from benchsuite import Model, Task
from benchsuite.cli import run_script


def create_tasks(
    number_of_runs: int = 4,
    log_dir: str = "runs/first_comparison",
    env_id: str = "HopperBulletEnv-v0",
    total_steps: int = 500_000,
) -> list[Task]:
    model = Model("ppo", env_id, log_dir)
    return model.compile(number_of_runs, param_grid={"actor.lr": [3e-5, 1e-4, 3e-4]}, total_steps=total_steps).tasks


if __name__ == "__main__":
    run_script(__file__)
