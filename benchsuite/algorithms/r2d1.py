"""Recurrent replay DQN (https://openreview.net/forum?id=r1lyTjAqYX), on one machine."""

import torch
from torch import Tensor

from benchsuite.algorithms.dqn import DQN
from benchsuite.experiment.settings import R2D1Settings
from benchsuite.learning import Batch


class R2D1(DQN):
    """Each sequence lies in a stretch, whose first `burn_in` steps refresh the state that was stored."""

    Settings = R2D1Settings
    settings: R2D1Settings

    def both_states(self, stretches: Batch) -> Tensor:
        """Of the trained and the target network, after each step."""
        networks = self.actor.network, self.target.module.network
        return torch.stack([network.features(stretches) for network in networks], 1)

    def update(self) -> None:
        batch, stretches = self.batch, self.replay.stretches
        burn_in = self.settings.burn_in
        after = self.compute(self.both_states, stretches)
        first = after[burn_in - 1 :: stretches.length, 0] if burn_in else stretches.state[:: stretches.length]
        # Each target takes one step on from the state at its last step, so a truncated episode bootstraps from its own
        # final observation.
        online, target = after.index_select(0, batch.last_steps).unbind(1)
        batch.fill(state=first.repeat_interleave(batch.length, 0), next_state=online, next_target_state=target)
        super().update()
