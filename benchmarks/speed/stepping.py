"""Steps per second of 8 envs under random actions, resets included: our stepping against the stock envs.

The stock side is Gymnasium's own `SyncVectorEnv`. It exits with 1 if a target is missed.
"""

import argparse
import os
import statistics
import sys
import time
from importlib.util import find_spec

import gymnasium
import numpy as np

from benchsuite import Scheduler, Task
from benchsuite.envs.making import make_simulator, vectorize
from benchsuite.envs.source import resolve_env

# The least speed-up over the stock envs.
CLASSIC = dict.fromkeys(("CartPole-v1", "Pendulum-v1", "Acrobot-v1", "MountainCar-v0", "MountainCarContinuous-v0"), 20)
ROBOTS = {"Hopper": 2.2, "HalfCheetah": 2.2, "Walker2D": 2.2, "Ant": 1.8, "Humanoid": 1.8, "Reacher": 1, "Pusher": 1}
BULLET = {f"{robot}BulletEnv-v0": target for robot, target in ROBOTS.items()}
MUJOCO = {"HalfCheetah-v5": 1.4, "Hopper-v5": 1.2, "Walker2d-v5": 1.2, "Ant-v5": 1.2, "Swimmer-v5": 1.2}
TARGETS = CLASSIC | BULLET | (MUJOCO if find_spec("mujoco") else {})
ENVS = 8


def compare(env_id: str, steps: int, repeats: int) -> list[float]:
    stock = gymnasium.make_vec(env_id, ENVS, "sync", {"autoreset_mode": "SameStep"})
    stock.reset(seed=0)
    ours = vectorize(make_simulator(resolve_env(env_id), ENVS, {}), seed=0)
    generator, space = np.random.default_rng(0), stock.single_action_space
    if isinstance(space, gymnasium.spaces.Discrete):
        choices = generator.integers(space.n, size=(steps, ENVS, 1)).astype(np.float32)
    else:
        choices = generator.uniform(-1, 1, (steps, ENVS, *space.shape)).astype(np.float32)
    actions = [ours.simulator.actions.to_env(row) for row in choices]

    def step_ours() -> None:
        for row in choices:
            ours.step(row)
        ours.take_finished()  # the books that an epoch's end asks for
        ours.state_dict()

    def step_stock() -> None:
        for row in actions:
            stock.step(row)

    def speed(take_steps) -> float:
        began = time.process_time()
        take_steps()
        return steps * ENVS / (time.process_time() - began)

    turns = [(speed(step_ours), speed(step_stock)) for _ in range(repeats)]
    return [statistics.median(side) for side in zip(*turns)]


def task_for(env_id: str, smoke: bool) -> Task:
    steps = 2048 if env_id in CLASSIC else 150
    size = {"steps": 3, "repeats": 1} if smoke else {"steps": steps, "repeats": 3}
    return Task(env_id, compare, {"env_id": env_id, **size}, output=os.devnull)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--smoke", action="store_true", help="a few steps of a few envs, and no targets")
    smoke = parser.parse_args().smoke
    chosen = ("CartPole-v1", "Pendulum-v1", "HumanoidBulletEnv-v0") if smoke else TARGETS
    missed = False
    for outcome in Scheduler(1).fill([task_for(env_id, smoke) for env_id in chosen]).run():
        if outcome.error:
            sys.exit(outcome.error)
        ours, stock = outcome.value
        missed |= ours / stock < TARGETS[outcome.id]
        print(
            f"{outcome.id}: {ours:,.0f} steps/s ({ENVS / ours * 1e6:,.1f} µs for all {ENVS}), stock {stock:,.0f}: "
            f"{ours / stock:.1f}x (target {TARGETS[outcome.id]}x)"
        )
    sys.exit(missed and not smoke)


if __name__ == "__main__":
    main()
