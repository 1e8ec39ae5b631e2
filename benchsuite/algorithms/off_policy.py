"""The base of the off-policy algorithms: store every step, and learn from samples of the replay buffer."""

from abc import abstractmethod
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from benchsuite.algorithms.base import Algorithm, Learner, Setup
from benchsuite.envs.vector import Transition
from benchsuite.experiment.settings import Network, OffPolicySettings
from benchsuite.learning.replay import Outcomes, ReplayBuffer

Array = NDArray[Any]


class OffPolicy(Algorithm):
    Settings: ClassVar[type[OffPolicySettings]]
    settings: OffPolicySettings

    @abstractmethod
    def explore(self, observations: Array) -> Array:
        """Actions for this rank's envs. Noise is drawn for the envs of all ranks."""

    @abstractmethod
    def update(self) -> None:
        """One gradient step, on a batch from `draw` and `fill_table`."""

    def __init__(
        self, setup: Setup, kind: str, network: Network, reach: int | None = None, **architecture: Any
    ) -> None:
        super().__init__(setup, kind, network, **architecture)
        settings, layout = self.settings, setup.observations
        extras = {"context": self.memory.context.shape[1], "state": self.memory.state.shape[1]} if self.memory else {}
        capacity = -(-min(settings.buffer_size, settings.epochs * settings.epoch_steps) // settings.num_envs)
        self.buffer = ReplayBuffer(
            capacity,
            self.ranks.local_envs,
            layout.image_columns,
            setup.actions.size,
            layout.stack,
            reach or settings.n_step,
            extras,
        )
        self.table = self.new_table(settings.sequence_length)
        self.updates = self.logged_updates = self.rounds = 0
        self.segment_epochs = -(-self.buffer.kept_steps * settings.num_envs // settings.epoch_steps)
        self._random_steps = 0 if settings.init_from else settings.warmup_steps
        self._batch = np.arange(settings.batch_size)
        self._own = self._batch  # the places in the global batch of this rank's rows

    def act(self, observations: Array) -> Array:
        self._recalled = (
            {"context": self.memory.context.copy(), "state": self.memory.state.copy()} if self.memory else {}
        )
        return self.explore(observations)

    def observe(self, observations: Array, actions: Array, transition: Transition) -> None:
        super().observe(observations, actions, transition)
        settings = self.settings
        self.buffer.add(observations, actions, transition, **self._recalled)
        self.stored()
        if settings.normalize_observations:
            self.policy.normalizer.update(observations, self.ranks)
        if settings.scale_rewards:
            rewards = np.sign(transition.rewards) if settings.clip_rewards else transition.rewards
            self.reward_scaler.observe(rewards[None], transition.ended[None], self.ranks)
        # Rounds that fall due while the buffer has nothing to sample are made up for as soon as it has.
        while self.rounds < (self.steps - settings.warmup_steps) // settings.train_every and self.buffer.sampleable():
            for _ in range(settings.gradient_steps):
                self.updates += 1
                self.update()
            self.rounds += 1
        self.advance_schedules()

    def stored(self) -> None:
        """Called when the buffer has a new step."""

    def draw(self) -> tuple[Array, Array]:
        """The steps and local envs of this rank's share of a uniform batch. All ranks draw the same one."""
        sampleable, ranks = self.buffer.sampleable(), self.ranks
        places = self._sampling.random(len(self._batch)) * (len(sampleable) * ranks.num_envs)  # `integers` is slower
        steps, envs = np.divmod(places.astype(np.intp), ranks.num_envs)
        if ranks.size > 1:
            self._own = (envs // ranks.local_envs == ranks.rank).nonzero()[0]
            steps, envs = steps[self._own], envs[self._own] % ranks.local_envs
        return steps + sampleable.start, envs

    def fill_table(self, steps: Array, envs: Array) -> Outcomes:
        settings, buffer, normalized = self.settings, self.buffer, self.policy.normalizer.applied
        self.table.filled = len(steps) // self.table.length
        if not len(steps):  # a rank with no share still needs something to pad with
            steps, envs = np.full(self.table.length, buffer.sampleable().start), np.zeros(self.table.length, int)
        outcomes = buffer.outcomes(steps, envs, settings.gamma, settings.n_step, settings.clip_rewards)
        self.table.fill(
            observations=normalized(buffer.observations(steps, envs)),
            actions=buffer.get("actions", steps, envs),
            rewards=self.reward_scaler(outcomes.rewards) if settings.scale_rewards else outcomes.rewards,
            discounts=outcomes.discounts,
            next_observations=normalized(outcomes.observations),
        )
        return outcomes

    def every_sample(self) -> Array:
        return np.arange(len(self.table["rewards"]))

    def batch_noise(self) -> Array:
        """Standard normal noise for each of this rank's rows, the same however rows are spread over ranks."""
        noise = self._sampling.standard_normal((len(self._batch), self.policy.actions.size), np.float32)
        return noise if self.ranks.size == 1 else noise[self._own if len(self._own) else [0]]

    def descend(self, learner: Learner) -> None:
        learner.step(self._batch)

    def end_epoch(self) -> dict[str, float]:
        updates, self.logged_updates = self.updates - self.logged_updates, self.updates
        samples = updates * len(self._batch) * self.table.length
        return super().end_epoch() | {
            "train/gradient_steps": self.updates,
            "train/replay_ratio": samples / self.settings.epoch_steps,
        }

    def forget_episodes(self, envs: list[int]) -> None:
        super().forget_episodes(envs)
        self.buffer.cut(envs)

    def segment(self) -> dict[str, Any]:
        return self.buffer.segment(self.settings.epoch_steps // self.settings.num_envs)

    def load_segment(self, segment: dict[str, Any]) -> None:
        self.buffer.load_segment(segment)
