"""Deep deterministic policy gradient (https://arxiv.org/abs/1509.02971), with Gaussian exploration."""

from torch import Tensor

from benchsuite.algorithms.actor_critic import ActorCritic
from benchsuite.algorithms.base import Setup
from benchsuite.experiment.settings import DDPGSettings
from benchsuite.learning.batches import Batch
from benchsuite.nn.networks import Target


class DDPG(ActorCritic):
    Settings = DDPGSettings
    settings: DDPGSettings
    number_of_critics = 1

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup, "deterministic", self.number_of_critics, exploration_std=setup.settings.exploration_std)
        self.target_actor = Target(self._actor, self.actor_learner.weights, checked=bool(self.scrutiny))

    def actor_loss(self, batch: Batch) -> Tensor:
        values: Tensor = self.critics[0](batch.observations, self._actor.network(batch.observations).tanh())
        return -values.squeeze(1)

    def next_actions(self, batch: Batch) -> Tensor:
        outputs: Tensor = self.target_actor.module.network(batch.next_observations)
        return outputs.tanh()

    def next_values(self, batch: Batch) -> Tensor:
        return self.lowest_value(self.target_critics.module, batch.next_observations, self.next_actions(batch))

    def follow(self) -> None:
        super().follow()
        self.target_actor.follow(self.settings.tau)
