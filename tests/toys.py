"""Small envs, each of which shows one thing."""

import ctypes
import os
import signal
import time
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium import spaces

from benchsuite import Callback

ACTIONS = {
    "Box": spaces.Box(np.float32([2, -10]), np.float32([6, 0])),
    "Discrete": spaces.Discrete(2, start=3),
    "MultiDiscrete": spaces.MultiDiscrete([2, 3]),
    "MultiBinary": spaces.MultiBinary(2),
    "Text": spaces.Text(4, charset="ab"),  # in Gymnasium 1.2, the default has another order in each process
    "Unbounded": spaces.Box(-np.inf, np.inf, (2,)),
}


class Match(gymnasium.Env):
    """Each step shows two signs and pays up to 1 for echoing them. Episodes end at random, within 10 steps."""

    def __init__(self, actions="Discrete", bonus=0.0):
        self.kind, self.bonus, self.action_space = actions, bonus, ACTIONS[actions]
        self.observation_space = spaces.Box(-20, 20, (2,))

    def observe(self):
        return (self.signs * 4 + 1).astype(np.float32)

    def draw(self):
        self.signs = self.np_random.integers(2, size=2)
        return self.observe()

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.left = self.np_random.integers(5, 11)
        return self.draw(), {}

    def step(self, action):
        assert action in self.action_space
        if self.kind == "Box":
            reward = 1 - np.abs((action - [3, -7.5]) / [2, 5] - self.signs).mean()
        else:
            reward = action - 3 == self.signs[0] if self.kind == "Discrete" else (action == self.signs).mean()
        self.left -= 1
        over, fell = self.left == 0, bool(self.signs[1])
        return self.draw(), float(reward) + self.bonus, over and fell, over and not fell, {"left": self.left}


def match_dataset(path, actions="Discrete"):
    """A file of trajectories on Match, in which three actions in four are the best."""
    env, steps, endings = Match(actions), [], []
    env.action_space.seed(0)
    for episode in range(40):
        (observation, _), ended = env.reset(seed=episode), [False]
        while not any(ended):
            best = np.float32([3, -7.5] + env.signs * [2, 5]) if actions == "Box" else env.signs[0] + 3
            action = best if len(steps) % 4 else env.action_space.sample()
            reached, reward, *ended, _ = env.step(action)
            steps.append((episode, observation, action, reward, reached))
            observation = reached
        endings.append("terminated" if ended[0] else "truncated")
    names = ("episode", "observations", "actions", "rewards", "next_observations")
    np.savez(path, ending=endings, **dict(zip(names, zip(*steps))))
    return str(path)


class Nested(Match):
    """The sign that counts is a Discrete, two levels down, beside an image."""

    def __init__(self, actions="Discrete"):
        super().__init__(actions)
        inner = spaces.Tuple([spaces.Box(0, 255, (4, 4, 1), np.uint8), spaces.Dict(sign=spaces.Discrete(2, start=-1))])
        self.observation_space = spaces.Dict(z=spaces.Box(0, 1, (1,)), a=inner)

    def observe(self):
        return {"a": (np.full((4, 4, 1), 200, np.uint8), {"sign": self.signs[0] - 1}), "z": np.float32(self.signs[1:])}


class Doors(gymnasium.Env):
    """It publishes a mask `by` one of three ways, an empty one at termination, and refuses illegal actions."""

    illegal = []  # noqa: RUF012 (of all envs, since a caller may swallow the error)

    def __init__(self, by="info", choices=1, sees="vector"):
        self.by, self.choices = by, choices
        self.action_space = spaces.Discrete(4, start=2) if choices == 1 else spaces.MultiDiscrete([4] * choices)
        self.seen = spaces.Box(0, 255, (4, 4), np.uint8) if sees == "image" else spaces.Box(-2, 2, (2,))
        with_mask = spaces.Dict(seen=self.seen, action_mask=spaces.MultiBinary(4 * choices))
        self.observation_space = with_mask if by == "observation" else self.seen
        if by == "method":
            self.action_masks = lambda: self.mask

    def draw(self, terminated=False):
        flags = [self.np_random.permutation([1, 1, 0, 0]) for _ in range(self.choices)]
        self.mask = np.concatenate(flags).astype(np.int8) * (not terminated)
        seen = self.np_random.uniform(self.seen.low, self.seen.high).astype(self.seen.dtype)
        observation = {"seen": seen, "action_mask": self.mask} if self.by == "observation" else seen
        return observation, {"action_mask": self.mask} if self.by == "info" else {}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.draw()

    def step(self, action):
        if not self.mask[action - self.action_space.start + 4 * np.arange(self.choices)].all():
            self.illegal.append(action)
            raise ValueError(f"{action} is illegal")
        ending = self.np_random.integers(10)
        observation, info = self.draw(terminated=ending == 0)
        return observation, float(np.sum(action)) / 5, ending == 0, ending == 1, info


