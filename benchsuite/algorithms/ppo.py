"""Proximal policy optimisation (https://arxiv.org/abs/1707.06347)."""

import torch
from torch import Tensor

from benchsuite.algorithms.iwpg import IWPG
from benchsuite.experiment.settings import PPOSettings
from benchsuite.learning import Batch, Distribution


class PPO(IWPG):
    Settings = PPOSettings
    settings: PPOSettings

    def actor_loss(self, policy: Distribution, batch: Batch) -> Tensor:
        ratio = self.ratio(policy, batch)
        costs = -batch.advantages
        clip = self.settings.clip_ratio
        # The larger of the plain and the clipped cost. Where the clipped one is larger it has no
        # gradient, and saying so halves the operators of the backward pass.
        plain = ratio * costs
        clipped = ratio.detach().clamp(1 - clip, 1 + clip) * costs
        return torch.where(clipped > plain, clipped, plain)
