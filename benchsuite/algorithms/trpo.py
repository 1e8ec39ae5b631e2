"""Trust region policy optimisation (https://arxiv.org/abs/1502.05477)."""

from torch import Tensor

from benchsuite.algorithms.npg import NPG
from benchsuite.experiment.settings import TRPOSettings


class TRPO(NPG):
    Settings = TRPOSettings
    settings: TRPOSettings

    def take_step(self, step: Tensor, loss: float) -> bool:
        """Shrink the step until it lowers the loss within the trust region.

        Both are means over all ranks, which so agree.
        """
        settings, learner = self.settings, self.actor_learner
        start = learner.weights.vector.clone()
        largest_kl = settings.kl_tolerance * settings.target_kl
        for attempt in range(settings.line_search_steps):
            fraction = settings.line_search_decay**attempt
            learner.weights.vector.copy_(start + fraction * step.to(start))
            if self.kl_and_entropy()[0] <= largest_kl and learner.gradient(self._all_rows)[-1] < loss:
                self.log("loss/step_fraction", fraction)
                return True
        learner.weights.vector.copy_(start)
        return False
