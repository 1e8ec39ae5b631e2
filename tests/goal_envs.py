"""Small envs with goals."""

from functools import partial

import gymnasium
import numpy as np
from gymnasium import spaces


def goal_space(observation, goal):
    return spaces.Dict(observation=observation, achieved_goal=goal, desired_goal=goal)


class BitFlip(gymnasium.Env):
    """Flip one bit at a time until they match the goal. Each step before that costs 1."""

    def __init__(self, bits=12):
        self.observation_space = spaces.Dict(
            achieved_goal=spaces.MultiBinary(bits), desired_goal=spaces.MultiBinary(bits)
        )
        self.action_space = spaces.Discrete(bits)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.bits, self.goal = self.np_random.integers(2, size=(2, self.action_space.n), dtype=np.int8)
        return {"achieved_goal": self.bits.copy(), "desired_goal": self.goal}, {}

    def step(self, action):
        self.bits[action] ^= 1
        reward = self.compute_reward(self.bits, self.goal, {})
        terminated = self.compute_terminated(self.bits, self.goal, {})
        return {"achieved_goal": self.bits.copy(), "desired_goal": self.goal}, reward, terminated, False, {}

    def compute_terminated(self, achieved_goal, desired_goal, info):
        return (achieved_goal == desired_goal).all(-1)

    def compute_reward(self, achieved_goal, desired_goal, info):
        return self.compute_terminated(achieved_goal, desired_goal, info) - 1.0


class Reach(gymnasium.Env):
    """Move a point to a goal and stay there. Each step away from it costs 1, and nothing ends an episode."""

    def __init__(self, dimensions=4, radius=0.25):
        self.radius = radius
        self.action_space = spaces.Box(-1, 1, (dimensions,))
        goal = spaces.Box(-1, 1, (dimensions,), np.float64)
        self.observation_space = spaces.Dict(achieved_goal=goal, desired_goal=goal)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.position, self.goal = self.np_random.uniform(-1, 1, (2, *self.action_space.shape))
        return {"achieved_goal": self.position, "desired_goal": self.goal}, {}

    def step(self, action):
        self.position = np.clip(self.position + 0.25 * action, -1, 1)
        reward = Reach.compute_reward(self, self.position, self.goal, {})
        return {"achieved_goal": self.position, "desired_goal": self.goal}, reward, False, False, {}

    def compute_reward(self, achieved_goal, desired_goal, info):
        return (np.linalg.norm(achieved_goal - desired_goal, axis=-1) < self.radius) - 1.0


CELLS = 5
FORMS = {  # a space, a cell as its element, and the cell or cells of an element or a batch
    "Discrete": (spaces.Discrete(CELLS, start=3), lambda cell: cell + 3, lambda goal: goal - 3),
    "MultiBinary": (spaces.MultiBinary(CELLS), lambda cell: np.arange(CELLS) < cell, lambda goal: goal.sum(-1)),
    "Box": (spaces.Box(0, 9, (1, 2)), lambda cell: np.array([[7, cell / 2]]), lambda goal: 2 * goal[..., 0, 1]),
    "image": (spaces.Box(0, 255, (8, 8), np.uint8), partial(np.full, (8, 8)), lambda goal: goal[..., 0, 0] + 0.0),
    "nested": (
        spaces.Dict(a=spaces.Tuple([spaces.MultiDiscrete([3, 2], start=[1, 0])]), b=spaces.Discrete(2)),
        lambda cell: {"a": (np.array([cell // 2 + 1, cell % 2]),), "b": 1},
        lambda goal: 2 * (goal["a"][0][..., 0] - 1) + goal["a"][0][..., 1],
    ),
}  # fmt: skip


def corridor_reward(cell, goal):
    return 3.0 - 2 * abs(cell - goal) + 0.25 * goal


def corridor_ends(cell, goal):
    """At the goal, or in a pit."""
    return (cell == goal) | (cell == 0)


class Corridor(gymnasium.Env):
    """Goals of any form. Its `observation` numbers the steps of all episodes, so a sample shows where it is from."""

    action_space = spaces.Discrete(3)

    def __init__(self, form="Discrete", terminates=True, takes_batches=True):
        self.form, self.terminates, self.takes_batches = form, terminates, takes_batches
        self.observation_space = goal_space(spaces.Box(0, np.inf, (2,)), FORMS[form][0])

    def observe(self):
        encode = FORMS[self.form][1]
        stamp = np.array([self.episode, self.steps], np.float32)
        return {"observation": stamp, "achieved_goal": encode(self.cell), "desired_goal": encode(self.goal)}

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.cell, self.goal = self.np_random.integers(1, CELLS, size=2).tolist()
        self.episode, self.steps = int(self.np_random.integers(2**24)), 0
        return self.observe(), {}

    def step(self, action):
        self.cell = min(self.cell + action - 1, CELLS - 1) % CELLS
        self.steps += 1
        terminated = self.terminates and corridor_ends(self.cell, self.goal)
        return self.observe(), corridor_reward(self.cell, self.goal), terminated, False, {}

    def cells(self, *goals):
        cells = [FORMS[self.form][2](goal) for goal in goals]
        # Code that was written for one pair may well take a batch, and give the right shape.
        return cells if self.takes_batches else [cells[0], np.max(cells[1])]

    def compute_reward(self, achieved_goal, desired_goal, info):
        return corridor_reward(*self.cells(achieved_goal, desired_goal))

    def compute_terminated(self, achieved_goal, desired_goal, info):
        if not self.terminates:
            raise NotImplementedError
        return corridor_ends(*self.cells(achieved_goal, desired_goal))