class Picture(Match):
    """The sign is the side on which a square lies."""

    def __init__(self):
        super().__init__()
        self.observation_space = spaces.Box(0, 255, (10, 10, 3), np.uint8)

    def observe(self):
        image = self.np_random.integers(60, size=(10, 10, 3), dtype=np.uint8)
        top, left = self.np_random.integers(8), self.signs[0] * 5 + self.np_random.integers(3)
        image[top : top + 3, left : left + 3] = 255
        return image


class Recall(gymnasium.Env):
    """A cue is shown once. Naming it five steps later pays 1, so a policy without memory gets 0.5."""

    observation_space, action_space = spaces.Box(-1, 1, (2,)), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue, self.time = self.np_random.integers(2), 0
        return np.float32([2 * self.cue - 1, 0]), {}

    def step(self, action):
        self.time += 1
        return np.float32([0, self.time == 5]), float(self.time == 6 and action == self.cue), self.time == 6, False, {}


class Counter(gymnasium.Env):
    """It shows its step count, pays 1 a step, and ends as told, or never."""

    observation_space, action_space = spaces.Box(0, np.inf, (1,)), spaces.Discrete(2)

    def __init__(self, length=None, ending="terminated"):
        self.length, self.ending = length, ending

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return np.float32([0]), {}

    def step(self, action):
        self.time += 1
        over = self.time == self.length
        return (
            np.float32([self.time]),
            1.0,
            over and self.ending == "terminated",
            over and self.ending != "terminated",
            {},
        )


class Faulty(Match):
    """At its `at`-th step it does what `fault` says. With a `marker` file, it does so only once."""

    def __init__(self, fault=None, at=20, marker=None, rank=None):
        super().__init__()
        self.fault, self.at, self.marker, self.rank, self.count = fault, at, marker, rank, 0
        if fault == "banner":
            ctypes.CDLL(None).printf(b"BANNER FROM C\n")

    def step(self, action):
        observation, reward, *rest = super().step(action)
        self.count += 1
        if (
            self.count == self.at
            and self.rank in (None, os.environ.get("PMI_RANK"))
            and not (self.marker and Path(self.marker).exists())
        ):
            if self.marker:
                Path(self.marker).touch()
            if self.fault == "raise":
                raise RuntimeError("the env broke")
            if self.fault == "kill":
                os.kill(os.getpid(), signal.SIGKILL)
            if self.fault == "hang":
                time.sleep(1000)
            observation = observation * (np.nan if self.fault == "observation" else 1)
            reward = np.inf if self.fault == "reward" else reward
        return observation, reward, *rest


class Unrepeatable(Counter):
    """Its observations depend on more than its seed and actions, and it holds what can't be saved."""

    def __init__(self):
        super().__init__()
        self.native = ctypes.c_int()

    def step(self, action):
        observation, *rest = super().step(action)
        return observation + np.float32(np.random.default_rng().random()), *rest


class SavesItself(Counter):
    """What it carries across episodes can't be replayed, but it has a state_dict."""

    lifetime = 0

    def step(self, action):
        self.lifetime += 1
        observation, _, *rest = super().step(action)
        return observation, self.lifetime + self.np_random.random(), *rest

    def state_dict(self):
        return {"clocks": (self.time, self.lifetime)}

    def load_state_dict(self, state):
        self.time, self.lifetime = state["clocks"]


class Crash(Callback):
    """Breaks a run in an epoch, without being part of its identity."""

    affects_results = False

    def __init__(self, epoch):
        self._epoch = epoch

    def on_epoch_end(self, run, row):
        if row["epoch"] == self._epoch:
            raise RuntimeError("power cut")
