"""Advantage actor-critic (https://arxiv.org/abs/1602.01783). With long rollouts it is the vanilla policy gradient."""

from torch import Tensor

from benchsuite.algorithms.on_policy import OnPolicy
from benchsuite.learning import Batch, Distribution


class A2C(OnPolicy):
    def actor_loss(self, policy: Distribution, batch: Batch) -> Tensor:
        return -policy.log_prob(batch.actions) * batch.advantages
