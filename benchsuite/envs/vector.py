"""A rank's training envs: seeded episodes, time limits, resets within the step, and restoring in mid-episode."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from benchsuite.envs.draws import derive_seeds
from benchsuite.envs.restoring import EnvState
from benchsuite.envs.simulator import Simulator, numbers_in
from benchsuite.envs.wrappers import layers
from benchsuite.errors import NotFinite

SEEDS_AT_ONCE = 64
LONGEST_REPLAY = 100_000  # steps of an open episode that are kept for replay
TRAINING_EPISODE = "training episode"  # the purpose of their seeds


class Transition(NamedTuple):
    """One step of all of a rank's envs. An env whose episode ended has already been reset."""

    rewards: NDArray[np.float64]
    terminated: NDArray[np.bool_]
    ended: NDArray[np.bool_]  # terminated or truncated
    reached: NDArray[Any]  # where the actions led, before any reset
    observations: NDArray[Any]  # what the next actions see
    infos: Sequence[Mapping[str, Any]] = ()  # one per env, or none if the envs give none


class Episode(NamedTuple):
    step: int  # the run's step count when it ended
    env: int  # global index
    total_reward: float
    length: int
    info: dict[str, float]  # the numbers in the last step's info


def check_finite(source: str, values: NDArray[Any], where: str) -> None:
    if not np.isfinite(values).all():
        raise NotFinite(f"The {source} is not finite ({values[~np.isfinite(values)].flat[0]}) {where}.")


def seem_finite(observations: NDArray[Any], rewards: NDArray[Any]) -> bool:
    """Quicker than looking at each number. It may also say no to very large ones."""
    total = rewards.dot(rewards)
    if observations.dtype.kind == "f":
        flat = observations.ravel()
        total += flat.dot(flat)
    return math.isfinite(total)


