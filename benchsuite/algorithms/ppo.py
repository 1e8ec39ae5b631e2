"""Proximal policy optimisation (https://arxiv.org/abs/1707.06347)."""

import torch
from torch import Tensor

from benchsuite.algorithms.iwpg import IWPG
from benchsuite.experiment.settings import PPOSettings
from benchsuite.learning.batches import Batch
from benchsuite.nn.distributions import Distribution


class PPO(IWPG):
    Settings = PPOSettings
    settings: PPOSettings

    def actor_loss(self, policy: Distribution, batch: Batch) -> Tensor:
        ratio, costs, clip = self.ratio(policy, batch), -batch.advantages, self.settings.clip_ratio
        # The larger of the plain and the clipped cost. Where the clipped one is larger it has no
        # gradient, and saying so halves the operators of the backward pass.
        plain, clipped = ratio * costs, ratio.detach().clamp(1 - clip, 1 + clip) * costs
        return torch.where(clipped > plain, clipped, plain)
