"""Dropout Q-functions (https://arxiv.org/abs/2110.02034).

It is SAC with many critic steps per env step. Dropout and layer normalisation, which are in its defaults, keep those
from overfitting.
"""

from torch import Tensor

from benchsuite.algorithms.sac import SAC
from benchsuite.experiment.settings import DroQSettings
from benchsuite.learning import Batch, training


class DroQ(SAC):
    Settings = DroQSettings
    settings: DroQSettings

    def next_values(self, batch: Batch) -> Tensor:
        with training(self.target_critics.module):
            return super().next_values(batch)

    def actor_values(self, observations: Tensor, actions: Tensor) -> Tensor:
        with training(self.critics):
            return self.critic_values(self.critics, observations, actions).mean(1)

    def update(self) -> None:
        self.batch.fill(targets=self.compute(self.batch_targets))
        self.critic_learner.step(self.batch)
        self.follow()
        if self.every(self.settings.policy_delay):
            self.actor_learner.step(self.batch)
