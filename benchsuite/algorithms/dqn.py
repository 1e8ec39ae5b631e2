"""Deep Q-learning (https://www.nature.com/articles/nature14236), with Rainbow's parts as settings (https://arxiv.org/abs/1710.02298)."""

from collections.abc import Iterator

import numpy as np
from torch import Tensor

from benchsuite.algorithms.base import Learner, Setup
from benchsuite.algorithms.off_policy import Array, OffPolicy
from benchsuite.experiment.settings import DQNSettings
from benchsuite.learning.batches import Batch, RowMap
from benchsuite.learning.priorities import Priorities
from benchsuite.learning.targets import project, rescale, unscale
from benchsuite.nn.actors import GreedyActor
from benchsuite.nn.networks import Target, flatten


class DQN(OffPolicy):
    Settings = DQNSettings
    settings: DQNSettings
    _actor: GreedyActor

    def critic_loss(self, batch: Batch) -> Tensor:
        """A loss per sample: Huber's, or the cross-entropy of a categorical head."""
        errors = self.errors(batch)
        if self.settings.categorical:
            return errors
        bounded = errors.detach().clamp(-1, 1)
        return bounded * (errors - 0.5 * bounded)

    def errors(self, batch: Batch) -> Tensor:
        estimates = self._actor.of_actions(self._actor.estimates(self._actor.network.on(batch)), batch.actions)
        return (
            -(batch.targets * estimates).sum(1) if self.settings.categorical else (estimates - batch.targets).squeeze(1)
        )

    def next_estimates(self, batch: Batch) -> Tensor:
        """The target network's estimate of the best next action. With `double`, the online network picks it."""
        actor = self._actor
        judged = actor.estimates(self.target.module.network.on(batch, "next_target_state", "next_"))
        picking = actor.estimates(actor.network.on(batch, "next_state", "next_")) if self.settings.double else judged
        return actor.of_actions(judged, actor.values(picking).argmax(1, keepdim=True))

    def __init__(self, setup: Setup, reach: int | None = None) -> None:
        settings = setup.settings
        head = {
            "dueling": settings.dueling,
            "atoms": settings.atoms if settings.categorical else 1,
            "value_range": settings.value_range,
            "streams": settings.dueling,
            "epsilon": settings.eval_epsilon,
        }
        super().__init__(setup, "greedy", settings.critic, reach, **head)
        (weights,) = flatten(self._actor)
        self.target = Target(self._actor, weights, checked=bool(self.scrutiny))
        self.learner = Learner(self, "critic", self._objective, weights, settings.critic)
        self.priorities = Priorities(self.buffer.kept_steps * self.ranks.local_envs) if settings.prioritized else None
        self._next_estimates = RowMap(self.next_estimates, self.table.stepwise())
        self._errors = RowMap(self.errors, self.table)

    def _objective(self, batch: Batch) -> Tensor:
        return self.critic_loss(batch) * batch.importance if self.priorities else self.critic_loss(batch)

    def start_epoch(self, epoch: int) -> None:
        super().start_epoch(epoch)
        self._noise = self._exploration_noise()

    def _exploration_noise(self) -> Iterator[Array]:
        """Each coming step's noise. It is drawn for many at once, since that costs little more than for one."""
        settings, ranks = self.settings, self.ranks
        while True:
            steps = self.steps + ranks.num_envs * np.arange(128)
            fall = (1 - settings.final_epsilon) * steps / (self._last_step * settings.exploration_fraction)
            epsilon = np.where(steps < self._random_steps, 1, np.maximum(settings.final_epsilon, 1 - fall))
            shape = len(steps), ranks.num_envs, self._actor.noise_size
            yield from self._actor.noise(self._exploration, shape, epsilon[:, None, None])[:, ranks.envs].astype(
                np.float32
            )

    def explore(self, observations: Array) -> Array:
        return self.policy.decide(observations, next(self._noise), self.memory)

    def stored(self) -> None:
        if self.priorities and (sampleable := self.buffer.sampleable()):
            envs = np.arange(self.ranks.local_envs)
            places = np.concatenate([self.buffer.places(step, envs) for step in (sampleable.start - 1, sampleable[-1])])
            self.priorities.set(places, np.repeat([0, self.priorities.highest], len(envs)))

    def draw(self) -> tuple[Array, Array]:
        """With priorities, each rank draws an equal share from its own buffer."""
        if not self.priorities:
            return super().draw()
        fractions = self._sampling.random(len(self._batch))[self.ranks.rank :: self.ranks.size]
        places, priorities = self.priorities.sample((np.arange(len(fractions)) + fractions) / len(fractions))
        start, exponent = self.buffer.sampleable().start, self.settings.importance_exponent
        importance = (priorities.min(initial=np.inf) / priorities) ** (exponent + (1 - exponent) * self.progress)
        self.table.fill(importance=np.repeat(importance if len(places) else [0.0], self.table.length))
        slots, envs = np.divmod(places, self.ranks.local_envs)
        return start + (slots - start) % self.buffer.kept_steps, envs

    def fill_batch(self, steps: Array, envs: Array) -> None:
        self.fill_table(steps, envs)

    def update(self) -> None:
        settings, table = self.settings, self.table
        steps, envs = self.draw()
        self.fill_batch(steps, envs)
        estimates = self._next_estimates(self.every_sample())
        rewards = table["rewards"][:, None]
        discounts = table["discounts"][:, None]
        if settings.categorical:
            support = np.linspace(*settings.value_range, settings.atoms)
            table.fill(targets=project(np.exp(estimates), rewards + discounts * support, support))
        else:
            table.fill(
                targets=rescale(rewards + discounts * unscale(estimates))
                if settings.rescale_values
                else rewards + discounts * estimates
            )
        if self.priorities:
            errors = np.abs(self._errors(np.arange(len(steps)))).reshape(-1, table.length)
            mixed = 0.9 * errors.max(1) + 0.1 * errors.mean(1)  # R2D2's priority of a sequence
            self.priorities.set(self.buffer.places(steps, envs), (mixed + 1e-6) ** settings.priority_exponent)
        self.descend(self.learner)
        if self.updates % settings.target_update_every == 0:
            self.target.follow(settings.tau)
