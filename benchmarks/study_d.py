"""Study D, a minimal set-up: IWPG with GAE and RMSprop or Adam, against Stable-Baselines3's PPO and TRPO."""

from importlib.util import find_spec

import study
from baselines import sb3_ppo, sb3_trpo

from benchsuite import BadInput, Model, Task
from benchsuite.cli import run_script


def create_tasks(
    number_of_runs: int = 4, log_dir: str = "runs/study_d", env_id: str = "all", total_steps: int = study.TOTAL_STEPS
) -> list[Task]:
    if not find_spec("sb3_contrib"):
        raise BadInput('Study D needs Stable-Baselines3: pip install ".[bench]" in the benchsuite checkout.')
    ours = study.tasks(
        [{"actor.optimizer": ["rmsprop", "adam"], **study.GRID}], number_of_runs, log_dir, env_id, total_steps
    )
    outside = Model([sb3_ppo, sb3_trpo], study.envs(env_id), log_dir).compile(
        number_of_runs,
        param_grid={("env", "scale_rewards"): [(env, env not in study.MANIPULATION) for env in study.envs(env_id)]},
        total_steps=total_steps,
        steps_per_epoch=study.epoch_steps(total_steps),
        eval_episodes=study.SETTINGS["eval_episodes"],
    )
    return [*ours, *outside.tasks]


if __name__ == "__main__":
    run_script(__file__)
