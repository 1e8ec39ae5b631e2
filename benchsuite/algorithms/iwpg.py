"""Importance-weighted policy gradient (https://www.ijcai.org/proceedings/2021/338)."""

from torch import Tensor

from benchsuite.algorithms.on_policy import OnPolicy
from benchsuite.learning import Batch, Distribution


class IWPG(OnPolicy):
    def ratio(self, policy: Distribution, batch: Batch) -> Tensor:
        """How much more likely each action has become."""
        return (policy.log_prob(batch.actions) - batch.log_probs).exp()

    def actor_loss(self, policy: Distribution, batch: Batch) -> Tensor:
        return -self.ratio(policy, batch) * batch.advantages
