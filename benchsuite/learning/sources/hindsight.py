"""Hindsight replay (https://arxiv.org/abs/1707.01495): learn as if what came later had been the goal."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from benchsuite.compile import host, live
from benchsuite.envs.vector import Transition
from benchsuite.learning.sources.replay import Replay
from benchsuite.learning.sources.ring import Outcomes

Array = NDArray[Any]


class HindsightReplay(Replay):
    """The buffer holds what really happened. Samples are relabelled as they are read, before they are normalised."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        goals = self._context.setup.goals
        assert goals is not None
        self._goals = goals
        self._achieved = goals.achieved.columns
        self._desired = goals.desired.columns
        self._draws = np.zeros((2, self.batch.rows))  # whether a sample is relabelled, and from which later step
        self.ring.track_episodes()

    def add(self, observations: Array, actions: Array, rewards: Array, transition: Transition, **extras: Array) -> None:
        self._goals.check(transition.reached, transition.rewards, transition.terminated)
        super().add(observations, actions, rewards, transition, **extras)

    def as_sampled(self, observations: Array) -> Array:
        """The desired goals alone may hardly vary, and their statistics would clip the achieved ones."""
        relabelled = observations.copy()
        relabelled[:, self._desired] = observations[:, self._achieved]
        return np.concatenate([observations, relabelled])

    def draw(self, generator: np.random.Generator) -> None:
        super().draw(generator)
        generator.random(out=self._draws)

    def follow(self, steps: Tensor, envs: Tensor) -> tuple[Tensor, Outcomes]:
        observations, real = super().follow(steps, envs)
        chances, fractions = live(self._draws)
        chosen = chances < self._settings.hindsight
        steps_left = self.ring.episode_ends(steps, envs) - steps + 1
        later = steps + (fractions * steps_left).long()
        goals = self.ring.next_observations(later, envs)[:, self._achieved]

        # One step, whatever `n_step` is: the next actions aimed at the old goal, so they misjudge the new one.
        reached = self.ring.next_observations(steps, envs)
        rewards = real.rewards.clone()
        discounts = real.discounts.clone()
        host(self._judge, chosen, reached[:, self._achieved], goals, rewards, discounts)

        rows = chosen[:, None]
        next_observations = torch.where(rows, self._aimed_at(goals, reached), real.observations)
        outcomes = Outcomes(rewards, discounts, next_observations, torch.where(chosen, steps, real.last_steps))
        return torch.where(rows, self._aimed_at(goals, observations), observations), outcomes

    def _aimed_at(self, goals: Tensor, observations: Tensor) -> Tensor:
        return torch.cat([observations[:, : self._desired.start], goals, observations[:, self._desired.stop :]], 1)

    def _judge(self, chosen: Array, achieved: Array, goals: Array, rewards: Array, discounts: Array) -> None:
        """Overwrite the chosen samples' rewards and discounts."""
        if chosen.any():
            earned, terminated = self._goals.judge(achieved[chosen], goals[chosen])
            rewards[chosen] = self._rewards.clipped(earned)
            discounts[chosen] = np.where(terminated, 0, self._settings.gamma)
