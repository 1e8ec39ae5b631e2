"""Study D, a minimal set-up: IWPG with GAE and RMSprop or Adam, against Stable-Baselines3's PPO and TRPO."""

import study

from benchsuite import Model, Task, peers
from benchsuite.cli import run_script


def create_tasks(
    number_of_runs: int = 4, log_dir: str = "runs/study_d", env_id: str = "all", total_steps: int = study.TOTAL_STEPS
) -> list[Task]:
    ours = study.tasks(
        [{"actor.optimizer": ["rmsprop", "adam"], **study.GRID}], number_of_runs, log_dir, env_id, total_steps
    )
    outside = Model([peers.sb3("ppo"), peers.sb3("trpo")], study.envs(env_id), log_dir).compile(
        number_of_runs,
        param_grid={("env", "scale_rewards"): [(env, env not in study.MANIPULATION) for env in study.envs(env_id)]},
        total_steps=total_steps,
        steps_per_epoch=min(2048, study.epoch_steps(total_steps)),  # 2048 is the library's own
        normalize_observations=True,
        eval_episodes=study.SETTINGS["eval_episodes"],
    )
    return [*ours, *outside.tasks]


if __name__ == "__main__":
    run_script(__file__)
