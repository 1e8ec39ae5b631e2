"""The scores in docs/agents.md: QMIX and a plain sum in the two-step game, and three algorithms on simple_spread.

python benchmarks/teams.py --num-runs 3
"""

import argparse

import numpy as np
from mpe2 import simple_spread_v4

from benchsuite import Model
from benchsuite.envs.teams.two_step import TwoStepGame

# As in the paper, all actions in training are random. The sum then values the risky game at 6.5, and stays away.
TWO_STEP = {"total_steps": 10_000, "final_epsilon": 1, "param_grid": {"mixer": ["monotonic", "sum"]}}
SPREAD = {"total_steps": 50_000, "eval_episodes": 100}


def random_returns(episodes: int) -> list[float]:
    env, generator, returns = simple_spread_v4.parallel_env(), np.random.default_rng(0), []
    for episode in range(episodes):
        env.reset(seed=episode)
        returns.append(0.0)
        while env.agents:
            _, rewards, *_ = env.step({agent: generator.integers(5) for agent in env.agents})
            returns[-1] += sum(rewards.values())
    return returns


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--num-runs", type=int, default=3)
    parser.add_argument("--num-cores", type=int)
    parser.add_argument("--episodes", type=int, default=400, help="of the random policy")
    parser.add_argument("--log-dir", default="runs/teams")
    options = parser.parse_args()
    for algs, env, settings, column in (
        ("qmix", TwoStepGame, TWO_STEP, "mixer"),
        (["ippo", "mappo", "qmix"], "mpe/simple_spread-v4", SPREAD, "alg"),
    ):
        model = Model(algs, env, options.log_dir).compile(options.num_runs, options.num_cores, 1, **settings)
        runs = model.fit(quiet=True).runs
        print(runs.pivot(index=["env", column], columns="seed", values="score").round(1), end="\n\n", flush=True)
    returns = random_returns(options.episodes)
    error = np.std(returns, ddof=1) / len(returns) ** 0.5
    print(f"A random policy on simple_spread: {np.mean(returns):.1f}, standard error {error:.1f}")


if __name__ == "__main__":
    main()
