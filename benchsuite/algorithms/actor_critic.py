"""What DDPG, SAC and their kin share: an actor that climbs Q-functions, which learn from trailing copies."""

from abc import abstractmethod
from collections.abc import Iterable
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from benchsuite.algorithms.off_policy import OffPolicy
from benchsuite.experiment.settings import ActorCriticSettings
from benchsuite.learning.context import Setup
from benchsuite.learning.targets import Target
from benchsuite.nn.batch import Batch


class ActorCritic(OffPolicy):
    """Its batch also has `noise` and `next_noise`, which are standard normal and have the shape of the actions."""

    Settings: ClassVar[type[ActorCriticSettings]] = ActorCriticSettings
    settings: ActorCriticSettings
    has_targets = True

    number_of_critics = 2

    def __init__(self, setup: Setup, kind: str, **architecture: Any) -> None:
        settings = setup.settings
        super().__init__(setup, kind, settings.actor, **architecture)
        self.critics = nn.ModuleList(self.make_critics()).to(settings.device)
        self.ownership.keep("critics")
        if self.has_targets:
            self.target_critics = Target(self.critics)
        self.critic_learner = self.add_learner("critic", self.critic_loss, self.critics, settings.critic)
        self.actor_learner = self.add_learner("actor", self.actor_loss, self.actor, settings.actor)
        self.replay.add_noise("noise", "next_noise")

    def make_critics(self) -> list[nn.Module]:
        """Each is called on observations and actions."""
        return [self.make_network(self.settings.critic, 1, takes_actions=True) for _ in range(self.number_of_critics)]

    def critic_values(self, critics: Iterable[nn.Module], observations: Tensor, actions: Tensor) -> Tensor:
        """The critics' outputs side by side."""
        return torch.cat([critic(observations, actions) for critic in critics], 1)

    @abstractmethod
    def next_values(self, batch: Batch) -> Tensor:
        """The values of `batch.next_observations`."""

    def batch_targets(self, batch: Batch) -> Tensor:
        return batch.rewards + batch.discounts * self.next_values(batch).reshape(len(batch))

    def critic_loss(self, batch: Batch) -> Tensor:
        errors = self.critic_values(self.critics, batch.observations, batch.actions) - batch.targets.reshape(
            len(batch), 1
        )
        return errors.square().sum(1)

    @abstractmethod
    def actor_loss(self, batch: Batch) -> Tensor:
        """A loss per sample."""

    def update(self) -> None:
        self.batch.fill(targets=self.compute(self.batch_targets))
        self.critic_learner.step(self.batch)
        if self.every(self.settings.policy_delay):
            self.actor_learner.step(self.batch)
            self.follow()

    def follow(self) -> None:
        self.target_critics.follow(self.settings.tau)
