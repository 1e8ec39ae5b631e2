"""The returns of mirrored perturbations. Each env plays one pair after another, so no env waits for any other."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from benchsuite.learning.context import Setup
from benchsuite.saving.state import Stateful
from benchsuite.seeding import stream

Array = NDArray[Any]


class Pair(NamedTuple):
    """An env's episodes `2 * number` and the next, in which the noise was added to the weights and taken from them."""

    step: int  # the run's step count when it ended
    env: int  # global index
    number: int
    generation: int  # how many updates its weights had been through
    added: float  # the returns
    taken: float


class Pairs(Stateful):
    def __init__(self, setup: Setup, size: int) -> None:
        """`size` counts the weights."""
        envs = setup.ranks.local_envs
        self._setup = setup
        self.weights = np.zeros((envs, size), np.float32)
        """What each env plays with."""
        self.mirrored = np.zeros((envs, size), np.float32)  # for the pair's second episode
        self.is_due = np.ones(envs, bool)  # for a new pair
        self.episodes = np.zeros(envs, int)
        self.generations = np.zeros(envs, int)
        self.first_returns = np.zeros(envs)
        self.returns = np.zeros(envs)
        self.discounts = np.ones(envs)
        self.waiting: list[Any] = []  # of all ranks, in the order in which they ended
        self._finished: list[Any] = []  # since the last exchange

    def noise(self, env: int, number: int) -> NDArray[np.float32]:
        """Any rank can draw any pair's, so none is ever sent."""
        generator = stream(self._setup.seed, "perturbation", env, number)
        return generator.standard_normal(self.weights.shape[1], np.float32)

    def begin(self, center: Array, generation: int) -> None:
        """New pairs around these weights, for the envs that are due."""
        for env in self.is_due.nonzero()[0].tolist():
            noise = self.noise(self._setup.ranks.envs.start + env, int(self.episodes[env]) // 2)
            offset = self._setup.settings.noise_std * noise
            self.weights[env] = center + offset
            self.mirrored[env] = center - offset
            self.generations[env] = generation
        self.is_due[:] = False

    def add(self, step: int, rewards: Array, ended: NDArray[np.bool_]) -> None:
        self.returns += self.discounts * rewards
        self.discounts *= self._setup.settings.gamma
        for env in ended.nonzero()[0].tolist():
            self._end_episode(step, env)

    def cut(self, step: int, envs: list[int]) -> None:
        """These envs' open episodes are lost, and their pairs with them."""
        self.returns[envs] = np.nan
        for env in envs:
            self._end_episode(step, env)

    def _end_episode(self, step: int, env: int) -> None:
        number, is_second = divmod(int(self.episodes[env]), 2)
        if is_second:
            returns = float(self.first_returns[env]), float(self.returns[env])
            if not np.isnan(returns).any():
                index = self._setup.ranks.envs.start + env
                self._finished.append([step, index, number, int(self.generations[env]), *returns])
            self.is_due[env] = True
        else:
            self.first_returns[env] = self.returns[env]
            self.weights[env] = self.mirrored[env]
        self.episodes[env] += 1
        self.returns[env] = 0
        self.discounts[env] = 1

    def exchange(self) -> None:
        """Tell all ranks of the pairs that have ended."""
        self.waiting += sorted(pair for part in self._setup.ranks.all(self._finished) for pair in part)
        self._finished = []

    def take(self, count: int) -> list[Pair]:
        """The oldest that are waiting."""
        taken = self.waiting[:count]
        del self.waiting[:count]
        return [Pair(*pair) for pair in taken]
