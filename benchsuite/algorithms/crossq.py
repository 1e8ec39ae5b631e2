"""CrossQ (https://arxiv.org/abs/1902.05605): SAC with batch normalisation in place of target networks."""

import torch
from torch import Tensor

from benchsuite.algorithms.sac import SAC
from benchsuite.experiment.settings import CrossQSettings
from benchsuite.learning import Batch


class CrossQ(SAC):
    Settings = CrossQSettings
    settings: CrossQSettings
    has_targets = False

    def critic_loss(self, batch: Batch) -> Tensor:
        with torch.no_grad():
            next_actions, log_probs = self.sample_actions(batch.next_observations, batch.next_noise)
        # One pass over both, so that the batch statistics are those of their mixture.
        observations = torch.cat([batch.observations, batch.next_observations])
        actions = torch.cat([batch.actions, next_actions])
        values, next_values = self.critic_values(self.critics, observations, actions).chunk(2)

        soft_values = next_values.detach().amin(1) - self.current_temperature() * log_probs
        targets = batch.rewards + batch.discounts * soft_values
        return (values - targets[:, None]).square().sum(1)

    def update(self) -> None:
        self.critic_learner.step(self.batch)
        if self.every(self.settings.policy_delay):
            self.actor_learner.step(self.batch)
