"""TD3+BC (https://arxiv.org/abs/2106.06860): TD3 on a dataset, whose actor also keeps near the dataset's actions."""

from torch import Tensor

from benchsuite.algorithms.td3 import TD3
from benchsuite.experiment.offline_settings import TD3BCSettings
from benchsuite.learning import Batch


class TD3BC(TD3):
    Settings = TD3BCSettings
    settings: TD3BCSettings

    def actor_loss(self, batch: Batch) -> Tensor:
        actions = self.actor.network(batch.observations).tanh()
        values = self.critics[0](batch.observations, actions).squeeze(1)
        weight = self.settings.value_weight / values.detach().abs().mean().clamp(min=1e-8)
        loss: Tensor = (actions - batch.actions).square().mean(1) - weight * values
        return loss
