"""Recurrent replay DQN (https://openreview.net/forum?id=r1lyTjAqYX), on one machine."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from benchsuite.algorithms.base import Setup
from benchsuite.algorithms.dqn import DQN
from benchsuite.algorithms.off_policy import Array
from benchsuite.experiment.settings import R2D1Settings
from benchsuite.learning.batches import Batch, RowMap


class R2D1(DQN):
    """A drawn step starts a stretch: `burn_in` steps that refresh its stored state, then the sequence to learn."""

    Settings = R2D1Settings
    settings: R2D1Settings

    def __init__(self, setup: Setup) -> None:
        settings = setup.settings
        span = settings.burn_in + settings.sequence_length + settings.n_step - 1
        super().__init__(setup, reach=span)
        self._stretches = self.new_table(span)
        self._states = RowMap(self._both_states, self._stretches)

    def _both_states(self, batch: Batch) -> Tensor:
        networks: list[Any] = [self._actor.network, self.target.module.network]
        return torch.stack(
            [network.states(batch.observations, batch.context, batch.state, batch.length) for network in networks], 1
        )

    def fill_batch(self, steps: Array, envs: Array) -> None:
        assert self.memory is not None
        buffer = self.buffer
        burn_in = self.settings.burn_in
        length = self.table.length
        span = self._stretches.length
        rows = len(steps)
        if not rows:  # a rank with no share still needs something to pad with
            steps, envs = np.array([buffer.sampleable().start]), np.zeros(1, int)
        whole = (steps[:, None] + np.arange(span)).ravel(), envs.repeat(span)
        self._stretches.fill(observations=self.policy.normalizer.applied(buffer.observations(*whole)))
        self._stretches.fill(context=buffer.get("context", *whole), state=buffer.get("state", *whole))
        after = self._states(np.arange(len(steps))).reshape(len(steps), span, 2, -1)

        learned = (steps[:, None] + burn_in + np.arange(length)).ravel(), envs.repeat(length)
        last = self.fill_table(*learned).last_steps
        # Each target takes one step on from the state at `last`, so a truncated episode bootstraps from its own final
        # observation.
        online, target = after[np.arange(len(steps)).repeat(length), last - steps.repeat(length)].swapaxes(0, 1)
        self.table.filled = rows
        self.table.fill(
            context=buffer.get("context", *learned),
            state=(after[:, burn_in - 1, 0] if burn_in else buffer.get("state", steps, envs)).repeat(length, 0),
            next_context=self.memory.context_after(
                buffer.get("actions", last, learned[1]), buffer.get("rewards", last, learned[1])
            ),
            next_state=online,
            next_target_state=target,
        )
