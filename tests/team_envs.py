"""Small parallel envs."""

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv
from pettingzoo.utils import BaseParallelWrapper


class Party(ParallelEnv):
    """Each agent earns up to 1 a step for echoing its sign, but red_1 for a 1. It refuses all but legal actions.

    red_1 leaves early and blue joins late. Each leaves by termination or by truncation, at random.
    """

    metadata = {"name": "party"}  # noqa: RUF012
    possible_agents = ("red_0", "blue", "red_1")

    def __init__(self, blue="Discrete", masks=None, blue_pay=1.0, order=1):
        self.possible_agents = self.possible_agents[::order]
        self.masks, self.blue_pay = masks, blue_pay
        self.state_space = spaces.Box(-9, 9, (4,))
        self.seen = {"red": spaces.Box(-9, 9, (2,)), "blue": spaces.Box(-9, 9, (3,))}
        self.taken = {"red": spaces.Discrete(3, start=5), "blue": spaces.Discrete(4)}
        if blue == "Box":
            self.taken["blue"] = spaces.Box(-1, 2, (2,))

    def observation_space(self, agent):
        seen = self.seen[agent.partition("_")[0]]
        if self.masks == "observation":
            return spaces.Dict(seen=seen, action_mask=spaces.MultiBinary(int(self.action_space(agent).n)))
        return seen

    def action_space(self, agent):
        return self.taken[agent.partition("_")[0]]

    def state(self):
        return np.float32([*self.signs.values(), self.steps / 4])

    def draw(self, agents):
        self.signs = {agent: int(self.generator.integers(2)) for agent in self.possible_agents}
        observations, infos = {}, {}
        for agent in agents:
            seen = np.float32([self.signs[agent] * 4 + 1, self.steps / 4, 1][: 3 if agent == "blue" else 2])
            mask = np.int8([1, 1, 0, 0][: 4 if agent == "blue" else 3])
            observations[agent] = {"seen": seen, "action_mask": mask} if self.masks == "observation" else seen
            infos[agent] = {"steps": self.steps} | ({"action_mask": mask} if self.masks == "info" else {})
        return observations, infos

    def reset(self, seed=None, options=None):
        self.generator = np.random.default_rng(seed)
        self.last = {
            "red_0": 7,
            "blue": int(self.generator.integers(5, 10)),
            "red_1": int(self.generator.integers(2, 6)),
        }
        self.agents, self.steps = ["red_0", "red_1"], 0
        return self.draw(self.agents)

    def pay(self, agent, action):
        assert action in self.action_space(agent), (agent, action)
        wanted = self.signs[agent] | (agent == "red_1")
        if np.ndim(action):
            return 1 - float(np.abs(action - wanted).mean())
        choice = action - self.action_space(agent).start
        assert not self.masks or choice < 2
        return float(choice == wanted) * (self.blue_pay if agent == "blue" else 1)

    def step(self, actions):
        assert set(actions) == set(self.agents)
        rewards = {agent: self.pay(agent, action) for agent, action in actions.items()}
        self.steps += 1
        leaves = {agent: self.steps == self.last[agent] for agent in self.agents}
        terminations = {agent: is_over and self.generator.random() < 0.5 for agent, is_over in leaves.items()}
        truncations = {agent: is_over and not terminations[agent] for agent, is_over in leaves.items()}
        joining = ["blue"] if self.steps == 2 else []
        observations, infos = self.draw(self.agents + joining)
        self.agents = [agent for agent in self.agents if not leaves[agent]] + joining
        return observations, rewards, terminations, truncations, infos


class Scripted(ParallelEnv):
    """Three steps. `leaving` ends the scout at the first, and `changes` replace parts of a step's result."""

    metadata = {}  # noqa: RUF012
    possible_agents = ("scout", "base")

    def __init__(self, leaving="terminations", changes=None, stays=False):
        self.leaving, self.changes, self.stays = leaving, changes or {}, stays

    def observation_space(self, agent):
        return spaces.Discrete(1)

    def action_space(self, agent):
        return spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        self.agents, self.steps = list(self.possible_agents), 0
        return dict.fromkeys(self.agents, 0), {agent: {"action_mask": [1, 1]} for agent in self.agents}

    def step(self, actions):
        self.steps += 1
        infos = {"base": {"action_mask": [1, 1], "cost": [30, 40]}, "scout": {"cost": [10, 20]}}
        result = {"observations": dict.fromkeys(actions, 0), "rewards": dict.fromkeys(actions, 1.0)}
        result |= {"terminations": {"base": self.steps == 3}, "truncations": {}, "infos": infos}
        result[self.leaving]["scout"] = self.steps == 1
        self.agents = self.agents if self.stays else ["base"][: 3 - self.steps]
        return tuple((result | self.changes.get(self.steps, {})).values())


class Diary(BaseParallelWrapper):
    """Writes down each step: observations, state, actions, rewards, terminations, truncations, and what came next."""

    def __init__(self, env):
        super().__init__(env)
        self.entries = []

    def reset(self, seed=None, options=None):
        observations, infos = self.env.reset(seed=seed)
        self.before = observations, self.env.state(), set(self.env.agents)
        return observations, infos

    def step(self, actions):
        result = observations, rewards, terminations, truncations, _ = self.env.step(actions)
        after = observations, self.env.state(), {*self.env.agents, *(name for name in actions if truncations[name])}
        self.entries.append((self.before, actions, rewards, terminations, truncations, after))
        self.before = after
        return result


class Tenfold(BaseParallelWrapper):
    def step(self, actions):
        observations, rewards, *rest = self.env.step(actions)
        return observations, {agent: 10 * reward for agent, reward in rewards.items()}, *rest


class Centred(BaseParallelWrapper):
    """Subtracts the mean of all signs so far, which a policy then needs wherever it acts."""

    def __init__(self, env):
        super().__init__(env)
        self.total, self.count = 0.0, 0

    def centred(self, observations):
        self.total += sum(float(seen[0]) for seen in observations.values())
        self.count += len(observations)
        return {agent: seen - np.float32(self.total / self.count) for agent, seen in observations.items()}

    def reset(self, seed=None, options=None):
        observations, infos = self.env.reset(seed=seed)
        return self.centred(observations), infos

    def step(self, actions):
        observations, *rest = self.env.step(actions)
        return self.centred(observations), *rest
