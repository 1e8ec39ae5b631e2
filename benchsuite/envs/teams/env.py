"""A parallel env as one Gymnasium env, whose reward is the sum of its agents'."""

from collections import defaultdict
from collections.abc import Mapping
from statistics import fmean
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from benchsuite.envs.masks import KEY, MaskLayout, is_in_observations
from benchsuite.envs.simulator import GymnasiumSimulator, check_reward, numbers_in
from benchsuite.envs.teams.layout import TeamActions, TeamLayout
from benchsuite.envs.wrappers import Env, is_a, layers
from benchsuite.errors import BadInput

Array = NDArray[Any]
ByAgent = Mapping[Any, Any]
AGENT_FIELDS = ("agent_rewards", "agent_acted", "agent_terminated", "agent_ended")
"""Each step's `info` has these, with a number for each agent."""


class TeamEnv(gymnasium.Env[Any, Any]):
    """An episode lasts until no agent is left. It is truncated if one of the last to leave is."""

    not_saved = ("layout", "keys", "meter", "metadata")

    def __init__(self, env: Any, is_masked: bool = False, reads_state: bool = False, meter: Any = None) -> None:
        """A `meter` among the layers of `env` says what the agents earn."""
        self.env, self.meter = env, meter
        self.keys = _possible_agents(env)
        agent_spaces = {str(key): (env.observation_space(key), env.action_space(key)) for key in self.keys}
        self.layout = TeamLayout(agent_spaces, getattr(env, "state_space", None) if reads_state else None, is_masked)
        self.observation_space = spaces.Box(-np.inf, np.inf, (self.layout.size,))
        self.action_space = TeamActions(self.layout).space
        self.metadata = getattr(env, "metadata", {})
        self.acting: list[int] = []
        self.unmasked: list[str] = []  # those that the last step truncated without a mask
        self.returns: dict[int, float] = {}  # of those that have taken part in the episode

    @property
    def unwrapped(self) -> Any:
        return layers(self)[-1]

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Array, dict[str, Any]]:
        result = self.env.reset(seed=seed)
        if not isinstance(result, tuple) or len(result) != 2:
            raise BadInput("A parallel env's reset must return its observations and its infos.")
        self.acting = self._listed()
        if not self.acting:
            raise BadInput("The env has no agents after its reset. It must list them in its attribute `agents`.")
        self.returns = {}
        if self.meter:
            self.meter.after_reset()
        return self._row(self.acting, *result), {}

    def step(self, action: Array) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        keys, agents, acted = self.keys, self.layout.agents, self.acting
        result = self.env.step({keys[index]: agents[index].action_in(action) for index in acted})
        if len(result) != 5:
            raise BadInput("A parallel env's step must return observations, rewards, terminations, truncations, infos.")
        observations, by_agent, terminations, truncations, infos = result
        rewards = self._numbers(by_agent)
        terminated = [bool(terminations.get(key)) for key in keys]
        ended = [done or bool(truncations.get(key)) for key, done in zip(keys, terminated)]
        self.acting = self._staying(ended)
        shown = self.acting + [index for index in acted if ended[index] and not terminated[index]]

        earned = self._numbers(self.meter.take(is_last=not self.acting)) if self.meter else rewards
        for index in acted:
            self.returns.setdefault(index, 0.0)
        for index, reward in enumerate(earned):
            if reward:
                self.returns[index] = self.returns.get(index, 0.0) + reward
        has_acted = [index in acted for index in range(len(keys))]
        info: dict[str, Any] = self._means(infos) | dict(zip(AGENT_FIELDS, (rewards, has_acted, terminated, ended)))
        info["agent_returns"], info["agent_earnings"] = self.returns.copy(), earned
        info["agent_infos"] = [dict(infos.get(key) or ()) for key in keys]
        row = self._row(shown, observations, infos)
        info["agents_without_masks"] = self.unmasked
        return row, sum(rewards), not shown, bool(shown) and not self.acting, info

    def _staying(self, ended: list[bool]) -> list[int]:
        """When the last ones end, it does no harm if the env still lists them."""
        listed = self._listed()
        for index in set(self.acting).difference(listed):
            if not ended[index]:
                raise BadInput(f"{self.keys[index]!r} left the env's agents, but was neither terminated nor truncated.")
        staying = [index for index in listed if not ended[index]]
        if staying and staying != listed:
            name = next(self.keys[index] for index in listed if ended[index])
            raise BadInput(
                f"{name!r} was terminated or truncated, but is still among the env's agents. Remove it there. It may "
                "join again at a later step."
            )
        return staying

    def _listed(self) -> list[int]:
        listed = set(self.env.agents)
        indices = [index for index, key in enumerate(self.keys) if key in listed]
        if len(indices) < len(listed):
            raise BadInput(f"The agent {listed.difference(self.keys).pop()!r} is not among the env's possible_agents.")
        return indices

    def _numbers(self, rewards: ByAgent) -> list[float]:
        if not isinstance(rewards, Mapping):
            raise BadInput(f"A parallel env must give its rewards by agent, but this one gave {rewards!r}.")
        for key, reward in rewards.items():
            if key not in self.keys:
                raise BadInput(f"The env gave a reward to {key!r}, which is not among its possible_agents {self.keys}.")
            if not isinstance(reward, float | int):
                check_reward(reward)
        return [float(np.asarray(rewards.get(key, 0.0)).item()) for key in self.keys]

    def _means(self, infos: ByAgent) -> dict[str, Any]:
        """Of each number, over the agents whose `info` has it."""
        found = defaultdict(list)
        for info in filter(None, map(infos.get, self.keys)):
            for name, number in numbers_in(info).items():
                found[name].append(number)
        return {name: fmean(numbers) for name, numbers in found.items()}

    def _row(self, shown: list[int], observations: ByAgent, infos: ByAgent) -> Array:
        layout = self.layout
        row, self.unmasked = layout.empty_row(), []
        for index in shown:
            agent, key = layout.agents[index], self.keys[index]
            if key not in observations:
                raise BadInput(f"The env gave no observation for {key!r}, which needs one until it is terminated.")
            row[agent.columns] = agent.observations.flatten([observations[key]])[0]
            row[layout.flag_columns.start + index] = 1
            if agent.masks:
                holder = observations[key] if is_in_observations(agent.observations.space) else infos.get(key, {})
                row[agent.mask_columns] = self._mask(index, agent.masks, holder.get(KEY))
        if layout.state and shown:
            row[layout.state_columns] = layout.state.flatten([self.env.state()])[0]
        return row

    def _mask(self, index: int, masks: MaskLayout, mask: Any) -> Array:
        """An agent that is truncated chooses nothing more, so an algorithm may do without its mask."""
        if index not in self.acting and (mask is None or not np.any(np.concatenate([*mask], axis=None))):
            self.unmasked.append(str(self.keys[index]))
            return np.ones(masks.size, bool)
        if mask is None:
            raise BadInput(
                f"action_masks is on, but the env gave no mask for {self.keys[index]!r}. Publish it as the key {KEY!r} "
                "of that agent's observation or info."
            )
        try:
            return masks.flatten(mask)
        except BadInput as error:
            raise BadInput(f"For the agent {self.keys[index]!r}: {error}") from None

    def render(self) -> Any:
        return self.env.render()

    def close(self) -> None:
        getattr(self.env, "close", lambda: None)()


