"""Training speed beside Stable-Baselines3 and SBX: one pinned core, one thread, equal work, turns alternating.

Every side runs as a task of the same one-core scheduler; benchsuite runs through `Model.fit()` with all logging on.
The first `warm_up` steps (imports aside) are timed apart. It exits with 1 if a target is missed.
"""

import argparse
import os
import statistics
import sys
import tempfile
import time
from dataclasses import dataclass, field
from importlib import import_module
from importlib.util import find_spec

from benchsuite import Model, Scheduler, Task


@dataclass
class Workload:
    alg: str
    env: str
    warm_up: int  # steps; also the length of an epoch
    steps: int
    ours: dict
    theirs: dict
    targets: dict[str, float]
    num_envs: int = 8
    normalize: bool = False
    policy: dict = field(default_factory=dict)


def ppo(env: str, steps: int, normalize: bool, **targets: float) -> Workload:
    network = {"passes": 10, "mini_batches": 32, "max_grad_norm": 0.5}
    ours = {"actor": network, "critic": network, "normalize_advantages": True}
    theirs = {"n_steps": 256, "batch_size": 64, "n_epochs": 10}
    return Workload("ppo", env, 2048, steps, ours, theirs, targets, normalize=normalize)


def continuous(alg: str) -> Workload:
    network = {"hidden_sizes": [256, 256], "activation": "relu"}
    ours, theirs = {"actor": network, "critic": network, "warmup_steps": 100}, {"learning_starts": 100}
    return Workload(
        alg,
        "Pendulum-v1",
        200,
        400,
        ours,
        theirs,
        {"sb3": 2.5, "sbx": 1.5},
        num_envs=1,
        policy={"net_arch": [256, 256]},
    )


ONE_STEP = {"passes": 1, "optimizer": "rmsprop", "max_grad_norm": 0.5}
WORKLOADS = {
    "ppo-cartpole": ppo("CartPole-v1", 12_288, False, sb3=6, sbx=2),
    "ppo-hopper": ppo("HopperBulletEnv-v0", 6144, True, sb3=4, sbx=2.5),
    "ppo-halfcheetah": ppo("HalfCheetah-v5", 6144, True, sb3=3, sbx=2),
    "trpo-hopper": Workload(
        "trpo",
        "HopperBulletEnv-v0",
        2048,
        6144,
        {"critic": {"passes": 10, "mini_batches": 16}, "normalize_advantages": True, "line_search_steps": 10},
        {"n_steps": 256, "batch_size": 128, "n_critic_updates": 10, "cg_max_steps": 10},
        {"sb3": 3},
        normalize=True,
    ),
    "a2c-cartpole": Workload(
        "a2c",
        "CartPole-v1",
        2000,
        16_000,
        {
            "rollout_steps": 40,
            "actor": ONE_STEP,
            "critic": ONE_STEP,
        },
        {"n_steps": 5},
        {"sb3": 3},
    ),
    "sac-pendulum": continuous("sac"),
    "td3-pendulum": continuous("td3"),
    "dqn-cartpole": Workload(
        "dqn",
        "CartPole-v1",
        2000,
        10_000,
        {
            "batch_size": 32,
            "train_every": 4,
            "warmup_steps": 100,
            "critic": {"activation": "relu", "max_grad_norm": 10},
        },
        {"batch_size": 32, "train_freq": 4, "learning_starts": 100},
        {"sb3": 5, "sbx": 2},
        num_envs=1,
        policy={"net_arch": [64, 64]},
    ),
}
PEERS = {"sb3": "stable_baselines3", "sbx": "sbx"}


def time_benchsuite(work: Workload) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        sizes = {
            "num_envs": work.num_envs,
            "steps_per_epoch": work.warm_up,
            "total_steps": work.steps + 2 * work.warm_up,
        }
        normalize = dict.fromkeys(("normalize_observations", "scale_rewards"), work.normalize)
        model = Model(work.alg, work.env, folder).compile(
            1, 1, defaults=False, eval_episodes=1, **sizes, **normalize, **work.ours
        )
        rows = model.fit(quiet=True).curves.iloc[:-1]  # the last epoch includes an evaluation, which peers don't do
    seconds = rows.wall_time.iloc[-1] - rows.wall_time.iloc[0]
    shares = {part: rows[f"time/{part}"].iloc[1:].sum() / seconds for part in ("env", "act", "update")}
    return {"speed": (rows.steps.iloc[-1] - rows.steps.iloc[0]) / seconds, "warm_up": rows.wall_time.iloc[0], **shares}


def time_peer(work: Workload, package: str) -> dict[str, float]:
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.vec_env import VecNormalize

    import_module("pybullet_envs_gymnasium")
    envs = make_vec_env(work.env, work.num_envs, seed=0, env_kwargs={"render_mode": None})
    algorithm = getattr(import_module("sb3_contrib" if work.alg == "trpo" else package), work.alg.upper())
    model = algorithm(
        "MlpPolicy",
        VecNormalize(envs) if work.normalize else envs,
        seed=0,
        device="cpu",
        policy_kwargs=dict(work.policy),
        **work.theirs,
    )
    began = time.perf_counter()
    model.learn(work.warm_up)
    warm, before = time.perf_counter(), model.num_timesteps
    model.learn(work.steps, reset_num_timesteps=False)
    return {"speed": (model.num_timesteps - before) / (time.perf_counter() - warm), "warm_up": warm - began}


def measure(work: Workload, side: str) -> dict[str, float]:
    if side == "benchsuite":
        return time_benchsuite(work)
    (outcome,) = (
        Scheduler(1).fill([Task(side, time_peer, {"work": work, "package": PEERS[side]}, output=os.devnull)]).run()
    )
    if outcome.error:
        sys.exit(outcome.error)
    return outcome.value


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", help=f"any of {', '.join(WORKLOADS)}; by default all")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--smoke", action="store_true", help="one epoch each, and no targets")
    arguments = parser.parse_args()
    os.environ["XLA_FLAGS"] = "--xla_cpu_multi_thread_eigen=false"
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):  # these would slow NumPy on every side
        os.environ.pop(name, None)
    missed = False
    for name in arguments.workloads or WORKLOADS:
        work = WORKLOADS[name]
        work.steps = work.warm_up if arguments.smoke else work.steps
        sides = ["benchsuite", *(peer for peer in work.targets if find_spec(PEERS[peer]))]
        turns = [{side: measure(work, side) for side in sides} for _ in range(arguments.repeats)]
        medians = {
            side: {key: statistics.median(turn[side][key] for turn in turns) for key in turns[0][side]}
            for side in sides
        }
        ours = medians.pop("benchsuite")
        shares = ", ".join(f"{part} {ours[part]:.0%}" for part in ("env", "act", "update"))
        print(
            f"{name}: benchsuite {ours['speed']:,.0f} steps/s, warm-up {ours['warm_up']:.1f} s ({shares})", flush=True
        )
        for peer, theirs in medians.items():
            ratio, target = ours["speed"] / theirs["speed"], work.targets[peer]
            missed |= bool(ratio < target)
            print(
                f"  {peer} {theirs['speed']:,.0f} steps/s, warm-up {theirs['warm_up']:.1f} s: "
                f"{ratio:.1f}x (target {target}x)",
                flush=True,
            )
    sys.exit(missed and not arguments.smoke)


if __name__ == "__main__":
    main()
