"""Steps MPE's own envs without their converter, which observes each agent twice and takes half of the time."""

from typing import Any

import numpy as np
from pettingzoo.utils import BaseParallelWrapper

from benchsuite.envs.simulator import first_steps
from benchsuite.envs.teams.env import TeamSimulator


class Direct(BaseParallelWrapper):  # type: ignore[misc]
    """In MPE the world moves once all agents have acted, and all leave together."""

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        self.env.reset(seed=seed, options=options)
        return self._observations(), self.env.infos

    def step(self, actions: dict[str, Any]) -> Any:
        env = self.env
        for agent in env.agents:
            env.step(actions[agent])
        return self._observations(), env.rewards, env.terminations, env.truncations, env.infos

    def _observations(self) -> dict[str, Any]:
        return {agent: self.env.observe(agent) for agent in self.env.agents}


def step_directly(simulator: TeamSimulator) -> None:
    """Unless a trial shows a difference, as another version of MPE might."""
    envs: list[Any] = simulator.envs
    stock, expected = [env.env for env in envs], first_steps(simulator)
    for env in envs:
        env.env = Direct(env.unwrapped)
    if not np.array_equal(first_steps(simulator), expected):
        for env, converter in zip(envs, stock):
            env.env = converter
