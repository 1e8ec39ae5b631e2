"""Search with early stopping against the full grid, on a 27-point space.

Both winners are then scored on the same fresh seeds.
"""

import argparse
import sys

from benchsuite import Model

SPACE = {"actor.lr": [3e-5, 3e-4, 3e-3], "gamma": [0.8, 0.95, 0.995], "clip_ratio": [0.03, 0.1, 0.3]}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--log-dir", default="runs/halving")
parser.add_argument("--epoch-steps", type=int, default=1024, help="a run has 18 epochs")
parser.add_argument("--num-runs", type=int, default=3)
parser.add_argument("--confirm", type=int, default=8)
arguments = parser.parse_args()

network = {"passes": 5, "mini_batches": 8}
settings = {
    "steps_per_epoch": arguments.epoch_steps,
    "total_steps": 18 * arguments.epoch_steps,
    "actor": network,
    "critic": network,
}
model = Model("ppo", "CartPole-v1", f"{arguments.log_dir}/search").compile(arguments.num_runs, **settings)
found = model.search(SPACE, trials=27, sampler="random", confirm=arguments.confirm, quiet=True)
grid = (
    Model("ppo", "CartPole-v1", f"{arguments.log_dir}/grid")
    .compile(arguments.num_runs, param_grid=SPACE, **settings)
    .fit(quiet=True)
)
best = grid.confirm(arguments.confirm)

share, scores = found.steps / grid.runs.steps.sum(), grid.summary().score
print(f"The grid's scores run from {scores.min():.0f} to {scores.max():.0f}, with a median of {scores.median():.0f}.")
print(
    f"The search took {share:.0%} of the grid's steps, and "
    f"{found.confirmed.runs.steps.sum() / grid.runs.steps.sum():.0%} more to confirm."
)
for name, results in (("search", found.confirmed), ("grid", best)):
    point = {key: results.records[0].settings[key] for key in SPACE}
    print(
        "The {}'s winner, {}, scores {score:.0f} [{low:.0f}, {high:.0f}] on fresh seeds.".format(
            name, point, **results.summary().iloc[0]
        )
    )
pairs = (found.confirmed + best).compare()  # empty if both chose the same point
beaten = (pairs.verdict != "can't tell").any() and found.confirmed.runs.score.mean() < best.runs.score.mean()
print("The grid's winner is better." if beaten else "The search's winner is within noise of the grid's, or better.")
sys.exit(bool(beaten or share > 1 / 3))
