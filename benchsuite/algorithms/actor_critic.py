"""What DDPG, TD3 and SAC share: an actor that climbs one or two Q-functions, which learn from trailing copies."""

from abc import abstractmethod
from functools import reduce
from typing import Any

import torch
from torch import Tensor, nn

from benchsuite.algorithms.base import Learner, Setup
from benchsuite.algorithms.off_policy import Array, OffPolicy
from benchsuite.experiment.settings import ActorCriticSettings
from benchsuite.learning.batches import Batch, RowMap
from benchsuite.nn.networks import Network, Target, flatten


class ActorCritic(OffPolicy):
    settings: ActorCriticSettings

    @abstractmethod
    def actor_loss(self, batch: Batch) -> Tensor:
        """A loss per sample. `batch.noise` is standard normal."""

    @abstractmethod
    def next_values(self, batch: Batch) -> Tensor:
        """The values of `batch.next_observations`. `batch.next_noise` is standard normal."""

    def critic_loss(self, batch: Batch) -> Tensor:
        errors = (critic(batch.observations, batch.actions).squeeze(1) - batch.targets for critic in self.critics)
        return reduce(torch.add, map(torch.square, errors))

    def __init__(self, setup: Setup, kind: str, critics: int, *with_actor: nn.Module, **architecture: Any) -> None:
        """`with_actor` are further modules that the actor's optimizer trains."""
        super().__init__(setup, kind, setup.settings.actor, **architecture)
        settings = self.settings
        self.critics = nn.ModuleList(
            Network(self.blueprint(settings.critic), 1, takes_actions=True) for _ in range(critics)
        ).to(settings.device)
        actor_weights, critic_weights = flatten(
            nn.ModuleList([self._actor, *with_actor]).to(settings.device), self.critics
        )
        self.target_critics = Target(self.critics, critic_weights, checked=bool(self.scrutiny))
        self.actor_learner = Learner(self, "actor", self.actor_loss, actor_weights, settings.actor)
        self.critic_learner = Learner(self, "critic", self.critic_loss, critic_weights, settings.critic)
        self._targets = RowMap(lambda batch: batch.rewards + batch.discounts * self.next_values(batch), self.table)

    def lowest_value(self, critics: nn.ModuleList, observations: Tensor, actions: Tensor) -> Tensor:
        values: list[Tensor] = [critic(observations, actions).squeeze(1) for critic in critics]
        return reduce(lambda first, second: torch.where(first < second, first, second), values)

    def explore(self, observations: Array) -> Array:
        ranks = self.ranks
        if self.steps < self._random_steps:
            return self._exploration.uniform(-1, 1, (ranks.num_envs, self.policy.actions.size))[ranks.envs].astype(
                "float32"
            )
        return self.policy.decide(observations, self.policy.noise(self._exploration, ranks.num_envs)[ranks.envs])

    def update(self) -> None:
        self.fill_table(*self.draw())
        self.table.fill(noise=self.batch_noise(), next_noise=self.batch_noise())
        self.table.fill(targets=self._targets(self.every_sample()))
        self.descend(self.critic_learner)
        if self.updates % self.settings.policy_delay == 0:
            self.descend(self.actor_learner)
            self.follow()

    def follow(self) -> None:
        self.target_critics.follow(self.settings.tau)
