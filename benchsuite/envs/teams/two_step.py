"""The two-step game of the QMIX paper (https://arxiv.org/abs/1803.11485, section 5)."""

from typing import Any, ClassVar

from gymnasium.spaces import Discrete
from pettingzoo import ParallelEnv

START, SAFE, RISKY = range(3)
PAYOFFS = {SAFE: [[7, 7], [7, 7]], RISKY: [[0, 1], [1, 8]]}


class TwoStepGame(ParallelEnv):  # type: ignore[misc]
    """The first agent picks one of two matrix games, which both then play. Each gets half of the team's reward."""

    metadata: ClassVar[dict[str, Any]] = {"name": "two_step_game"}

    def __init__(self) -> None:
        self.possible_agents = ["agent_0", "agent_1"]
        self.agents: list[str] = []
        self.state_space = Discrete(3)
        self.choices = Discrete(2)
        self.stage = START

    def observation_space(self, agent: str) -> Any:
        return self.state_space

    def action_space(self, agent: str) -> Any:
        return self.choices

    def state(self) -> int:
        return self.stage

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        self.agents, self.stage = list(self.possible_agents), START
        return self._for_all(self.stage), self._for_all({})

    def step(self, actions: dict[str, int]) -> Any:
        first, second = (actions[agent] for agent in self.possible_agents)
        is_over, reward = self.stage != START, 0.0
        if is_over:
            reward = PAYOFFS[self.stage][first][second] / 2
            self.agents = []
        else:
            self.stage = RISKY if first else SAFE
        return tuple(map(self._for_all, [self.stage, reward, is_over, False, {}]))

    def _for_all(self, value: Any) -> dict[str, Any]:
        return dict.fromkeys(self.possible_agents, value)
