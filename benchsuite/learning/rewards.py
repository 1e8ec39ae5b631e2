"""From the env's rewards to those that are learned from: clipped, then shaped by the algorithm, then scaled."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from benchsuite.datasets.store import Dataset
from benchsuite.experiment.settings import AlgorithmSettings
from benchsuite.learning.advantages import accumulate
from benchsuite.nn.normalizers import EPSILON, LIMIT, RunningMoments
from benchsuite.ranks import Ranks

SAMPLED_STEPS = 100_000


class RewardTransform(RunningMoments):
    """Its moments are those of the discounted return."""

    def __init__(self, settings: AlgorithmSettings, ranks: Ranks) -> None:
        super().__init__(1)
        self.returns = np.zeros(ranks.local_envs)
        self._settings = settings
        self._ranks = ranks
        self._variance = torch.from_numpy(self.variance)

    def clipped(self, rewards: NDArray[Any]) -> NDArray[Any]:
        return np.sign(rewards) if self._settings.clip_rewards else rewards

    def observe(self, rewards: NDArray[Any], ended: NDArray[np.bool_], counted: Any = ...) -> None:
        """Learn the scale from consecutive steps, of shape (steps, this rank's envs), or from the `counted` ones."""
        carried = np.full(rewards.shape, self._settings.gamma)
        carried[1:][ended[:-1]] = 0
        returns = accumulate(rewards, carried, self.returns)
        self.returns = np.where(ended[-1], 0, returns[-1])
        self.update(returns[counted].ravel(), self._ranks)

    def begin_with(self, dataset: Dataset) -> None:
        """Learn the scale from some of its episodes."""
        for steps in dataset.sampled_episodes(SAMPLED_STEPS):
            rewards = self.clipped(dataset.rewards[steps].astype(float))
            self.update(accumulate(rewards, np.full(len(rewards), self._settings.gamma)), Ranks())

    def scaled(self, rewards: Tensor) -> Tensor:
        if not self._settings.scale_rewards:
            return rewards
        deviation = (self._variance + EPSILON).sqrt().to(rewards)
        return (rewards / deviation).clamp(-LIMIT, LIMIT)
