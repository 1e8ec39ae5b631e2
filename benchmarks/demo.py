"""What `make demo` runs: two learning rates by three seeds on one env, and one more run on two MPI ranks."""

import argparse

from benchsuite import Model, Scheduler
from benchsuite.envs import HAS_BULLET

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--total-steps", type=int, default=40_000)
parser.add_argument("--log-dir", default="runs/demo")
parser.add_argument("--output", default="demo.png")
arguments = parser.parse_args()

env, low_rate = ("HopperBulletEnv-v0", 3e-5) if HAS_BULLET else ("CartPole-v1", 1e-7)
if not HAS_BULLET:
    print(f"PyBullet is not installed, so the demo uses {env}. See docs/installing.md for the robots.")
settings = {"total_steps": arguments.total_steps, "steps_per_epoch": 1024, "eval_episodes": 4}
rates = {"actor.lr": [low_rate, 1e-3]}
grid = Model("ppo", env, arguments.log_dir).compile(num_runs=3, param_grid=rates, **settings).fit()
ranks = min(2, Scheduler().num_cores)
with_mpi = (
    Model("ppo", env, arguments.log_dir, seed=3).compile(cores_per_run=ranks, actor={"lr": 1e-3}, **settings).fit()
)

results = grid + with_mpi  # ranks are no setting, so that run is a fourth seed of its variant
results.plot(arguments.output)
print(
    f"\n{results}\n\n{results.compare()[['a', 'b', 'difference', 'verdict']].to_string(index=False)}\n\nWrote "
    f"{arguments.output}"
)
