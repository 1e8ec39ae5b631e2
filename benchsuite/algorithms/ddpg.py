"""Deep deterministic policy gradient (https://arxiv.org/abs/1509.02971), with Gaussian exploration."""

from torch import Tensor

from benchsuite.algorithms.actor_critic import ActorCritic
from benchsuite.experiment.settings import DDPGSettings
from benchsuite.learning import Batch, Setup, Target


class DDPG(ActorCritic):
    Settings = DDPGSettings
    settings: DDPGSettings
    number_of_critics = 1

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup, "deterministic", exploration_std=setup.settings.exploration_std)
        self.target_actor = Target(self.actor)

    def next_actions(self, batch: Batch) -> Tensor:
        outputs: Tensor = self.target_actor.module.network(batch.next_observations)
        return outputs.tanh()

    def next_values(self, batch: Batch) -> Tensor:
        return self.critic_values(self.target_critics.module, batch.next_observations, self.next_actions(batch)).amin(1)

    def actor_loss(self, batch: Batch) -> Tensor:
        actions = self.actor.network(batch.observations).tanh()
        values: Tensor = self.critics[0](batch.observations, actions)
        return -values.squeeze(1)

    def follow(self) -> None:
        super().follow()
        self.target_actor.follow(self.settings.tau)
