"""Soft actor-critic with a learned temperature (https://arxiv.org/abs/1812.05905)."""

import math

import torch
from torch import Tensor, nn

from benchsuite.algorithms.actor_critic import ActorCritic
from benchsuite.algorithms.base import Setup
from benchsuite.experiment.settings import SACSettings
from benchsuite.learning.batches import Batch
from benchsuite.nn.actors import SquashedActor


class SAC(ActorCritic):
    Settings = SACSettings
    settings: SACSettings
    _actor: SquashedActor

    def __init__(self, setup: Setup) -> None:
        settings = setup.settings
        self.log_temperature = nn.ParameterList(
            [nn.Parameter(torch.tensor(math.log(settings.temperature)), settings.learn_temperature)]
        )
        super().__init__(setup, "squashed", 2, self.log_temperature)

    def soft_values(self, critics: nn.ModuleList, observations: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        """The values of sampled actions with their entropy bonus, and their log-probabilities."""
        actions, log_probs = self._actor.sample(self._actor.network(observations), noise)
        return self.lowest_value(critics, observations, actions) - self.log_temperature[
            0
        ].detach().exp() * log_probs, log_probs

    def next_values(self, batch: Batch) -> Tensor:
        return self.soft_values(self.target_critics.module, batch.next_observations, batch.next_noise)[0]

    def actor_loss(self, batch: Batch) -> Tensor:
        values, log_probs = self.soft_values(self.critics, batch.observations, batch.noise)
        entropy = -self.policy.actions.size if self.settings.target_entropy is None else self.settings.target_entropy
        # The second term is 0, but gives the temperature its gradient, so one backward pass serves both.
        log_temperature: Tensor = self.log_temperature[0]
        return -values - (log_temperature - log_temperature.detach()) * (log_probs.detach() + entropy)

    def end_epoch(self) -> dict[str, float]:
        return super().end_epoch() | {"loss/temperature": math.exp(self.log_temperature[0].item())}
