"""From the env's rewards to those that are learned from."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchsuite.learning.advantages import accumulate
from benchsuite.nn.normalizers import EPSILON, HIGHEST, LOWEST, RunningMoments
from benchsuite.ranks import Ranks


class RewardScaler(RunningMoments):
    """Divides rewards by the running standard deviation of the discounted return."""

    def __init__(self, num_envs: int, gamma: float) -> None:
        super().__init__(1)
        self.returns, self._gamma = np.zeros(num_envs), gamma

    def observe(self, rewards: NDArray[Any], ended: NDArray[np.bool_], ranks: Ranks) -> None:
        """Learn from consecutive steps, of shape (steps, envs)."""
        carried = np.full(rewards.shape, self._gamma)
        carried[1:][ended[:-1]] = 0
        returns = accumulate(rewards, carried, self.returns)
        self.returns = np.where(ended[-1], 0, returns[-1])
        self.update(returns.ravel(), ranks)

    def __call__(self, rewards: NDArray[Any]) -> NDArray[Any]:
        scaled: NDArray[Any] = (rewards / np.sqrt(self.variance + EPSILON)).clip(LOWEST, HIGHEST)
        return scaled
