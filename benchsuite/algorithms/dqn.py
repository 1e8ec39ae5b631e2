"""Deep Q-learning (https://www.nature.com/articles/nature14236), with Rainbow's parts as settings (https://arxiv.org/abs/1710.02298)."""

from collections.abc import Iterator

from torch import Tensor

from benchsuite.algorithms.off_policy import Array, OffPolicy
from benchsuite.errors import BadInput
from benchsuite.experiment.settings import DQNSettings
from benchsuite.learning import Batch, Setup, Target
from benchsuite.learning.exploration import falling_epsilon
from benchsuite.learning.values import project, rescale, unscale
from benchsuite.nn.actors import GreedyActor


class DQN(OffPolicy):
    Settings = DQNSettings
    settings: DQNSettings
    actor: GreedyActor

    def __init__(self, setup: Setup) -> None:
        settings = setup.settings
        head = {
            "dueling": settings.dueling,
            "atoms": settings.atoms if settings.categorical else 1,
            "value_range": settings.value_range,
            "streams": settings.dueling and not settings.critic.module,
            "epsilon": settings.eval_epsilon,
        }
        super().__init__(setup, "greedy", settings.critic, **head)
        self.target = Target(self.actor)
        self.learner = self.add_learner("critic", self._objective, self.actor, settings.critic)

    def next_estimates(self, batch: Batch) -> Tensor:
        """The target network's estimate of the best next action. With `double`, the online network picks it."""
        actor = self.actor
        judged = actor.estimates(self.target.module.network.on_next(batch, "next_target_state"))
        picking = actor.estimates(actor.network.on_next(batch)) if self.settings.double else judged
        return actor.of_actions(judged, actor.values(picking).argmax(1, keepdim=True))

    def batch_targets(self, batch: Batch) -> Tensor:
        estimates = self.next_estimates(batch)
        rewards = batch.rewards[:, None]
        discounts = batch.discounts[:, None]
        if self.settings.categorical:
            return project(estimates.exp(), rewards + discounts * self.actor.support, self.actor.support)
        if self.settings.rescale_values:
            return rescale(rewards + discounts * unscale(estimates))
        return rewards + discounts * estimates

    def errors(self, batch: Batch) -> Tensor:
        estimates = self.actor.of_actions(self.actor.estimates(self.actor.network.on(batch)), batch.actions)
        if self.settings.categorical:
            return -(batch.targets * estimates).sum(1)
        return estimates.squeeze(1) - batch.targets.reshape(len(batch))

    def critic_loss(self, batch: Batch) -> Tensor:
        """A loss per sample: Huber's, or the cross-entropy of a categorical head."""
        errors = self.errors(batch)
        if self.settings.categorical:
            return errors
        bounded = errors.detach().clamp(-1, 1)
        return bounded * (errors - 0.5 * bounded)

    def _objective(self, batch: Batch) -> Tensor:
        losses = self.critic_loss(batch)
        if not self.settings.prioritized:
            return losses
        if losses.numel() != len(batch):
            raise BadInput(
                "With `prioritized`, critic_loss must give a loss per sample, since each has its own weight."
            )
        return losses.reshape(-1) * batch.importance

    def update(self) -> None:
        self.batch.fill(targets=self.compute(self.batch_targets))
        if self.settings.prioritized:
            self.replay.reprioritize(self.compute(self.errors))
        self.learner.step(self.batch)
        if self.every(self.settings.target_update_every):
            self.target.follow(self.settings.tau)

    def _exploration_noise(self) -> Iterator[Array]:
        return falling_epsilon(self._setup, self.actor, self._exploration, self.steps, self._random_steps)
