"""Steps per second of ippo, mappo and qmix on simple_spread, beside TorchRL with equal actors and as many updates.

It needs the agents extra and `pip install torchrl`. Each side has one thread, and its first epoch is left out.
Our qmix does a little more than TorchRL's: double targets over five steps, and hypernetworks with a hidden layer.
"""

import sys
import tempfile
import time

import pandas as pd
import torch
from mpe2 import simple_spread_v4

from benchsuite import Model

IS_SMOKE = "--smoke" in sys.argv  # a moment of our side alone
EPOCH, EPOCHS = (64, 2) if IS_SMOKE else (1024, 4)
COMMON = {"steps_per_epoch": EPOCH, "total_steps": EPOCH * EPOCHS, "eval_episodes": 1, "agent_ids": False}
PASSES = {"passes": 10, "mini_batches": 4}
ON_POLICY = COMMON | {"num_envs": 8, "actor": PASSES, "critic": PASSES}
WORK = {
    "ippo": ON_POLICY,
    "mappo": ON_POLICY,
    "qmix": COMMON | {"num_envs": 4, "batch_size": 64, "train_every": 4, "warmup_steps": 256},
}


def our_speed(alg: str) -> float:
    with tempfile.TemporaryDirectory() as folder:
        results = Model(alg, "mpe/simple_spread-v4", folder).compile(in_process=True, **WORK[alg]).fit(quiet=True)
        times = pd.read_csv(f"{results.runs.path[0]}/progress.csv").wall_time
    return EPOCH * (EPOCHS - 1) / (times.iloc[-1] - times.iloc[0])


def their_speed(alg: str) -> float:
    import torchrl_side

    epoch = torchrl_side.qmix(WORK[alg]) if alg == "qmix" else torchrl_side.ppo(WORK[alg], is_central=alg == "mappo")
    epoch()
    began = time.perf_counter()
    for _ in range(EPOCHS - 2):
        epoch()
    return EPOCH * (EPOCHS - 2) / (time.perf_counter() - began)


def env_speed() -> float:
    env, began = simple_spread_v4.parallel_env(), time.perf_counter()
    for seed in range(80):
        env.reset(seed=seed)
        for step in range(25):
            env.step(dict.fromkeys(env.agents, step % 5))
    return 80 * 25 / (time.perf_counter() - began)


if __name__ == "__main__":
    torch.set_num_threads(1)
    print(f"PettingZoo's env alone takes {env_speed():,.0f} steps per second.\n")
    print("| Steps per second | benchsuite | TorchRL | Ratio |\n|---|---:|---:|---:|")
    for alg in WORK:
        ours, theirs = our_speed(alg), float("nan") if IS_SMOKE else their_speed(alg)
        print(f"| `{alg}` | {ours:,.0f} | {theirs:,.0f} | {ours / theirs:.1f} |", flush=True)
