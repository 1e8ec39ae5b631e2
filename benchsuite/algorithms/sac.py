"""Soft actor-critic with a learned temperature (https://arxiv.org/abs/1812.05905)."""

import math

import torch
from torch import Tensor, nn

from benchsuite.algorithms.actor_critic import ActorCritic
from benchsuite.experiment.settings import SACSettings
from benchsuite.learning import Batch, Setup


class SAC(ActorCritic):
    Settings = SACSettings
    settings: SACSettings

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup, "squashed")
        start = torch.tensor(math.log(self.settings.temperature))
        self.log_temperature = nn.ParameterList([nn.Parameter(start, self.settings.learn_temperature)])
        self.actor_learner.include(self.log_temperature)

    def current_temperature(self) -> Tensor:
        log_temperature: Tensor = self.log_temperature[0]
        return log_temperature.detach().exp()

    def sample_actions(self, observations: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        """Actions and their log-probabilities."""
        sampled: tuple[Tensor, Tensor] = self.actor.sample(self.actor.network(observations), noise)
        return sampled

    def next_values(self, batch: Batch) -> Tensor:
        actions, log_probs = self.sample_actions(batch.next_observations, batch.next_noise)
        values = self.critic_values(self.target_critics.module, batch.next_observations, actions)
        return values.amin(1) - self.current_temperature() * log_probs

    def actor_values(self, observations: Tensor, actions: Tensor) -> Tensor:
        """What the actor climbs."""
        values = self.critic_values(self.critics, observations, actions)
        # They differ only in a tie. The gradient of `min` is a scatter, which a GPU repeats exactly only by sorting.
        return values.min(1).values if values.is_cpu else values.amin(1)

    def actor_loss(self, batch: Batch) -> Tensor:
        actions, log_probs = self.sample_actions(batch.observations, batch.noise)
        loss = self.current_temperature() * log_probs - self.actor_values(batch.observations, actions)
        return loss + self.temperature_loss(log_probs.detach())

    def temperature_loss(self, log_probs: Tensor) -> Tensor:
        """It is 0, but has the gradient of the paper's. So one backward pass serves actor and temperature."""
        entropy = self.settings.target_entropy
        entropy = -self.policy.actions.size if entropy is None else entropy
        log_temperature: Tensor = self.log_temperature[0]
        return (log_temperature.detach() - log_temperature) * (log_probs + entropy)

    def end_epoch(self) -> dict[str, float]:
        return super().end_epoch() | {"loss/temperature": math.exp(self.log_temperature[0].item())}
