"""The base of the on-policy algorithms: collect a rollout, estimate advantages, update the actor and then the critic."""

import math
from abc import abstractmethod
from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from benchsuite.algorithms.base import Algorithm, Learner, Setup
from benchsuite.data.advantages import Steps, generalized, vtrace
from benchsuite.data.normalizers import RewardScaler, moments
from benchsuite.data.rollout import Rollout, Transition
from benchsuite.experiment.settings import OnPolicySettings
from benchsuite.nn.batches import Batch, RowMap, RowMean, Rows, Table
from benchsuite.nn.distributions import Distribution
from benchsuite.nn.networks import Perceptron, flatten
from benchsuite.nn.policy import Policy


class OnPolicy(Algorithm):
    Settings: ClassVar[type[OnPolicySettings]] = OnPolicySettings
    settings: OnPolicySettings

    @abstractmethod
    def actor_loss(self, policy: Distribution, batch: Batch) -> Tensor:
        """A loss per row. `policy` is the current distribution at `batch.observations`."""

    def critic_loss(self, values: Tensor, batch: Batch) -> Tensor:
        """A loss per row. `values` are the current estimates at `batch.observations`."""
        return (values - batch.returns).square()

    def old_policy(self, batch: Batch) -> Distribution:
        """The distribution from which `batch.actions` were drawn."""
        return self._actor.distribution(batch.outputs, self._old_log_std)

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        settings, ranks, size = self.settings, self.ranks, setup.observations.size
        architecture = settings.actor.model_dump(include={"hidden_sizes", "activation"}) | {"initialization": settings.initialization}
        self.policy = Policy(setup.observations, setup.actions, architecture, self._weights_generator, settings.traced)
        self._actor = actor = self.policy.network
        actor.log_std.requires_grad_(actor.log_std.requires_grad and settings.noise == "learned")
        actor.log_std.detach().fill_(math.log(settings.initial_std))
        self._old_log_std = actor.log_std.detach().clone()
        body = actor.network.body if settings.shared_layers else None
        sizes = [size, *settings.critic.hidden_sizes, 1]
        self.critic = Perceptron(sizes, settings.critic.activation, settings.initialization, self._weights_generator, body=body)
        actor_weights, critic_weights = flatten(actor, self.critic)

        steps = settings.update_steps // settings.num_envs
        self._rollout = Rollout(steps, ranks.local_envs, size, setup.actions.size)
        self.reward_scaler = RewardScaler(ranks.local_envs, settings.gamma)
        rows = steps * ranks.local_envs
        self._own_rows, self._all_rows = np.arange(rows), np.arange(settings.update_steps)
        self.table.update({name: np.zeros(rows, np.float32) for name in ("log_probs", "values", "advantages", "returns")})
        self.table.update(observations=np.zeros((rows, size), np.float32), actions=self._rollout.actions.reshape(rows, -1))
        self.table.update(outputs=np.zeros((rows, actor.output_size), np.float32))
        self._ends = Table(observations=np.zeros((rows, size), np.float32))

        self._recall = RowMap(self._as_sampled, self.table, settings.traced)
        self._end_values = RowMap(lambda batch: self.critic(batch.observations), self._ends, settings.traced)
        self._drift = RowMean(self._kl_and_entropy, self.table, ranks, settings.traced)
        self.actor_learner = Learner(self, "actor", self._actor_objective, actor_weights, settings.actor)
        self.critic_learner = Learner(self, "critic", self._critic_objective, critic_weights, settings.critic)

    def _actor_objective(self, batch: Batch) -> Tensor:
        policy = self._actor(batch.observations)
        loss = self.actor_loss(policy, batch)
        return loss - self.settings.entropy_bonus * policy.entropy() if self.settings.entropy_bonus else loss

    def _critic_objective(self, batch: Batch) -> Tensor:
        return self.critic_loss(self.critic(batch.observations).squeeze(-1), batch)

    def _as_sampled(self, batch: Batch) -> Tensor:
        outputs = self._actor.network(batch.observations)
        log_probs = self._actor.distribution(outputs, self._actor.log_std).log_prob(batch.actions)
        return torch.cat([self.critic(batch.observations), log_probs[:, None], outputs], 1)

    def _kl_and_entropy(self, batch: Batch, weights: Tensor) -> Tensor:
        policy = self._actor(batch.observations)
        return torch.stack([self.old_policy(batch).kl(policy).dot(weights), policy.entropy().dot(weights)])

    def act(self, observations: NDArray[Any]) -> NDArray[Any]:
        step = self._rollout.length
        if step == 0:
            self.schedule_noise()
            self._noise = self.policy.noise(self._exploration, len(self._rollout.rewards), self.ranks.num_envs)[:, self.ranks.envs]
        return self.policy.decide(observations, self._noise[step])

    def observe(self, observations: NDArray[Any], actions: NDArray[Any], transition: Transition) -> None:
        self.steps += self.ranks.num_envs
        if self._rollout.add(observations, actions, transition):
            self.update()

    def update(self) -> None:
        settings = self.settings
        self.fill_table()
        self.actor_learner.gradient.prepare()
        self.update_actor()
        if self.steps % settings.epoch_steps == 0:
            for name, value in zip(("loss/kl", "loss/entropy"), self.kl_and_entropy()):
                self.log(name, value)
        self.critic_learner.gradient.prepare()
        for _ in range(settings.critic.passes):
            for rows in self.mini_batches(settings.critic.mini_batches):
                self.critic_learner.step(rows)
        # Only now, so that acting and learning saw the same inputs and the first probability ratio is 1.
        if settings.normalize_observations:
            self.policy.normalizer.update(self._rollout.observations.reshape(len(self._own_rows), -1), self.ranks)
        self.advance_schedules()

    def schedule_noise(self) -> None:
        settings = self.settings
        if settings.noise != "learned":
            change = (settings.final_std - settings.initial_std) * self.progress if settings.noise == "annealed" else 0
            self._actor.log_std.fill_(math.log(settings.initial_std + change))

    def forget_episodes(self, envs: list[int]) -> None:
        self.reward_scaler.returns[envs] = 0

    def update_actor(self) -> None:
        actor, limit, passes = self.settings.actor, self.settings.target_kl, 0
        for passes in range(1, actor.passes + 1):
            for rows in self.mini_batches(actor.mini_batches):
                self.actor_learner.step(rows)
            if limit and passes < actor.passes and self.kl_and_entropy()[0] > limit:
                break
        self.log("loss/actor_passes", passes)

    def kl_and_entropy(self) -> list[float]:
        """Means over the rollouts of all ranks: KL(old policy || policy), and the policy's entropy."""
        return list(self._drift(self._own_rows, len(self._all_rows)).tolist())

    def mini_batches(self, count: int) -> Iterator[Rows]:
        """One pass over the rows of all ranks."""
        rows = self._sampling.permutation(self._all_rows) if count > 1 else self._all_rows
        return (rows[len(rows) * part // count : len(rows) * (part + 1) // count] for part in range(count))

    def fill_table(self) -> None:
        """Turn the rollout into the rows that losses see. Acting needed only the actor; the rest is computed here at once."""
        settings, rollout, table, normalize = self.settings, self._rollout, self.table, self.policy.normalizer
        normalize(rollout.observations.reshape(table["observations"].shape), table["observations"])
        self._old_log_std.copy_(self._actor.log_std.detach())
        recalled = self._recall(len(self._own_rows))
        table["values"][:], table["log_probs"][:], table["outputs"][:] = recalled[:, 0], recalled[:, 1], recalled[:, 2:]

        values, ends = table["values"].reshape(rollout.rewards.shape), rollout.open_ends()
        reached, next_values = rollout.reached[ends], np.empty_like(values)
        normalize(reached, self._ends["observations"][: len(reached)])
        next_values[:-1], next_values[ends] = values[1:], self._end_values(len(reached))[:, 0]
        rewards = self.reward_scaler.scale(rollout.rewards, rollout.ended, self.ranks) if settings.scale_rewards else rollout.rewards
        steps = Steps(rewards, values, next_values, rollout.terminated, rollout.ended)
        if settings.advantage == "vtrace":
            advantages, returns = vtrace(steps, settings.gamma)
        else:
            advantages, returns = generalized(steps, settings.gamma, settings.gae_lambda if settings.advantage == "gae" else 0)
        if settings.normalize_advantages:
            _, mean, variance = moments(advantages.ravel(), self.ranks)
            advantages = (advantages - mean) / (np.sqrt(variance) + 1e-8)
        table["advantages"][:], table["returns"][:] = advantages.ravel(), returns.ravel()
