"""Truncated quantile critics (https://arxiv.org/abs/2005.04269)."""

import torch
from torch import Tensor, nn

from benchsuite.algorithms.sac import SAC
from benchsuite.experiment.settings import TQCSettings
from benchsuite.learning import Batch


class TQC(SAC):
    """Each critic gives quantiles of the return. Targets leave out the highest of all critics'."""

    Settings = TQCSettings
    settings: TQCSettings

    def make_critics(self) -> list[nn.Module]:
        settings = self.settings
        return [
            self.make_network(settings.critic, settings.quantiles, takes_actions=True) for _ in range(settings.critics)
        ]

    def next_values(self, batch: Batch) -> Tensor:
        """The atoms that are kept, for each sample."""
        settings = self.settings
        actions, log_probs = self.sample_actions(batch.next_observations, batch.next_noise)
        atoms = self.critic_values(self.target_critics.module, batch.next_observations, actions)
        kept = settings.critics * (settings.quantiles - settings.dropped_quantiles)
        return atoms.sort(1).values[:, :kept] - self.current_temperature() * log_probs[:, None]

    def batch_targets(self, batch: Batch) -> Tensor:
        return batch.rewards[:, None] + batch.discounts[:, None] * self.next_values(batch)

    def critic_loss(self, batch: Batch) -> Tensor:
        """The quantile Huber loss, as a mean over all pairs of an atom and a target."""
        settings = self.settings
        atoms = self.critic_values(self.critics, batch.observations, batch.actions)
        levels = (torch.arange(settings.quantiles, device=atoms.device) + 0.5) / settings.quantiles
        levels = levels.repeat(settings.critics)

        errors = batch.targets[:, :, None] - atoms.detach()[:, None, :]
        bounded = errors.clamp(-1, 1)
        slopes = torch.where(errors < 0, 1 - levels, levels) * bounded
        losses = (slopes * (errors - 0.5 * bounded)).mean(1)
        # The second term is 0 and gives the gradient, so that the backward pass need not go over all pairs.
        return (losses - slopes.mean(1) * (atoms - atoms.detach())).mean(1)

    def actor_values(self, observations: Tensor, actions: Tensor) -> Tensor:
        return self.critic_values(self.critics, observations, actions).mean(1)
