"""Several envs behind one batched interface. A simulator knows nothing of time limits, seeding or episodes' returns."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from numbers import Real
from typing import Any

import numpy as np
from gymnasium.spaces import Box
from gymnasium.wrappers import FrameStackObservation
from numpy.typing import NDArray

from benchsuite.envs.spaces import ActionLayout, ObservationLayout
from benchsuite.envs.wrappers import Env, ReplacedLimit, meter_of
from benchsuite.errors import BadInput

TRIAL_STEPS = 8

Result = tuple[NDArray[Any], NDArray[np.float64], NDArray[np.bool_], NDArray[np.bool_]]
"""Flat observations, rewards, terminated and truncated, with a row per env that was stepped."""


def observation_layout(env: Env) -> ObservationLayout:
    env = env.env if isinstance(env, ReplacedLimit) else env
    stacked = (
        type(env) is FrameStackObservation and env.padding_type == "reset" and isinstance(env.observation_space, Box)
    )
    return ObservationLayout(env.observation_space, env.stack_size if stacked else 1)  # type: ignore[attr-defined]


def check_reward(reward: Any) -> None:
    if np.size(reward) != 1 or np.asarray(reward).dtype.kind not in "biuf":
        raise BadInput(
            f"A reward must be one number, but the env gave {reward!r}. "
            "Wrap the env so that it combines several into one, as TransformReward can."
        )


def numbers_in(info: Mapping[str, Any]) -> dict[str, float]:
    arrays = {name: value for name, value in info.items() if isinstance(value, np.ndarray) and value.size == 1}
    values = {**info, **{name: array.item() for name, array in arrays.items()}}
    return {name: float(value) for name, value in values.items() if isinstance(value, Real | np.bool_)}


class LazyInfos(Sequence[dict[str, Any]]):
    """A step's `info` for each env, built only if somebody looks."""

    def __init__(self, count: int, build: Callable[[int], dict[str, Any]]) -> None:
        self._count, self._build = count, build

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, row: Any) -> Any:
        rows = range(self._count)[row]
        return self._build(rows) if isinstance(rows, int) else [self._build(item) for item in rows]


class Simulator(ABC):
    needs_trial = False
    """Whether it stands in for code of Gymnasium's, which another version or a user's patch may have changed."""
    vector_env: str | None = None
    """The name of a subclass of `VectorEnv` that steps it faster."""
    steps_apart = True
    """Whether `step` takes some of the envs. If not, `envs` holds one that stands for all, and is never stepped."""
    hides_state = False
    """Whether its envs may keep something across episodes that no checkpoint can reach."""
    seeds_episodes = True
    """Whether each reset uses its seed. If not, only the first does, and the first after `seed_anew`."""

    def __init__(self, envs: list[Env], time_limit: int | None) -> None:
        self.envs, self.count, self.time_limit = envs, len(envs), time_limit
        self.doubts: list[str] = []  # for the user
        self.observations = observation_layout(envs[0])
        self.actions = ActionLayout(envs[0].action_space)
        self.infos: Sequence[dict[str, Any]] = ()  # of the last step, where envs give any
        self.meters = [meter for env in envs if (meter := meter_of(env))]

    @abstractmethod
    def reset(self, indices: list[int], seeds: list[int]) -> NDArray[Any]: ...

    @abstractmethod
    def step(self, indices: list[int], actions: NDArray[Any]) -> Result:
        """Step these envs, with actions in the env's own space."""

    def allows(self, observation: NDArray[Any], action: Any) -> bool:
        """Whether an action of the env's is legal at a flat observation."""
        return True

    def seed_anew(self) -> None:  # noqa: B027
        """The next reset is of all envs."""

    def task_rewards(self, indices: list[int], rewards: NDArray[np.float64]) -> NDArray[np.float64]:
        """What the last step adds to returns, given the `rewards` that it gave to learn from."""
        if not self.meters:
            return rewards
        return np.array([self.meters[index].take() for index in indices], np.float64).reshape(len(indices))

    def last_numbers(self, row: int) -> dict[str, float]:
        """Those in the `info` of the last step's row."""
        info = self.infos[row] if self.infos else None
        return numbers_in(info) if info else {}

    def close(self) -> None:
        for env in self.envs:
            env.close()


class GymnasiumSimulator(Simulator):
    """Calls each env's own `reset` and `step`."""

    def reset(self, indices: list[int], seeds: list[int]) -> NDArray[Any]:
        starts = [self.envs[index].reset(seed=seed) for index, seed in zip(indices, seeds)]
        for index in indices if self.meters else ():
            self.meters[index].after_reset()
        observations, infos = zip(*starts)
        return self.flatten(indices, observations, infos, [False] * len(indices))

    def flatten(self, indices: list[int], observations: Any, infos: Any, terminated: Any) -> NDArray[Any]:
        return self.observations.flatten(list(observations))

    def step(self, indices: list[int], actions: NDArray[Any]) -> Result:
        envs, each = self.envs, actions.tolist() if actions.ndim == 1 and actions.dtype.kind == "i" else actions
        steps = [envs[index].step(action) for index, action in zip(indices, each)]
        observations, rewards, terminated, truncated, self.infos = zip(*steps)
        count = len(indices)
        try:
            numbers = np.array(rewards, np.float64).reshape(count)
        except ValueError:
            for reward in rewards:
                check_reward(reward)
            numbers = np.array([np.asarray(reward).item() for reward in rewards], np.float64)
        return (
            self.flatten(indices, observations, self.infos, terminated),
            numbers,
            np.array(terminated, bool).reshape(count),
            np.array(truncated, bool).reshape(count),
        )


def first_steps(simulator: Simulator, seed: int = 0) -> NDArray[Any]:
    """All numbers from a few steps of the first env, with the same actions at every call."""
    space = deepcopy(simulator.actions.space)
    space.seed(0)
    numbers = [simulator.reset([0], [seed])]
    for _ in range(TRIAL_STEPS):
        observations, rewards, terminated, truncated = simulator.step([0], np.array([space.sample()]))
        numbers += observations, rewards, terminated, truncated
        if terminated[0] or truncated[0]:
            break
    return np.concatenate(numbers, axis=None)
