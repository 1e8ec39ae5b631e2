"""MuJoCo's locomotion tasks (v5), with one call of the engine per env and the maths once for all envs.

The stock envs do the resets and supply the weights and ranges. Every sum rounds as theirs does.
"""

from functools import partial
from typing import Any

import mujoco
import numpy as np
from numpy.typing import NDArray

from benchsuite.envs.simulator import GymnasiumSimulator, LazyInfos, Result
from benchsuite.envs.wrappers import Env

Array = NDArray[Any]
Terms = dict[str, Array]
"""A column of `info` for each name."""


class Runner(GymnasiumSimulator):
    """It earns its speed along x, less a cost of control."""

    needs_trial = True
    place_size = 1  # how many coordinates say where it is

    def __init__(self, envs: list[Env], time_limit: int | None) -> None:
        super().__init__(envs, time_limit)
        stocks: list[Any] = [env.unwrapped for env in envs]
        self.stock = stock = stocks[0]
        self.duration = stock.dt
        self.joints = stock.model.nq
        self.first_observed = self.place_size * stock._exclude_current_positions_from_observation
        self.controls = [each.data.ctrl for each in stocks]
        self.advances = [partial(mujoco.mj_step, each.model, each.data, each.frame_skip) for each in stocks]
        self.parts = [self.live_arrays(each) for each in stocks]

    def live_arrays(self, stock: Any) -> list[Array]:
        """Views of what the task reads, which the engine keeps up to date. The first says where the robot is."""
        return [stock.data.qpos[: self.place_size], stock.data.qpos, stock.data.qvel]

    def simulate(self, index: int) -> None:
        self.advances[index]()

    def step(self, indices: list[int], actions: Array) -> Result:
        count, parts = len(indices), self.parts
        before = np.array([parts[index][0] for index in indices])
        actions = actions.reshape(count, self.actions.size)
        views = []
        for index, action in zip(indices, actions):
            self.controls[index][...] = action
            self.simulate(index)
            views += parts[index]
        values = np.concatenate(views).reshape(count, -1)
        velocity = (values[:, : self.place_size] - before) / self.duration
        state = values[:, self.place_size :]

        terms = {
            "reward_forward": self.stock._forward_reward_weight * velocity[:, 0],
            "reward_ctrl": -self.stock._ctrl_cost_weight * np.add.reduce(actions * actions, 1),
        }
        rewards, terminated = self.judge(state, terms)
        self.infos = LazyInfos(count, partial(self.info, state, velocity, terms))
        return self.observe(state), rewards, terminated, np.zeros(count, bool)

    def judge(self, state: Array, terms: Terms) -> tuple[Array, Array]:
        """Rewards and terminations. It adds its own terms of the reward."""
        return terms["reward_forward"] + terms["reward_ctrl"], np.zeros(len(state), bool)

    def observe(self, state: Array) -> Array:
        return state[:, self.first_observed :].astype(np.float32)

    def info(self, state: Array, velocity: Array, terms: Terms, row: int) -> dict[str, Any]:
        speeds = dict(zip(("x_velocity", "y_velocity"), velocity[row]))
        return self.whereabouts(state[row]) | speeds | {name: column[row] for name, column in terms.items()}

    def whereabouts(self, state: Array) -> dict[str, Any]:
        if self.place_size == 1:
            return {"x_position": state[0]}
        return {"x_position": state[0], "y_position": state[1], "distance_from_origin": np.linalg.norm(state[:2])}

    def survive(self, is_healthy: Array, terms: Terms) -> Array:
        """Pay the healthy, and tell whose episodes end."""
        terms["reward_survive"] = is_healthy * self.stock._healthy_reward
        return ~is_healthy if self.stock._terminate_when_unhealthy else np.zeros_like(is_healthy)


class HalfCheetah(Runner):
    pass


class Swimmer(Runner):
    place_size = 2


class Walker2d(Runner):
    def __init__(self, envs: list[Env], time_limit: int | None) -> None:
        super().__init__(envs, time_limit)
        self.healthy_low, self.healthy_high = self.healthy_ranges().T
        self.healthy_columns = slice(1, 1 + len(self.healthy_low))

    def healthy_ranges(self) -> Array:
        """For each number of the state from the height on, as far as it has one."""
        return np.array([self.stock._healthy_z_range, self.stock._healthy_angle_range], float)

    def judge(self, state: Array, terms: Terms) -> tuple[Array, Array]:
        judged = state[:, self.healthy_columns]
        is_healthy = np.logical_and.reduce((self.healthy_low < judged) & (judged < self.healthy_high), 1)
        terminated = self.survive(is_healthy, terms)
        return terms["reward_forward"] + terms["reward_survive"] + terms["reward_ctrl"], terminated

    def observe(self, state: Array) -> Array:
        observations = super().observe(state)
        speeds = observations[:, self.joints - self.first_observed :]
        np.minimum(np.maximum(speeds, -10), 10, out=speeds)
        return observations

    def whereabouts(self, state: Array) -> dict[str, Any]:
        return {"x_position": state[0], "z_distance_from_origin": state[1] - self.stock.init_qpos[1]}


class Hopper(Walker2d):
    def healthy_ranges(self) -> Array:
        height, angle = super().healthy_ranges()
        low, high = self.stock._healthy_state_range
        others = [(low, high)] * (self.joints + self.stock.model.nv - 3)
        return np.array([height, (max(low, angle[0]), min(high, angle[1])), *others])


class Ant(Runner):
    place_size = 2

    def __init__(self, envs: list[Env], time_limit: int | None) -> None:
        super().__init__(envs, time_limit)
        stocks: list[Any] = [env.unwrapped for env in envs]
        self.force_finders = [partial(mujoco.mj_rnePostConstraint, each.model, each.data) for each in stocks]
        self.first_force = self.joints + self.stock.model.nv

    def live_arrays(self, stock: Any) -> list[Array]:
        data = stock.data
        return [data.body(stock._main_body).xpos[:2], data.qpos, data.qvel, data.cfrc_ext.reshape(-1)]

    def simulate(self, index: int) -> None:
        self.advances[index]()
        self.force_finders[index]()

    def judge(self, state: Array, terms: Terms) -> tuple[Array, Array]:
        """It clips the contact forces in `state`, as they are observed."""
        forces, height = state[:, self.first_force :], state[:, 2]
        weakest, strongest = self.stock._contact_force_range
        np.minimum(np.maximum(forces, weakest), strongest, out=forces)
        terms["reward_contact"] = -self.stock._contact_cost_weight * np.add.reduce(forces * forces, 1)
        lowest, highest = self.stock._healthy_z_range
        is_finite = np.isfinite(state[:, : self.first_force]).all(1)
        terminated = self.survive(is_finite & (lowest <= height) & (height <= highest), terms)
        gains = terms["reward_forward"] + terms["reward_survive"]
        return gains + (terms["reward_ctrl"] + terms["reward_contact"]), terminated

    def observe(self, state: Array) -> Array:
        motion = state[:, self.first_observed : self.first_force]
        if not self.stock._include_cfrc_ext_in_observation:
            return motion.astype(np.float32)
        forces = state[:, self.first_force + 6 :]  # without those on the world
        return np.concatenate([motion, forces], 1, dtype=np.float32)
