"""A rank's training envs: seeded episodes, time limits, resets within the step, and restoring in mid-episode."""

import math
from collections.abc import Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from benchsuite.data.rollout import Transition
from benchsuite.data.streams import derive_seed
from benchsuite.envs.simulator import Simulator
from benchsuite.errors import NotFinite
from benchsuite.runs.archive import storable

LONGEST_REPLAY = 100_000  # steps of an open episode that are kept for replay


class Episode(NamedTuple):
    step: int  # the run's step count when it ended
    env: int  # global index
    total_reward: float
    length: int
    info: dict[str, float]  # the numbers in the last step's info


def check_finite(source: str, values: NDArray[Any], where: str) -> None:
    if not np.isfinite(values).all():
        raise NotFinite(f"The {source} is not finite ({values[~np.isfinite(values)].flat[0]}) {where}.")


class VectorEnv:
    """Episode `k` of global env `i` is seeded by (seed, i, k), whichever rank holds it."""

    def __init__(
        self,
        simulator: Simulator,
        seed: int,
        first_env: int = 0,
        num_envs: int | None = None,
        info_names: Sequence[str] = (),
    ) -> None:
        count = len(simulator.envs)
        self.simulator, self.seed, self.first_env, self.num_envs = simulator, seed, first_env, num_envs or count
        self.everyone = list(range(count))
        self.steps = 0  # of all ranks
        self.episodes, self.returns = np.zeros(count, int), np.zeros(count)
        self.starts = [0] * count  # `steps` when each open episode began
        self.time_limit = simulator.time_limit or math.inf
        self.info_names, self.info_sums = info_names, np.zeros((len(info_names), 2))
        self.finished: list[Episode] = []
        self.history = np.zeros((0, count, *simulator.actions.shape), simulator.actions.space.dtype)
        self.recent: list[NDArray[Any]] = []
        self.observations = self._reset(self.everyone)

    @property
    def lengths(self) -> NDArray[np.int64]:
        return np.array([self._length(index) for index in self.everyone])

    def _length(self, index: int) -> int:
        return (self.steps - self.starts[index]) // self.num_envs

    def _reset(self, indices: list[int]) -> NDArray[Any]:
        seeds = [
            derive_seed(self.seed, "training episode", self.first_env + index, self.episodes[index])
            for index in indices
        ]
        observations = self.simulator.reset(indices, seeds)
        check_finite("observation", observations, f"after a reset at step {self.steps}")
        return observations

    def step(self, actions: NDArray[Any]) -> Transition:
        """Take a network's actions."""
        env_actions = self.simulator.actions.to_env(actions)
        self.recent.append(env_actions.copy())  # an env may change its action in place
        reached, rewards, terminated, truncated = self.simulator.step(self.everyone, env_actions)
        self.steps += self.num_envs
        flat = reached.ravel()
        if not math.isfinite(
            rewards.dot(rewards) + (flat.dtype.kind == "f" and flat.dot(flat))
        ):  # quicker than looking at each
            check_finite("observation", reached, f"at step {self.steps}")
            check_finite("reward", rewards, f"at step {self.steps}")
        infos = self.simulator.infos
        for sums, name in zip(self.info_sums, self.info_names) if self.info_names else ():
            values = [float(info[name]) for info in infos if name in info]
            sums += sum(values), len(values)
        self.returns = self.returns + rewards  # for one env, NumPy is slower in place
        ended = terminated | truncated
        if self.steps - min(self.starts) >= self.time_limit * self.num_envs:
            ended |= self.lengths >= self.time_limit
        self.observations = reached
        if indices := ended.nonzero()[0].tolist():
            for index in indices:
                info = (
                    {name: float(value) for name, value in infos[index].items() if isinstance(value, Real | np.bool_)}
                    if infos
                    else {}
                )
                self.finished.append(
                    Episode(self.steps, self.first_env + index, float(self.returns[index]), self._length(index), info)
                )
            self._restart(indices)
        return Transition(rewards, terminated, ended, reached, self.observations)

    def _restart(self, indices: list[int]) -> None:
        for index in indices:
            self.episodes[index] += 1
            self.returns[index], self.starts[index] = 0, self.steps
        self.observations = self.observations.copy()
        self.observations[indices] = self._reset(indices)

    def take_finished(self) -> list[Episode]:
        finished, self.finished = self.finished, []
        return finished

    def take_info_sums(self) -> NDArray[np.float64]:
        """For each of `info_names`, the sum and count of its values."""
        sums, self.info_sums = self.info_sums, np.zeros_like(self.info_sums)
        return sums

    def state_dict(self) -> dict[str, Any]:
        if self.recent:
            self.history = np.concatenate([self.history, np.stack(self.recent)])
            self.history = self.history[
                len(self.history) - min(self.lengths.max(), LONGEST_REPLAY, len(self.history)) :
            ]
            self.recent = []
        own = [self.simulator.own_state(index) for index in self.everyone]
        arrays = {name: getattr(self, name).copy() for name in ("episodes", "lengths", "returns", "observations")}
        return {
            **arrays,
            "steps": self.steps,
            "history": self.history,
            "own": [
                (state, env.np_random.bit_generator.state) if state is not None and storable(state) else None
                for state, env in zip(own, self.simulator.envs)
            ],
        }

    def load_state_dict(self, state: dict[str, Any]) -> list[int]:
        """Bring every env back to the middle of its episode. Returns those that could not be, which start a new one."""
        self.steps, self.history, self.recent = state["steps"], state["history"], []
        self.episodes, self.returns = state["episodes"].copy(), state["returns"].copy()
        self.starts = (self.steps - state["lengths"] * self.num_envs).tolist()
        self.observations = self._reset(self.everyone)
        lost = []
        for index, own in enumerate(state["own"]):
            if own is not None:
                env: Any = self.simulator.envs[index]
                env.np_random.bit_generator.state = own[1]
                env.load_state_dict(own[0])
            elif not self._replay(index, state["observations"][index]):
                lost.append(index)
        self.observations = state["observations"]
        if lost:
            self._restart(lost)
        return lost

    def _replay(self, index: int, expected: NDArray[Any]) -> bool:
        """Repeat the open episode's actions, and tell whether they led to the same place."""
        if (first := len(self.history) - self.lengths[index]) < 0:
            return False
        observation, total = self.observations[index], 0.0
        for actions in self.history[first:, index : index + 1].copy():
            (observation,), (reward,), terminated, truncated = self.simulator.step([index], actions)
            total += reward
            if terminated or truncated:
                return False
        return np.array_equal(observation, expected) and bool(total == self.returns[index])
