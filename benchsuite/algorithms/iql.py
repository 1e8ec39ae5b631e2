"""Implicit Q-learning (https://arxiv.org/abs/2110.06169). It asks the critics only about the dataset's actions."""

from collections.abc import Iterable

import torch
from gymnasium.spaces import Discrete
from torch import Tensor, nn

from benchsuite.algorithms.actor_critic import ActorCritic
from benchsuite.experiment.offline_settings import IQLSettings
from benchsuite.learning import Batch, Setup
from benchsuite.nn.actors import StochasticActor


class IQL(ActorCritic):
    """Its batch also has `action_values`, which the target critics give, and the `advantages` that follow."""

    Settings = IQLSettings
    settings: IQLSettings
    actor: StochasticActor

    def __init__(self, setup: Setup) -> None:
        self._choices = setup.actions.feature_size if isinstance(setup.actions.space, Discrete) else 0
        super().__init__(setup, "stochastic")
        self.value = self.make_network(self.settings.critic, 1)
        self.ownership.keep("value")
        self.value_learner = self.add_learner("value", self.value_loss, self.value, self.settings.critic)

    def make_critics(self) -> list[nn.Module]:
        """For Discrete actions, each is called on observations alone, and gives a value per action."""
        if not self._choices:
            return super().make_critics()
        return [self.make_network(self.settings.critic, self._choices) for _ in range(self.number_of_critics)]

    def critic_values(self, critics: Iterable[nn.Module], observations: Tensor, actions: Tensor) -> Tensor:
        if not self._choices:
            return super().critic_values(critics, observations, actions)
        chosen = (actions == torch.arange(self._choices, dtype=actions.dtype, device=actions.device)).float()
        return torch.stack([(critic(observations) * chosen).sum(1) for critic in critics], 1)

    def action_values(self, batch: Batch) -> Tensor:
        return self.critic_values(self.target_critics.module, batch.observations, batch.actions).amin(1)

    def advantages(self, batch: Batch) -> Tensor:
        values: Tensor = self.value(batch.observations)
        return batch.action_values - values.squeeze(1)

    def value_loss(self, batch: Batch) -> Tensor:
        errors, expectile = self.advantages(batch), self.settings.expectile
        return torch.where(errors > 0, expectile, 1 - expectile) * errors.square()

    def actor_loss(self, batch: Batch) -> Tensor:
        weights = (self.settings.advantage_weight * batch.advantages).exp().clamp(max=self.settings.max_weight)
        return -weights * self.actor.distribution(self.actor.network(batch.observations)).log_prob(batch.actions)

    def next_values(self, batch: Batch) -> Tensor:
        values: Tensor = self.value(batch.next_observations)
        return values.squeeze(1)

    def update(self) -> None:
        self.batch.fill(action_values=self.compute(self.action_values))
        self.value_learner.step(self.batch)
        self.batch.fill(advantages=self.compute(self.advantages))
        super().update()
