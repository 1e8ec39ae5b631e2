"""The on-policy base: collect a rollout, estimate advantages, update the actor and then the critic."""

import math
from abc import abstractmethod
from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from benchsuite.algorithms.base import Algorithm, Learner, Setup
from benchsuite.envs.vector import Transition
from benchsuite.experiment.settings import OnPolicySettings
from benchsuite.learning.advantages import Steps, generalized, vtrace
from benchsuite.learning.batches import Batch, RowMap, RowMean
from benchsuite.learning.rollout import Rollout
from benchsuite.learning.tables import RolloutTable, Rows
from benchsuite.nn.actors import StochasticActor
from benchsuite.nn.distributions import Distribution
from benchsuite.nn.networks import Network, flatten
from benchsuite.nn.normalizers import moments


class OnPolicy(Algorithm):
    Settings: ClassVar[type[OnPolicySettings]] = OnPolicySettings
    settings: OnPolicySettings
    _actor: StochasticActor

    @abstractmethod
    def actor_loss(self, policy: Distribution, batch: Batch) -> Tensor:
        """A loss per sample. `policy` is the current distribution at `batch.observations`."""

    def critic_loss(self, values: Tensor, batch: Batch) -> Tensor:
        """A loss per sample. `values` are the current estimates at `batch.observations`."""
        return (values - batch.returns).square()

    def current_policy(self, batch: Batch) -> Distribution:
        return self._actor.distribution(self._actor.network.on(batch))

    def old_policy(self, batch: Batch) -> Distribution:
        """The distribution from which `batch.actions` were drawn."""
        return self._actor.distribution(batch.outputs, self._old_log_std)

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup, "stochastic", setup.settings.actor)
        settings, ranks, actor = self.settings, self.ranks, self._actor
        actor.log_std.requires_grad_(actor.log_std.requires_grad and settings.noise == "learned")
        actor.log_std.detach().fill_(math.log(settings.initial_std))
        self._old_log_std = actor.log_std.detach().clone()
        self.critic = Network(
            self.blueprint(settings.critic), 1, shared=actor.network if settings.shared_layers else None
        ).to(settings.device)
        weights = flatten(nn.ModuleList([actor, self.critic])) if settings.value_weight else flatten(actor, self.critic)

        steps, length = settings.update_steps // settings.num_envs, settings.sequence_length
        self._rollout = Rollout(steps, setup.observations.zeros(ranks.local_envs), setup.actions.size)
        self._all_rows, self._samples = np.arange(settings.update_steps // length), np.arange(steps * ranks.local_envs)
        self.table = table = self.new_table(length, RolloutTable)
        table.filled = len(self._samples) // length
        table.fill(
            observations=setup.observations.zeros(len(self._samples)),
            actions=self._rollout.actions.reshape(len(self._samples), -1),
        )
        self._ends = self.new_table()
        # What an encoder or a cell computed in acting is cheaper to store than to compute again.
        self._reuses_features = bool(self.memory) or not isinstance(actor.network.encoder, nn.Identity)
        sizes = {"acted_features": actor.network.width} if self._reuses_features else {}
        if self.memory:
            self.critic_state = self.memory.state.copy()
            sizes = dict.fromkeys(("acted_features", "state", "critic_state"), self.memory.state.shape[1])
            sizes["context"] = self.memory.context.shape[1]
        table.fill(**{name: np.zeros((len(self._samples), size)) for name, size in sizes.items()})

        self._recall = RowMap(self._as_sampled, table.stepwise())
        self._end_values = RowMap(self._values, self._ends)
        self._critic_states = RowMap(
            lambda batch: self.critic.states(batch.observations, batch.context, batch.critic_state, length), table
        )
        self._drift = RowMean(self._kl_and_entropy, table, self._divergences)
        if settings.value_weight:
            self.actor_learner = Learner(self, "joint", self._joint_objective, weights[0], settings.actor)
        else:
            self.actor_learner = Learner(self, "actor", self._actor_objective, weights[0], settings.actor)
            self.critic_learner = Learner(
                self, "critic", lambda batch: self.critic_loss(self._values(batch), batch), weights[1], settings.critic
            )

    def _values(self, batch: Batch) -> Tensor:
        return self.critic.on(batch, "critic_state").squeeze(1)

    def _outputs_and_values(self, batch: Batch, features: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Shared layers run once, or not at all if the actor's `features` are known."""
        features = self._actor.network.features(batch) if features is None else features
        values = self.critic.read(features).squeeze(1) if self.settings.shared_layers else self._values(batch)
        return self._actor.network.read(features), values

    def _actor_objective(self, batch: Batch, policy: Distribution | None = None) -> Tensor:
        policy = policy or self.current_policy(batch)
        loss = self.actor_loss(policy, batch)
        return loss - self.settings.entropy_bonus * policy.entropy() if self.settings.entropy_bonus else loss

    def _joint_objective(self, batch: Batch) -> Tensor:
        outputs, values = self._outputs_and_values(batch)
        critics = self.settings.value_weight * self.critic_loss(values, batch)
        return self._actor_objective(batch, self._actor.distribution(outputs)) + critics

    def _as_sampled(self, batch: Batch) -> Tensor:
        outputs, values = self._outputs_and_values(batch, batch.acted_features if self._reuses_features else None)
        log_probs = self._actor.distribution(outputs).log_prob(batch.actions)
        return torch.cat([values[:, None], log_probs[:, None], outputs], 1)

    def _divergences(self, batch: Batch) -> Tensor:
        return self.old_policy(batch).kl(self.current_policy(batch))

    def _kl_and_entropy(self, batch: Batch, weights: Tensor) -> Tensor:
        policy = self.current_policy(batch)
        return torch.stack([self.old_policy(batch).kl(policy).dot(weights), policy.entropy().dot(weights)])

    def act(self, observations: NDArray[Any]) -> NDArray[Any]:
        step, envs = self._rollout.length, self.ranks.local_envs
        if step == 0:
            self.schedule_noise()
            self._noise = self.policy.noise(self._exploration, len(self._rollout.rewards), self.ranks.num_envs)[
                :, self.ranks.envs
            ]
        samples = slice(step * envs, (step + 1) * envs)
        if self.memory:
            self.table["context"][samples], self.table["state"][samples] = self.memory.context, self.memory.state
        features = self.table["acted_features"][samples] if self._reuses_features else None
        return self.policy.decide(observations, self._noise[step], self.memory, features)

    def schedule_noise(self) -> None:
        settings = self.settings
        if settings.noise != "learned":
            change = (settings.final_std - settings.initial_std) * self.progress if settings.noise == "annealed" else 0
            self._actor.log_std.fill_(math.log(settings.initial_std + change))

    def observe(self, observations: NDArray[Any], actions: NDArray[Any], transition: Transition) -> None:
        super().observe(observations, actions, transition)
        if self._rollout.add(observations, actions, transition):
            self.update()

    def update(self) -> None:
        settings = self.settings
        self.fill_table()
        self.update_actor()
        if self.steps % settings.epoch_steps == 0:
            for name, value in zip(("loss/kl", "loss/entropy"), self.kl_and_entropy()):
                self.log(name, value)
        if not settings.value_weight:
            self.update_critic()
        # Only now, so that acting and learning saw the same inputs and the first probability ratio is 1.
        if settings.normalize_observations:
            self.policy.normalizer.update(self._rollout.observations.reshape(len(self._samples), -1), self.ranks)
        self.advance_schedules()

    def update_actor(self) -> None:
        actor, limit, passes = self.settings.actor, self.settings.target_kl, 0
        for passes in range(1, actor.passes + 1):
            for rows in self.mini_batches(actor.mini_batches):
                self.actor_learner.step(rows)
            if limit and passes < actor.passes and self.kl_and_entropy()[0] > limit:
                break
        self.log("loss/actor_passes", passes)

    def update_critic(self) -> None:
        for _ in range(self.settings.critic.passes):
            for rows in self.mini_batches(self.settings.critic.mini_batches):
                self.critic_learner.step(rows)

    def kl_and_entropy(self) -> list[float]:
        """Means over the rollouts of all ranks: KL(old policy || policy), and the policy's entropy."""
        return list(self._drift(self._all_rows).tolist())

    def mini_batches(self, count: int) -> Iterator[Rows]:
        """One pass over the rows of all ranks."""
        rows = self._sampling.permutation(self._all_rows) if count > 1 else self._all_rows
        return (rows[len(rows) * part // count : len(rows) * (part + 1) // count] for part in range(count))

    def fill_table(self) -> None:
        """Turn the rollout into the samples that losses see.

        Acting needed only the actor; the rest is computed here at once.
        """
        settings, rollout, table, ends = self.settings, self._rollout, self.table, self._rollout.open_ends()
        self.policy.normalizer(rollout.observations.reshape(table["observations"].shape), table["observations"])
        self._ends.fill(observations=self.policy.normalizer.applied(rollout.reached[ends]))
        if self.memory:
            self._ends.fill(
                critic_state=self._run_critic()[ends],
                context=self.memory.context_after(rollout.actions[ends], rollout.rewards[ends]),
            )
        self._old_log_std.copy_(self._actor.log_std.detach())
        recalled = self._recall(self._samples)
        table.fill(values=recalled[:, 0].copy(), log_probs=recalled[:, 1].copy(), outputs=recalled[:, 2:].copy())

        values = table["values"].reshape(ends.shape)
        next_values = np.empty_like(values)
        next_values[:-1] = values[1:]
        next_values[ends] = self._end_values(self._samples[: len(self._ends["observations"])])
        rewards = np.sign(rollout.rewards) if settings.clip_rewards else rollout.rewards
        if settings.scale_rewards:
            self.reward_scaler.observe(rewards, rollout.ended, self.ranks)
            rewards = self.reward_scaler(rewards)
        steps = Steps(rewards, values, next_values, rollout.terminated, rollout.ended)
        if settings.advantage == "vtrace":
            advantages, returns = vtrace(steps, settings.gamma)
        else:
            advantages, returns = generalized(
                steps, settings.gamma, settings.gae_lambda if settings.advantage == "gae" else 0
            )
        if settings.critic_targets == "rewards_to_go":
            _, returns = generalized(steps, settings.gamma, 1)
        if settings.normalize_advantages:
            _, mean, variance = moments(advantages.ravel(), self.ranks)
            advantages = (advantages - mean) / (np.sqrt(variance) + 1e-8)
        table.fill(advantages=advantages.ravel(), returns=returns.ravel())

    def _run_critic(self) -> NDArray[Any]:
        """Fill in the critic's state before each step, and return its state after each."""
        envs, length = self.ranks.local_envs, self.table.length
        before = self.table["critic_state"].reshape(len(self._rollout.rewards), envs, -1)
        if self.settings.shared_layers:  # then they are the actor's
            self.table["critic_state"][...] = self.table["state"]
            return self.table["acted_features"].reshape(before.shape)
        after = np.empty_like(before)
        for stretch, first in enumerate(range(0, len(before), length)):
            before[first] = self.critic_state
            after[first : first + length] = (
                self._critic_states(stretch * envs + np.arange(envs)).reshape(envs, length, -1).swapaxes(0, 1)
            )
            self.critic_state = after[first + length - 1].copy()
        before[1:] = after[:-1]
        return after
