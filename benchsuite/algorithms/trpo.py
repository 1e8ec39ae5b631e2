"""Trust region policy optimisation (https://arxiv.org/abs/1502.05477)."""

import torch
from torch import Tensor

from benchsuite.algorithms.npg import NPG
from benchsuite.experiment.settings import TRPOSettings
from benchsuite.learning import Batch


class TRPO(NPG):
    Settings = TRPOSettings
    settings: TRPOSettings

    def take_step(self, step: Tensor, loss: float) -> bool:
        """Shrink the step until it lowers the loss within the trust region."""
        settings, learner = self.settings, self.actor_learner
        start = learner.weights()
        largest_kl = settings.kl_tolerance * settings.target_kl
        for attempt in range(settings.line_search_steps):
            fraction = settings.line_search_decay**attempt
            learner.set_weights(start + fraction * step)
            kl, new_loss = self.compute(self._kl_and_loss).mean(0).tolist()
            if kl <= largest_kl and new_loss < loss:
                self.log("loss/step_fraction", fraction)
                return True
        learner.set_weights(start)
        return False

    def _kl_and_loss(self, batch: Batch) -> Tensor:
        with torch.enable_grad():  # a subclass's loss may take gradients
            policy = self.current_policy(batch)
            losses = self.actor_objective(batch, policy).reshape(-1)
        kl = self.old_policy(batch).kl(policy)
        return torch.stack([kl, losses.expand_as(kl)], 1)
