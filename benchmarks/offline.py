"""What offline learning and mixing achieve with their defaults, on datasets that our own policies record."""

import argparse
from pathlib import Path

from benchsuite import Model, Results

PARTS = ("cloning", "offline", "mixing")
EPISODES = {"eval_episodes": 50, "eval_every": 0}


def record(folder: Path, alg: str, env: str, episodes: int, sample: bool, seed: int, **settings) -> Path:
    """Train a policy, and play it into a file."""
    path = folder / f"datasets_{seed}" / f"{alg}_{settings.get('total_steps', 'trained')}.npz"
    if not path.exists():
        teacher = Model(alg, env, folder / "teachers", seed).compile(**settings)
        teacher.fit(quiet=True)
        returns = teacher.eval(episodes, sample=sample, trajectories=path)["return"]
        print(f"{path.name}: {episodes} episodes with a mean return of {returns.mean():.0f}")
    return path


def mixed_quality(folder: Path, seed: int) -> list[Path]:
    """Equally many episodes of SAC before it has learned, a little after, and at its end."""
    budgets = ({"total_steps": 1000}, {"total_steps": 2000}, {})
    return [record(folder, "sac", "Pendulum-v1", 50, True, seed, **budget) for budget in budgets]


def cloning(folder: Path, seed: int, **options) -> Results:
    expert = record(folder, "ppo", "CartPole-v1", 20, False, seed)
    return Model("bc", "CartPole-v1", folder / "cloning", seed).compile(dataset=expert, **EPISODES | options).fit(True)


def offline(folder: Path, seed: int, **options) -> Results:
    model = Model(["bc", "iql", "td3_bc"], "Pendulum-v1", folder / "offline", seed)
    return model.compile(dataset=mixed_quality(folder, seed), **EPISODES | options).fit(True)


def mixing(folder: Path, seed: int, **options) -> Results:
    grid = {"dataset": [None, mixed_quality(folder, seed)]}
    curve = {"total_steps": 4000, "steps_per_epoch": 100, "eval_every": 1}
    model = Model("sac", "Pendulum-v1", folder / "mixing", seed).compile(param_grid=grid, **curve | options)
    return model.fit(True).rescore("steps_to", threshold=-300)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--part", choices=PARTS, help="only this one")
    parser.add_argument("--num-runs", type=int, default=5)
    parser.add_argument("--num-cores", type=int)
    parser.add_argument("--seed", type=int, default=0, help="of the recording policies, and of the first run")
    parser.add_argument("--log-dir", type=Path, default=Path("runs/offline"))
    arguments = parser.parse_args()
    for part in [arguments.part] if arguments.part else PARTS:
        options = {"num_runs": arguments.num_runs, "num_cores": arguments.num_cores, "cores_per_run": 1}
        results = globals()[part](arguments.log_dir, arguments.seed, **options)
        print(results, end="\n\n")
        if len(results.groups) > 1:
            print(results.compare()[["a", "b", "difference", "low", "high", "verdict"]].to_string(), end="\n\n")
