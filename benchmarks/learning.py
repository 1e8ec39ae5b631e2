"""Does every algorithm learn with its defaults? Afterwards, `python plots/learning.py` gives the verdict."""

from benchsuite import Model, Task
from benchsuite.cli import run_script

C51, HOPPER = {"categorical": True}, "HopperBulletEnv-v0"
CHECKS = [  # algorithm, env, changes to the defaults, and the least mean score
    *((alg, "CartPole-v1", {}, 475) for alg in ("ppo", "trpo", "npg", "iwpg", "a2c")),
    ("dqn", "CartPole-v1", {}, 450),
    ("dqn", "CartPole-v1", C51, 450),
    ("ppo", "Pendulum-v1", {}, -250),
    *((alg, "Pendulum-v1", {}, -200) for alg in ("sac", "td3", "ddpg")),
    ("ppo", HOPPER, {"total_steps": 500_000}, 800),
]


def create_tasks(number_of_runs: int = 5, log_dir: str = "runs/learning", total_steps: int | None = None) -> list[Task]:
    budget = {"total_steps": total_steps} if total_steps else {}
    models = [Model(alg, env, log_dir).compile(number_of_runs, **changes | budget) for alg, env, changes, _ in CHECKS]
    return [task for model in models for task in model.tasks]


if __name__ == "__main__":
    run_script(__file__)
