"""Evolution strategies (https://arxiv.org/abs/1703.03864), with mirrored sampling and rank shaping."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from benchsuite.algorithms.base import Algorithm
from benchsuite.compile import Step, live
from benchsuite.envs.vector import Transition
from benchsuite.errors import BadInput, NotFinite
from benchsuite.experiment.settings import ESSettings
from benchsuite.learning import Setup
from benchsuite.learning.members import Members
from benchsuite.learning.optimizers import OPTIMIZERS
from benchsuite.learning.sources.pairs import Pair, Pairs

Array = NDArray[Any]


class ES(Algorithm):
    Settings = ESSettings
    settings: ESSettings

    def __init__(self, setup: Setup) -> None:
        settings = setup.settings
        super().__init__(setup, "stochastic", settings.actor, samples=False)
        if self._replaces(Algorithm.shape_rewards) or self.info_fields:
            raise BadInput("ES has no batch of steps for shape_rewards or info_fields. Shape rewards in a wrapper.")
        self.actor.log_std.requires_grad_(False)
        self._parameters = self._trained()
        if not self._parameters:
            raise BadInput("ES has nothing to train: no parameter of the actor requires a gradient.")
        size = sum(parameter.numel() for parameter in self._parameters)
        self.optimizer = OPTIMIZERS[settings.actor.optimizer](self._parameters, settings.actor)
        self.pairs = Pairs(setup, size)
        self.updates = 0
        self._members = Members(self._context, self.policy, self._parameters, self.pairs.weights)
        self._generation: list[Pair] = []
        self._seen: list[Array] = []
        self._gradient = np.zeros(size, np.float32)
        self._descend = Step("the update", self._step_optimizer, self.compiler)

    @property
    def generation(self) -> list[Pair]:
        """What `update` learns from."""
        return self._generation

    def utilities(self, returns: Array) -> Array:
        """Ranks, spread evenly from -0.5 to 0.5. Equal returns share theirs, so that a tie pulls nowhere."""
        ordered = np.sort(returns, axis=None)
        ranks = (ordered.searchsorted(returns, "left") + ordered.searchsorted(returns, "right") - 1) / 2
        return ranks / (returns.size - 1) - 0.5

    def update(self) -> None:
        returns = np.array([(pair.added, pair.taken) for pair in self.generation])
        utilities = self._checked_utilities(returns)
        slope = np.zeros(len(self._gradient))
        for pair, (added, taken) in zip(self.generation, utilities):
            slope += (added - taken) * self.pairs.noise(pair.env, pair.number)
        self._gradient[:] = -slope / (returns.size * self.settings.noise_std)
        self._descend()

    def _checked_utilities(self, returns: Array) -> Array:
        utilities = np.asarray(self.utilities(returns), float)
        if utilities.shape != returns.shape:
            raise BadInput(f"utilities must keep the returns' shape {returns.shape}, but gave {utilities.shape}.")
        if not np.isfinite(utilities).all():
            raise NotFinite(f"What utilities gave is not finite at step {self.steps}. Returns may all be equal.")
        return utilities

    def check_finite(self) -> None:
        super().check_finite()
        if not np.isfinite(self._members.center()).all():
            raise NotFinite(f"The actor's weights are not finite at step {self.steps}.")

    def _step_optimizer(self) -> None:
        actor = self.settings.actor
        rate = self.schedule(actor.lr, 0 if actor.anneal_lr else actor.lr)
        self.optimizer.step(live(self._gradient).to(self.settings.device), rate)

    def act(self, observations: Array) -> Array:
        if self.pairs.is_due.any():
            self.pairs.begin(self._members.center(), self.updates)
        return self._members.decide(observations)

    def observe(self, observations: Array, actions: Array, transition: Transition) -> None:
        super().observe(observations, actions, transition)
        self.pairs.add(self.steps, self.reward_transform.clipped(transition.rewards), transition.ended)
        if self.settings.normalize_observations:
            self._seen.append(observations.copy())
        if self.steps % self.settings.exchange_steps == 0:
            self._exchange_and_learn()

    def _exchange_and_learn(self) -> None:
        self.pairs.exchange()
        if self._seen:
            self.policy.normalizer.update(np.concatenate(self._seen), self.ranks)
            self._seen = []
        while len(self.pairs.waiting) >= self.settings.population // 2:
            self._learn(self.updates + 1)
            self.updates += 1
            self.advance_schedules()

    def _prepare_and_update(self) -> None:
        self._generation = self.pairs.take(self.settings.population // 2)
        missed = [self.updates - pair.generation for pair in self._generation]
        self.log("train/staleness", float(np.mean(missed)))
        self.update()

    def _trained(self) -> list[Tensor]:
        return [parameter for parameter in self.actor.parameters() if parameter.requires_grad]

    def end_epoch(self) -> dict[str, float]:
        if list(map(id, self._trained())) != list(map(id, self._parameters)):
            raise BadInput("The actor's parameters were replaced, frozen or thawed. Give ES yours as actor.module.")
        return super().end_epoch() | {"train/gradient_steps": self.updates}

    def forget_episodes(self, envs: list[int]) -> None:
        super().forget_episodes(envs)
        self.pairs.cut(self.steps, envs)

    def doubts_at_end(self) -> list[str]:
        if self.updates:
            return super().doubts_at_end()
        return [
            f"ES never learned, since an update takes {self.settings.population} whole episodes. "
            "Raise total_steps, or lower population or max_episode_steps."
        ]