class VectorEnv:
    """Episode `k` of global env `i` is seeded by (seed, i, k // episodes_per_seed), whichever rank holds it."""

    def __init__(
        self,
        simulator: Simulator,
        seed: int,
        first_env: int = 0,
        num_envs: int | None = None,
        info_names: Sequence[str] = (),
        hold_state: bool = False,
        episodes_per_seed: int = 1,
    ) -> None:
        """With `hold_state`, what envs and wrappers hold is saved too. Stock envs need only a replay."""
        count = simulator.count
        self.simulator, self.seed, self.first_env, self.num_envs = simulator, seed, first_env, num_envs or count
        self.everyone = list(range(count))
        self.steps = 0  # of all ranks
        self.episodes, self.returns = np.zeros(count, int), np.zeros(count)
        self.starts = [0] * count  # `steps` when each open episode began
        self.time_limit = simulator.time_limit or math.inf
        self.info_names, self.info_sums = info_names, np.zeros((len(info_names), 2))
        self.finished: list[Episode] = []
        self.history = np.zeros((0, count, *simulator.actions.shape), simulator.actions.space.dtype)
        self.recent: list[NDArray[Any]] = []  # further parts of the history
        self.states = [EnvState(env) for env in simulator.envs] if hold_state else []
        self._seeds: list[dict[int, int]] = [{} for _ in self.everyone]  # by episode
        self._episodes_per_seed = episodes_per_seed
        self.observations = self._reset(self.everyone)

    @property
    def lengths(self) -> NDArray[np.int64]:
        return np.array([self._length(index) for index in self.everyone])

    def _length(self, index: int) -> int:
        return (self.steps - self.starts[index]) // self.num_envs

    def _reset(self, indices: list[int]) -> NDArray[Any]:
        observations = self.simulator.reset(indices, [self._episode_seed(index) for index in indices])
        check_finite("observation", observations, f"after a reset at step {self.steps}")
        return observations

    def _episode_seed(self, index: int) -> int:
        episode, known = int(self.episodes[index]), self._seeds[index]
        if episode not in known:
            episodes = np.arange(episode, episode + SEEDS_AT_ONCE)
            seeds = self._derive_seeds(np.array([index]), episodes)
            known = self._seeds[index] = dict(zip(episodes.tolist(), seeds.tolist()))
        return known[episode]

    def _derive_seeds(self, indices: NDArray[Any], episodes: NDArray[Any]) -> NDArray[Any]:
        return derive_seeds(self.seed, TRAINING_EPISODE, self.first_env + indices, episodes // self._episodes_per_seed)

    def step(self, actions: NDArray[Any]) -> Transition:
        """Take a network's actions."""
        simulator = self.simulator
        env_actions = simulator.actions.to_env(actions)
        self.recent.append(env_actions[None].copy())  # an env may change its action in place
        reached, rewards, terminated, truncated = simulator.step(self.everyone, env_actions)
        self.steps += self.num_envs
        if not seem_finite(reached, rewards):
            self.check_step(reached, rewards)
        infos = simulator.infos
        if self.info_names:
            self._add_to_info_sums(infos)
        earned = simulator.task_rewards(self.everyone, rewards)
        self.returns = self.returns + earned  # for one env, NumPy is slower in place
        ended = terminated | truncated
        if self.steps - min(self.starts) >= self.time_limit * self.num_envs:
            ended |= self.lengths >= self.time_limit
        self.observations = reached
        if indices := ended.nonzero()[0].tolist():
            self.finished += map(self._episode, indices)
            self._restart(indices)
        return Transition(rewards, terminated, ended, reached, self.observations, infos)

    def check_step(self, reached: NDArray[Any], rewards: NDArray[Any]) -> None:
        check_finite("observation", reached, f"at step {self.steps}")
        check_finite("reward", rewards, f"at step {self.steps}")

    def _add_to_info_sums(self, infos: Sequence[Mapping[str, Any]]) -> None:
        infos = list(infos)  # lazy ones are built once
        for sums, name in zip(self.info_sums, self.info_names):
            values = [value for info in infos for value in numbers_in({name: info.get(name)}).values()]
            sums += sum(values), len(values)

    def _episode(self, index: int) -> Episode:
        info = self.simulator.last_numbers(index)
        return Episode(self.steps, self.first_env + index, float(self.returns[index]), self._length(index), info)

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
            self.history = np.concatenate([self.history, *self.recent])
            needed = min(self.lengths.max(), LONGEST_REPLAY, len(self.history))
            self.history = self.history[len(self.history) - needed :]
            self.recent = []
        arrays = {name: getattr(self, name).copy() for name in ("episodes", "lengths", "returns", "observations")}
        return {
            **arrays,
            "steps": self.steps,
            "history": self.history,
            "held": [state.capture() for state in self.states],
        }

    def load_state_dict(self, state: dict[str, Any]) -> tuple[list[int], list[str]]:
        """Bring every env back to the middle of its episode.

        Returns the envs that could not be, which start a new one, and descriptions of the state that is lost.
        """
        self.steps, self.history, self.recent = state["steps"], state["history"], []
        self.episodes, self.returns = state["episodes"].copy(), state["returns"].copy()
        self.starts = (self.steps - state["lengths"] * self.num_envs).tolist()
        restarted: list[int] = []
        lost = ["what the vector env may keep across episodes"] if self.simulator.hides_state else []
        if not self.simulator.steps_apart and not self._replay_together(state["observations"]):
            self.simulator.seed_anew()
            restarted = self.everyone
        for index in self.everyone if self.simulator.steps_apart else ():
            if state.get("held"):
                is_back = self._restore_held(index, state["held"][index], state["observations"][index], lost)
            elif "own" in state and state["own"][index] is not None:
                is_back = self._restore_own(index, *state["own"][index])
            else:
                is_back = self._replay(index, state["observations"][index])
            if not is_back:
                restarted.append(index)
        self.observations = state["observations"]
        if restarted:
            self._restart(restarted)
        return restarted, lost

    def _restore_held(self, index: int, held: list[dict[str, Any]], expected: NDArray[Any], lost: list[str]) -> bool:
        """The replay brings along what no attribute shows, such as a physics server's world."""
        state, inner = self.states[index], held[-1]
        is_wrapped = len(layers(state.env)) > 1
        if inner["more"]:
            self._reset([index])
            is_back = True
        else:
            if is_wrapped:
                state.restore(held)  # wrappers may set the env up, or change actions
            # Wrappers' statistics move on in a replay, so their observations can't be compared.
            is_back = self._replay(index, None if is_wrapped else expected)
        lost += state.restore(held)
        return is_back or not inner["unsaved"] or any(layer["more"] for layer in held)

    def _restore_own(self, index: int, own: Any, generator: dict[str, Any]) -> bool:
        """From a checkpoint that has only the outermost `state_dict`."""
        env: Any = self.simulator.envs[index]
        self._reset([index])
        env.np_random.bit_generator.state = generator
        env.load_state_dict(own)
        return True

    def _replay_together(self, expected: NDArray[Any]) -> bool:
        """For envs that can't step apart: each is reset when its open episode began, and idles until then."""
        lengths = self.lengths
        if not self.simulator.seeds_episodes or lengths.max() > len(self.history):
            return False
        observations = self._reset(self.everyone)
        totals = np.zeros(len(lengths))
        for steps_left in reversed(range(lengths.max())):
            actions = self.history[-1 - steps_left].copy()
            observations, rewards, terminated, truncated = self.simulator.step(self.everyone, actions)
            is_open = lengths > steps_left
            ended = terminated | truncated
            if (ended & is_open).any():
                return False
            totals += rewards * is_open
            if starting := np.flatnonzero(ended | (lengths == steps_left)).tolist():
                observations[starting] = self._reset(starting)
        return np.array_equal(observations, expected) and np.array_equal(totals, self.returns)

    def _replay(self, index: int, expected: NDArray[Any] | None) -> bool:
        """Repeat the open episode's actions, and tell whether they led to the same place."""
        (observation,), total = self._reset([index]), 0.0
        if (first := len(self.history) - self.lengths[index]) < 0:
            return False
        for actions in self.history[first:, index : index + 1].copy():
            if not self.simulator.allows(observation, actions[0]):
                return False
            (observation,), rewards, terminated, truncated = self.simulator.step([index], actions)
            total += self.simulator.task_rewards([index], rewards)[0]
            if terminated or truncated:
                return False
        return (expected is None or np.array_equal(observation, expected)) and bool(total == self.returns[index])
