"""Ape-X DQN (https://arxiv.org/abs/1803.00933), in lockstep. Each env is an actor, and each rank has a replay shard."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from benchsuite.algorithms.dqn import DQN
from benchsuite.algorithms.off_policy import Array
from benchsuite.errors import BadInput
from benchsuite.experiment.settings import ApexSettings
from benchsuite.learning import Setup
from benchsuite.learning.exploration import greedy_noise
from benchsuite.learning.sources.prioritized import PrioritizedReplay
from benchsuite.learning.table import Table


class Apex(DQN):
    Settings = ApexSettings
    settings: ApexSettings

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        if isinstance(self.replay, PrioritizedReplay):
            self.replay.prioritize_new_steps(self._first_errors)

    def epsilons(self) -> Array:
        """The share of random actions of each env, over all ranks. It is read at the start of each epoch."""
        exponents = 1 + self.settings.epsilon_spread * np.linspace(0, 1, self.settings.num_envs)
        return self.settings.highest_epsilon**exponents

    def _first_errors(self, newest: Table) -> Tensor:
        newest.fill(importance=torch.ones(len(newest), device=self.settings.device))
        newest.fill(targets=self.batch_targets(newest.whole()))
        return self.errors(newest.whole())

    def _exploration_noise(self) -> Iterator[Array]:
        epsilons = np.asarray(self.epsilons(), float)
        envs = self.settings.num_envs
        if epsilons.shape != (envs,) or not np.all((epsilons >= 0) & (epsilons <= 1)):
            raise BadInput(f"epsilons must give a number from 0 to 1 for each of {envs} envs, not {epsilons.tolist()}.")
        return greedy_noise(
            self._setup, self.actor, self._exploration, self.steps, self._random_steps, lambda _: epsilons
        )
