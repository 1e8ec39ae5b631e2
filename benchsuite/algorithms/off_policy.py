"""The base of the off-policy algorithms: store every step, and learn from samples of the replay buffer."""

from collections.abc import Iterator
from contextlib import nullcontext
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from benchsuite.algorithms.base import Algorithm
from benchsuite.datasets.store import Dataset
from benchsuite.envs.spaces import action_kind
from benchsuite.envs.vector import Transition
from benchsuite.experiment.settings import Network, OffPolicySettings
from benchsuite.learning.context import Setup
from benchsuite.learning.exploration import BLOCK, actors_noise, held, uniform_actions
from benchsuite.learning.randomness import same_on_all_ranks
from benchsuite.learning.sources.fresh import FreshSteps
from benchsuite.learning.sources.hindsight import HindsightReplay
from benchsuite.learning.sources.infos import info_arrays
from benchsuite.learning.sources.prioritized import PrioritizedReplay
from benchsuite.learning.sources.replay import Replay

Array = NDArray[Any]


class OffPolicy(Algorithm):
    """A subclass makes its networks and learners in `__init__`, and takes one gradient step in `update`.

    If its settings derive from `OfflineSettings`, it takes no env steps, and `steps` counts its updates.
    """

    Settings: ClassVar[type[OffPolicySettings]] = OffPolicySettings
    settings: OffPolicySettings

    def __init__(self, setup: Setup, kind: str, network: Network, **architecture: Any) -> None:
        super().__init__(setup, kind, network, **architecture)
        settings, normalizer = self.settings, self.policy.normalizer
        source: type[Replay] = PrioritizedReplay if getattr(settings, "prioritized", False) else Replay
        if settings.hindsight:
            source = HindsightReplay
        self.replay = source(self._context, normalizer, self.reward_transform, self.info_fields)
        self.batch = self.replay.batch
        self.updates = 0
        self.rounds = 0
        self.logged_updates = 0
        self.segment_epochs = -(-self.replay.ring.kept_steps * settings.num_envs // settings.epoch_steps)
        if settings.is_offline:
            self.segment_epochs = 0
        self._random_steps = 0 if settings.init_from else settings.warmup_steps
        self._fresh = FreshSteps(self._context, normalizer) if self._replaces(Algorithm.shape_rewards) else None
        self._recalled: dict[str, Array] = {}
        self._sample = self._context.step("sampling a batch", self.replay.sample)
        self._update = self._context.step("the update", self._sample_and_update)
        if setup.dataset and settings.dataset_rows:
            self._take_statistics(setup.dataset)

    def _take_statistics(self, dataset: Dataset) -> None:
        """Online, the env's steps then add to them."""
        if self.settings.normalize_observations:
            moments = {"count": len(dataset), "mean": dataset.mean, "variance": dataset.variance}
            self.policy.normalizer.load_state_dict(moments)
        if self.settings.scale_rewards:
            self.reward_transform.begin_with(dataset)

    def start_epoch(self, epoch: int) -> None:
        super().start_epoch(epoch)
        self._noise = held(self._exploration_noise(), self.settings.noise_hold)
        self._random_actions = held(uniform_actions(self._setup, self._exploration), self.settings.noise_hold)

    def _exploration_noise(self) -> Iterator[Array]:
        block = 1 if self.compiler.checked else BLOCK  # a user's code may change the actor's noise at any step
        return actors_noise(self._setup, self.actor, self._exploration, block)

    def explore(self, observations: Array) -> Array:
        """Actions for this rank's envs. Noise is drawn for the envs of all ranks."""
        if self.steps < self._random_steps and action_kind(self.policy.actions.space) == "Box":
            return next(self._random_actions)
        return self.policy.decide(observations, next(self._noise), self.memory)

    def act(self, observations: Array) -> Array:
        if self.memory:
            self._recalled = {"context": self.memory.context.copy(), "state": self.memory.state.copy()}
        actions = self.explore(observations)
        if self._is_on_gpu and not np.isfinite(actions).all():  # before an env meets them
            self.check_finite()
        return actions

    def observe(self, observations: Array, actions: Array, transition: Transition) -> None:
        super().observe(observations, actions, transition)
        settings = self.settings
        self._store(observations, actions, transition)
        if settings.normalize_observations:
            self.policy.normalizer.update(self.replay.as_sampled(observations), self.ranks)
        # Rounds that fall due while the buffer has nothing to sample are made up for as soon as it has.
        due = (self.steps - settings.warmup_steps) // settings.train_every
        while self.rounds < due and self.replay.ring.sampleable():
            for _ in range(settings.gradient_steps):
                self.updates += 1
                self._learn(self.updates)
            self.rounds += 1
        self.advance_schedules()

    def step_offline(self) -> None:
        self.steps += 1
        self.updates += 1
        self._learn(self.updates)
        self.advance_schedules()

    def _store(self, observations: Array, actions: Array, transition: Transition) -> None:
        rewards = self.reward_transform.clipped(transition.rewards)
        extras = info_arrays(self.info_fields, transition.infos) if self.info_fields else {}
        if self._fresh:
            batch = self._fresh.load(observations, actions, rewards, transition, extras)
            with same_on_all_ranks(self.ranks) if self._draws else nullcontext():
                rewards = self._shaped_rewards(batch).numpy(force=True)[self.ranks.envs]
        if self.memory:
            extras |= self._recalled
            extras["next_context"] = self.memory.context_after(actions, transition.rewards)
        self.replay.add(observations, actions, rewards, transition, **extras)
        if self.settings.scale_rewards:
            self.reward_transform.observe(rewards[None], transition.ended[None])

    def _prepare_and_update(self) -> None:
        self.replay.draw(self._sampling)
        self._update()

    def _sample_and_update(self) -> None:
        self._sample()
        self.update()

    def end_epoch(self) -> dict[str, float]:
        if self.settings.is_offline:
            return super().end_epoch() | {"train/gradient_steps": self.updates}
        samples = (self.updates - self.logged_updates) * len(self.batch)
        self.logged_updates = self.updates
        counts = {"train/gradient_steps": self.updates, "train/replay_ratio": samples / self.settings.epoch_steps}
        return super().end_epoch() | counts

    def forget_episodes(self, envs: list[int]) -> None:
        super().forget_episodes(envs)
        self.replay.ring.cut(envs)

    def segment(self) -> dict[str, Any]:
        return self.replay.ring.segment(self.settings.epoch_steps // self.settings.num_envs)

    def load_segment(self, segment: dict[str, Any]) -> None:
        self.replay.ring.load_segment(segment)
