"""The five tasks as simulators: their constants, which the stock env supplies, and their first states."""

from typing import Any

import numpy as np
from gymnasium.spaces import Discrete
from numpy.typing import NDArray

from benchsuite.envs.classic.loading import load_kernel
from benchsuite.envs.classic.records import record_type
from benchsuite.envs.simulator import Result, Simulator
from benchsuite.envs.wrappers import Env

Array = NDArray[Any]


class Classic(Simulator):
    needs_trial = True
    vector_env = "benchsuite.envs.classic.vector:CompiledVectorEnv"
    task: str  # a function of `physics`
    constants: tuple[str, ...]  # attributes of the stock env
    start_low: tuple[float, ...]  # an episode's first state is uniform between these
    start_high: tuple[float, ...]

    def __init__(self, envs: list[Env], time_limit: int | None) -> None:
        super().__init__(envs, time_limit)
        stock = envs[0].unwrapped
        values = {name.lstrip("_"): getattr(stock, name) for name in self.constants}
        self.records = np.zeros(len(envs), record_type(len(self.start_low), self.observations.size, values))
        for name, value in (values | {"two": 2}).items():
            self.records[name] = value
        space: Any = self.actions.space
        if isinstance(space, Discrete):
            self.records["choices"] = space.n
        else:
            self.records["bound"] = space.high
        self._step = load_kernel("step", self.task, self.records)
        self._is_active, self._actions = self.records["is_active"], self.records["action"]
        self._results = [self.records[name] for name in ("reached", "reward", "terminated")]

    def starts(self, uniforms: Array) -> tuple[Array, Array]:
        """First states and observations, from an episode's first random numbers along the last axis."""
        low, high = np.array(self.start_low), np.array(self.start_high)
        states = self.stored(low + (high - low) * uniforms)
        return states, self.observe(states).astype(np.float32)

    def stored(self, states: Array) -> Array:
        return states

    def observe(self, states: Array) -> Array:
        return states

    def reset(self, indices: list[int], seeds: list[int]) -> Array:
        uniforms = np.array([np.random.default_rng(seed).random(len(self.start_low)) for seed in seeds])
        states, observations = self.starts(uniforms)
        self.records["state"][indices] = states
        self.records["steps"][indices] = 0
        return observations

    def step(self, indices: list[int], actions: Array) -> Result:
        rows = np.array(indices)
        self._is_active[...] = False
        self._is_active[rows] = True
        self._actions[rows] = actions.reshape(len(rows))
        if self._step():
            self.refuse(actions)
        reached, rewards, terminated = self._results
        return reached[rows], rewards[rows], terminated[rows], np.zeros(len(rows), bool)

    def refuse(self, actions: Array) -> None:
        raise ValueError(f"Not all of the actions {actions.ravel().tolist()} are in {self.actions.space}.")


class CartPole(Classic):
    task = "cart_pole"
    constants = (
        "gravity", "masspole", "total_mass", "length", "polemass_length", "force_mag", "tau", "x_threshold",
        "theta_threshold_radians", "_sutton_barto_reward",
    )  # fmt: skip
    start_low, start_high = (-0.05,) * 4, (0.05,) * 4


class Pendulum(Classic):
    task = "pendulum"
    constants = ("g", "m", "l", "dt", "max_speed")
    start_low, start_high = (-np.pi, -1), (np.pi, 1)

    def observe(self, states: Array) -> Array:
        angle, spin = states[..., 0], states[..., 1]
        return np.stack([np.cos(angle), np.sin(angle), spin], -1)


class Acrobot(Classic):
    task = "acrobot"
    constants = (
        "dt", "LINK_LENGTH_1", "LINK_MASS_1", "LINK_MASS_2", "LINK_COM_POS_1", "LINK_COM_POS_2", "LINK_MOI",
        "MAX_VEL_1", "MAX_VEL_2",
    )  # fmt: skip
    start_low, start_high = (-0.1,) * 4, (0.1,) * 4

    def stored(self, states: Array) -> Array:
        return states.astype(np.float32)

    def observe(self, states: Array) -> Array:
        theta1, theta2, spin1, spin2 = np.moveaxis(states, -1, 0)
        return np.stack([np.cos(theta1), np.sin(theta1), np.cos(theta2), np.sin(theta2), spin1, spin2], -1)


TRACK = ("min_position", "max_position", "max_speed", "goal_position", "goal_velocity")


class MountainCar(Classic):
    task = "mountain_car"
    constants = (*TRACK, "force", "gravity")
    start_low, start_high = (-0.6, 0), (-0.4, 0)


class ContinuousMountainCar(Classic):
    task = "continuous_mountain_car"
    constants = (*TRACK, "power")
    start_low, start_high = (-0.6, 0), (-0.4, 0)
