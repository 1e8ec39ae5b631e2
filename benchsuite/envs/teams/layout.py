"""Where each agent's observation and action lie in a team's flat ones."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from benchsuite.envs.masks import MaskLayout
from benchsuite.envs.spaces import ActionLayout, ObservationLayout, Space, build_space, describe_space

AgentSpaces = Mapping[str, tuple[Space, Space]]
"""By each agent's name, those of its observations and its actions."""


@dataclass(frozen=True, eq=False)
class Agent:
    name: str
    observations: ObservationLayout
    actions: ActionLayout
    masks: MaskLayout | None
    columns: slice
    mask_columns: slice
    action_columns: slice

    def action_in(self, joint: NDArray[Any]) -> Any:
        """Its part of the team's action, as the env takes it."""
        space = self.actions.space
        if isinstance(space, spaces.Discrete):
            return round(joint[self.action_columns.start])
        numbers = joint[self.action_columns].reshape(self.actions.shape)
        return (numbers if isinstance(space, spaces.Box) else numbers.round()).astype(space.dtype)


def stretches(sizes: Sequence[int], start: int = 0) -> list[slice]:
    stops = (start + np.cumsum(sizes, dtype=int)).tolist()
    return [slice(stop - size, stop) for size, stop in zip(sizes, stops)]


class TeamLayout(ObservationLayout):
    """A row has each agent's observation, perhaps the env's state, a flag for each agent, and perhaps their masks.

    An agent's flag is set while it takes part, and also where it is truncated, since that is bootstrapped from.
    Otherwise its observation is zeros, and its mask allows everything.
    """

    def __init__(self, agent_spaces: AgentSpaces, state_space: Space | None = None, is_masked: bool = False) -> None:
        self.agent_spaces, self.is_masked = agent_spaces, is_masked
        self.state = None if state_space is None else ObservationLayout(state_space)
        observations = [ObservationLayout(space) for space, _ in agent_spaces.values()]
        actions = [ActionLayout(space) for _, space in agent_spaces.values()]
        masks = [MaskLayout(layout.space) if is_masked else None for layout in actions]
        mask_sizes = [layout.size if layout else 0 for layout in masks]
        parts = [*observations, self.state] if self.state else observations
        super().__init__(spaces.Tuple([part.space for part in parts]), mask_size=len(actions) + sum(mask_sizes))

        columns = stretches([layout.size for layout in observations])
        self.state_columns = slice(columns[-1].stop, self.own_size)
        self.flag_columns = slice(self.own_size, self.own_size + len(actions))
        mask_columns = stretches(mask_sizes, self.flag_columns.stop)
        action_columns = stretches([layout.size for layout in actions])
        self.agents = list(
            map(Agent, agent_spaces, observations, actions, masks, columns, mask_columns, action_columns)
        )

    def flatten(self, observations: list[Any]) -> NDArray[Any]:
        """A team's env gives flat rows."""
        return np.array(observations, self.dtype)

    def empty_row(self) -> NDArray[Any]:
        row: NDArray[Any] = self.zeros(1)[0]
        row[self.flag_columns.stop :] = 1
        return row

    def as_data(self) -> dict[str, Any]:
        agents = [[name, *map(describe_space, pair)] for name, pair in self.agent_spaces.items()]
        return {"agents": agents, "state": self.state and describe_space(self.state.space), "is_masked": self.is_masked}

    @classmethod
    def from_data(cls, data: Mapping[str, Any]) -> Self:
        agent_spaces = {name: (build_space(seen), build_space(taken)) for name, seen, taken in data["agents"]}
        return cls(agent_spaces, data["state"] and build_space(data["state"]), data["is_masked"])


class TeamActions(ActionLayout):
    """All agents' actions side by side. The env gets each in its own space's units, and all as floats if one is."""

    def __init__(self, layout: TeamLayout) -> None:
        lows, highs = zip(*(_bounds(agent.actions.space) for agent in layout.agents))
        has_floats = any(isinstance(agent.actions.space, spaces.Box) for agent in layout.agents)
        dtype: Any = np.float64 if has_floats else np.int64
        low, high = (np.concatenate(bounds, axis=None).astype(dtype) for bounds in (lows, highs))
        super().__init__(spaces.Box(low, high, dtype=dtype))
        self._agents = layout.agents

    def to_env(self, actions: NDArray[Any]) -> NDArray[Any]:
        joint = np.empty(actions.shape, self.space.dtype)
        for agent in self._agents:
            own = agent.actions.to_env(actions[:, agent.action_columns])
            joint[:, agent.action_columns] = own.reshape(len(actions), -1)
        return joint


def _bounds(space: Space) -> tuple[Any, Any]:
    if isinstance(space, spaces.Box):
        return space.low, space.high
    if isinstance(space, spaces.Discrete):
        return space.start, space.start + space.n - 1
    if isinstance(space, spaces.MultiDiscrete):
        return space.start, space.start + space.nvec - 1
    return np.zeros(space.shape or ()), np.ones(space.shape or ())
