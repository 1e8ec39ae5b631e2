"""Several envs behind one batched interface. A simulator knows nothing of time limits, seeding or episodes' returns."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.spaces import Box
from gymnasium.wrappers import FrameStackObservation
from numpy.typing import NDArray

from benchsuite.envs.source import Env
from benchsuite.envs.spaces import ActionLayout, ObservationLayout

Result = tuple[NDArray[Any], NDArray[np.float64], NDArray[np.bool_], NDArray[np.bool_]]
"""Flat observations, rewards, terminated and truncated, with a row per env that was stepped."""


def observation_layout(env: Env) -> ObservationLayout:
    stacked = (
        type(env) is FrameStackObservation and env.padding_type == "reset" and isinstance(env.observation_space, Box)
    )
    return ObservationLayout(env.observation_space, env.stack_size if stacked else 1)  # type: ignore[attr-defined]


class Simulator(ABC):
    def __init__(self, envs: list[Env], time_limit: int | None) -> None:
        self.envs, self.time_limit = envs, time_limit
        self.observations = observation_layout(envs[0])
        self.actions = ActionLayout(envs[0].action_space)
        self.infos: Sequence[dict[str, Any]] = ()  # of the last step, where envs give any

    @abstractmethod
    def reset(self, indices: list[int], seeds: list[int]) -> NDArray[Any]: ...

    @abstractmethod
    def step(self, indices: list[int], actions: NDArray[Any]) -> Result:
        """Step these envs, with actions in the env's own space."""

    def own_state(self, index: int) -> Any:
        """What the env's `state_dict` gives, if it has one."""
        env = self.envs[index]
        return (
            copy.deepcopy(env.state_dict()) if hasattr(env, "state_dict") and hasattr(env, "load_state_dict") else None
        )

    def close(self) -> None:
        for env in self.envs:
            env.close()


class GymnasiumSimulator(Simulator):
    """Calls each env's own `reset` and `step`."""

    def reset(self, indices: list[int], seeds: list[int]) -> NDArray[Any]:
        return self.observations.flatten([self.envs[index].reset(seed=seed)[0] for index, seed in zip(indices, seeds)])

    def step(self, indices: list[int], actions: NDArray[Any]) -> Result:
        envs, each = self.envs, actions.tolist() if actions.ndim == 1 and actions.dtype.kind == "i" else actions
        steps = [envs[index].step(action) for index, action in zip(indices, each)]
        observations, rewards, terminated, truncated, self.infos = zip(*steps)
        count = len(indices)
        return (
            self.observations.flatten(list(observations)),
            np.array(rewards, np.float64).reshape(count),
            np.array(terminated, bool).reshape(count),
            np.array(truncated, bool).reshape(count),
        )