def _possible_agents(env: Any) -> list[Any]:
    if is_a(env, {"AECEnv"}):
        raise BadInput(
            "This env's agents take turns, but only parallel envs are supported. Use its module's parallel_env, or "
            "one of the converters in pettingzoo.utils.conversions."
        )
    keys = list(getattr(env, "possible_agents", ()))
    if not keys or len(set(map(str, keys))) < len(keys):
        raise BadInput(f"A parallel env must list all its possible_agents, each with a name of its own, not {keys}.")
    return keys


class TeamSimulator(GymnasiumSimulator):
    def __init__(self, envs: list[Env], time_limit: int | None) -> None:
        super().__init__(envs, time_limit)
        assert isinstance(envs[0], TeamEnv)
        self.observations: TeamLayout = envs[0].layout
        self.actions = TeamActions(self.observations)

    def allows(self, observation: Array, action: Any) -> bool:
        agents = self.observations.agents
        return all(
            not own.masks or own.masks.allows(observation[own.mask_columns], own.action_in(action)) for own in agents
        )

    def task_rewards(self, indices: list[int], rewards: NDArray[np.float64]) -> NDArray[np.float64]:
        return np.array([sum(info["agent_earnings"]) for info in self.infos])

    def last_numbers(self, row: int) -> dict[str, float]:
        """With the return of each agent that has taken part."""
        agents, returns = self.observations.agents, self.infos[row]["agent_returns"]
        return super().last_numbers(row) | {f"return/{agents[index].name}": returns[index] for index in sorted(returns)}
