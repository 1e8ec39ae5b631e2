"""The critic's value of where each step of a rollout led."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from benchsuite.learning.computing import Computations
from benchsuite.learning.context import Context
from benchsuite.learning.sources.rollout import Rollout
from benchsuite.nn.batch import Batch
from benchsuite.nn.memory import Memory
from benchsuite.nn.networks import Network
from benchsuite.nn.policy import Policy
from benchsuite.saving.state import Stateful


class Bootstrap(Stateful):
    """Most steps lead to the following one, whose value is known. Only the open ends need the critic again."""

    def __init__(
        self, context: Context, rollout: Rollout, critic: Network, policy: Policy, memory: Memory | None
    ) -> None:
        ranks = context.setup.ranks
        self.critic_state = memory.state.copy() if memory else None
        self._ranks = ranks
        self._rollout = rollout
        self._critic = critic
        self._policy = policy
        self._memory = memory
        self._compute = Computations(context)
        self._ends = context.table(ranks.num_envs)
        self._stretch = context.table(ranks.num_envs, rollout.batch.length)
        self._states_after: NDArray[Any] = np.zeros(0)  # of the critic's cell, by step

    def run_critic(self) -> None:
        """Give the batch a recurrent critic's state before each step."""
        if self.critic_state is None:
            return
        rollout, batch = self._rollout, self._rollout.batch
        if self._critic.cell is self._policy.actor.network.cell:
            batch.fill(critic_state=batch.state)
            self._states_after = rollout.joined["acted_features"]
            return
        first = self._ranks.joined(self.critic_state[None])
        state, size, after = torch.tensor(first[0]), len(self._stretch), []
        for observations, context in zip(batch.observations.split(size), batch.context.split(size)):
            self._stretch.fill(observations=observations, context=context)
            self._stretch.fill(critic_state=state.repeat_interleave(batch.length, 0))
            after.append(self._compute(self._critic_states, self._stretch))
            state = after[-1][batch.length - 1 :: batch.length]
        self._states_after = rollout.by_step(torch.cat(after))
        batch.fill(critic_state=rollout.by_sample(np.concatenate([first, self._states_after[:-1]])))
        self.critic_state = self._states_after[-1, self._ranks.envs].copy()

    def _critic_states(self, batch: Batch) -> Tensor:
        return self._critic.features(batch, "critic_state")

    def next_values(self) -> Tensor:
        """For each sample of the batch."""
        rollout = self._rollout
        values = rollout.by_step(rollout.batch.values)
        next_values = np.empty_like(values)
        next_values[:-1] = values[1:]
        steps, envs = rollout.open_ends().nonzero()
        size = self._ends.rows
        for first in range(0, len(steps), size):
            chosen = np.arange(first, first + size) % len(steps)  # the last part is filled up with earlier ones
            after = self._values_after(steps[chosen], envs[chosen])
            next_values[steps[chosen], envs[chosen]] = after.reshape(size, *values.shape[2:])  # a team has several
        return rollout.by_sample(next_values)

    def _values_after(self, steps: NDArray[np.intp], envs: NDArray[np.intp]) -> NDArray[Any]:
        joined = self._rollout.joined
        self._ends.fill(observations=joined["next_observations"][steps, envs])
        if self._memory:
            context = self._memory.context_after(joined["actions"][steps, envs], joined["rewards"][steps, envs])
            self._ends.fill(context=context, critic_state=self._states_after[steps, envs])
        return self._compute(self._end_values, self._ends).numpy(force=True)

    def _end_values(self, batch: Batch) -> Tensor:
        critic, observations = self._critic, self._policy.normalizer(batch.observations)
        if critic.cell is None:
            values: Tensor = critic(observations)
            return values
        return critic.read(critic.states(observations, batch.context, batch.critic_state))
