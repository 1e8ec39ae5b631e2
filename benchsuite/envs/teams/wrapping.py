"""The `wrappers` setting around a parallel env, whose returns are measured beneath them."""

import math
from collections.abc import Sequence
from typing import Any

from pettingzoo.utils import BaseParallelWrapper

from benchsuite.envs.teams.env import TeamEnv
from benchsuite.envs.wrappers import has_agents, layers
from benchsuite.envs.wrapping import Wrapper
from benchsuite.errors import BadInput


class AgentMeter(BaseParallelWrapper):  # type: ignore[misc]
    """Adds up what each agent earns. It keeps the time limit too, so that a frame skip gets no longer an episode."""

    def __init__(self, env: Any, time_limit: int | None) -> None:
        super().__init__(env)
        self.limit = time_limit or math.inf
        self.steps = 0
        self.earned: dict[Any, Any] = {}
        self.is_over = False
        self.was_reset = False  # since the episode began

    @property
    def agents(self) -> list[Any]:
        return self.env.agents if self.steps < self.limit else []

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        self.steps, self.earned = 0, {}
        self.is_over, self.was_reset = False, True
        return self.env.reset(seed=seed, options=options)

    def after_reset(self) -> None:
        self.was_reset = False

    def step(self, actions: dict[Any, Any]) -> Any:
        observations, rewards, terminations, truncations, infos = self.env.step(actions)
        self.steps += 1
        for agent, reward in rewards.items():
            self.earned[agent] = self.earned.get(agent, 0.0) + reward
        if self.steps >= self.limit:
            truncations = {**truncations, **dict.fromkeys(self.env.agents, True)}
        self.is_over = all(terminations.get(agent) or truncations.get(agent) for agent in self.agents)
        return observations, rewards, terminations, truncations, infos

    def take(self, is_last: bool) -> dict[Any, Any]:
        """`is_last` says whether the wrappers have ended the episode."""
        if self.was_reset or (is_last and not self.is_over):
            raise BadInput(
                "A wrapper ended or restarted an episode in its middle, so returns would not be the task's. If that is "
                "part of the task, apply the wrapper where the env is made. For a time limit, set max_episode_steps."
            )
        earned, self.earned = self.earned, {}
        return earned


def wrap_team(task: TeamEnv, time_limit: int | None, wrappers: Sequence[Wrapper], reads_state: bool) -> TeamEnv:
    env = meter = AgentMeter(task.env, time_limit)
    for wrapper in wrappers:
        name = getattr(wrapper.func, "__name__", wrapper.func)
        if wrapper.stock_name:
            raise BadInput(f"{name} is Gymnasium's, but an env with many agents needs wrappers for parallel envs.")
        env = wrapper(env)
        if not has_agents(env) or not any(layer is meter for layer in layers(env)):
            raise BadInput(f"A wrapper must return a parallel env around the one it gets, but {name} gave {env!r}.")
        if list(env.possible_agents) != task.keys:
            raise BadInput(f"{name} changes possible_agents, so it is part of the task. Apply it where that is made.")
    return TeamEnv(env, task.layout.is_masked, reads_state, meter)
