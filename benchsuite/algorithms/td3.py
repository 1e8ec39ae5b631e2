"""Twin delayed DDPG (https://arxiv.org/abs/1802.09477)."""

from torch import Tensor

from benchsuite.algorithms.ddpg import DDPG
from benchsuite.experiment.settings import TD3Settings
from benchsuite.learning import Batch


class TD3(DDPG):
    Settings = TD3Settings
    settings: TD3Settings
    number_of_critics = 2

    def next_actions(self, batch: Batch) -> Tensor:
        limit = self.settings.target_noise_clip
        noise = (self.settings.target_noise * batch.next_noise).clamp(-limit, limit)
        return (super().next_actions(batch) + noise).clamp(-1, 1)
