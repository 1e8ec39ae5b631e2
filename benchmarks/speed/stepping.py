"""Steps per second of 8 PyBullet envs under random actions, resets included: batched stepping against the stock envs.

The stock side is Gymnasium's own `SyncVectorEnv`. It exits with 1 if a target is missed.
"""

import argparse
import os
import statistics
import sys
import time

import gymnasium
import numpy as np

from benchsuite import Scheduler, Task
from benchsuite.envs.making import make_simulator
from benchsuite.envs.source import resolve_env
from benchsuite.envs.vector import VectorEnv

TARGETS = {"Hopper": 2.2, "HalfCheetah": 2.2, "Walker2D": 2.2, "Ant": 1.8, "Humanoid": 1.8, "Reacher": 1, "Pusher": 1}
ENVS = 8


def compare(env_id: str, steps: int, repeats: int) -> list[float]:
    stock = gymnasium.make_vec(env_id, ENVS, "sync", {"autoreset_mode": "SameStep"})
    stock.reset(seed=0)
    fast = VectorEnv(make_simulator(resolve_env(env_id), ENVS, {}), seed=0)
    actions = np.random.default_rng(0).uniform(-1, 1, (steps, *stock.action_space.shape)).astype(np.float32)

    def speed(envs: gymnasium.vector.VectorEnv | VectorEnv) -> float:
        began = time.perf_counter()
        for action in actions:
            envs.step(action)
        return steps * ENVS / (time.perf_counter() - began)

    turns = [(speed(fast), speed(stock)) for _ in range(repeats)]
    return [statistics.median(side) for side in zip(*turns)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--smoke", action="store_true", help="a few steps, and no targets")
    smoke = parser.parse_args().smoke
    size = {"steps": 3, "repeats": 1} if smoke else {"steps": 150, "repeats": 3}
    tasks = [Task(robot, compare, {"env_id": f"{robot}BulletEnv-v0", **size}, output=os.devnull) for robot in TARGETS]
    missed = False
    for outcome in Scheduler(1).fill(tasks).run():
        if outcome.error:
            sys.exit(outcome.error)
        fast, stock = outcome.value
        missed |= fast / stock < TARGETS[outcome.id]
        print(
            f"{outcome.id}: {fast:,.0f} steps/s, stock {stock:,.0f}: "
            f"{fast / stock:.1f}x (target {TARGETS[outcome.id]}x)"
        )
    sys.exit(missed and not smoke)


if __name__ == "__main__":
    main()
