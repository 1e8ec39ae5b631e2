"""Behaviour cloning: make the dataset's actions as likely as can be."""

from torch import Tensor

from benchsuite.algorithms.off_policy import OffPolicy
from benchsuite.experiment.offline_settings import BCSettings
from benchsuite.learning import Batch, Setup
from benchsuite.nn.actors import StochasticActor


class BC(OffPolicy):
    Settings = BCSettings
    settings: BCSettings
    actor: StochasticActor

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup, "stochastic", setup.settings.actor)
        self.actor_learner = self.add_learner("actor", self.actor_loss, self.actor, self.settings.actor)

    def actor_loss(self, batch: Batch) -> Tensor:
        return -self.actor.distribution(self.actor.network(batch.observations)).log_prob(batch.actions)

    def update(self) -> None:
        self.actor_learner.step(self.batch)
