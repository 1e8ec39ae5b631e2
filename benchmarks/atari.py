"""DQN and PPO on an Atari game. The default budget shows only that they run: learning takes millions of steps."""

from benchsuite import Model, Task
from benchsuite.cli import run_script


def create_tasks(
    number_of_runs: int = 1, log_dir: str = "runs/atari", env_id: str = "ALE/Pong-v5", total_steps: int = 20_000
) -> list[Task]:
    grid = [{"alg": ["dqn"], "warmup_steps": [min(20_000, total_steps // 2)]}, {"alg": ["ppo"]}]
    return (
        Model(["dqn", "ppo"], env_id, log_dir)
        .compile(number_of_runs, param_grid=grid, total_steps=total_steps, eval_episodes=4)
        .tasks
    )


if __name__ == "__main__":
    run_script(__file__)
