"""The on-policy base: collect a rollout, estimate advantages, update the actor and then the critic."""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterable
from typing import Any, ClassVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from benchsuite.algorithms.base import Algorithm
from benchsuite.envs.classic.vector import CompiledVectorEnv
from benchsuite.envs.vector import Transition, VectorEnv
from benchsuite.experiment.settings import OnPolicySettings
from benchsuite.learning.advantages import Steps, estimated, standardized
from benchsuite.learning.bootstrapping import Bootstrap
from benchsuite.learning.context import Setup
from benchsuite.learning.learner import Learner
from benchsuite.learning.sharing import divided
from benchsuite.learning.sources.collecting import Collector
from benchsuite.learning.sources.rollout import Rollout
from benchsuite.learning.table import Rows
from benchsuite.nn.actors import StochasticActor
from benchsuite.nn.batch import Batch
from benchsuite.nn.distributions import Distribution
from benchsuite.nn.networks import Network


class OnPolicy(Algorithm):
    Settings: ClassVar[type[OnPolicySettings]] = OnPolicySettings
    settings: OnPolicySettings
    actor: StochasticActor

    def __init__(self, setup: Setup) -> None:
        settings = setup.settings
        super().__init__(setup, "stochastic", settings.actor)
        for actor in self._stochastic_actors():
            actor.log_std.requires_grad_(actor.log_std.requires_grad and settings.noise == "learned")
            actor.log_std.detach().fill_(math.log(settings.initial_std))
        self._old_log_stds = [actor.log_std.detach().clone() for actor in self._stochastic_actors()]
        self._add_critic_and_learners()
        self.ownership.keep("critic")

        steps = settings.update_steps // settings.num_envs
        normalizer = self.policy.normalizer
        self._rollout = Rollout(self._context, steps, normalizer, self.reward_transform, self._kept(), self.info_fields)
        self.batch = self._rollout.batch
        self.critic_bootstrap = Bootstrap(self._context, self._rollout, self.critic, self.policy, self.memory)
        self._recall = self._context.step("recalling a rollout", self._fill_as_sampled)

    def _stochastic_actors(self) -> list[StochasticActor]:
        return [self.actor]

    def _add_critic_and_learners(self) -> None:
        settings, actor = self.settings, self.actor
        shared = actor.network if settings.shared_layers else None
        self.critic = Network(self.blueprint(settings.critic), 1, shared=shared).to(settings.device)
        if settings.value_weight:
            self.actor_learner = self.add_learner("joint", self._joint_objective, [actor, self.critic], settings.actor)
        else:
            # Checkpoints hold the optimizer's moments in this order, with shared layers last.
            trained: list[Any] = [actor.log_std, actor.network.head, actor] if shared else [actor]
            self.actor_learner = self.add_learner("actor", self.actor_objective, trained, settings.actor)
            self.critic_learner = self.add_learner("critic", self._critic_objective, self.critic, settings.critic)

    # Losses

    @abstractmethod
    def actor_loss(self, policy: Distribution, batch: Batch) -> Tensor:
        """A loss per sample. `policy` is the current distribution at `batch.observations`."""

    def critic_loss(self, values: Tensor, batch: Batch) -> Tensor:
        """A loss per sample. `values` are the current estimates at `batch.observations`."""
        return (values - batch.returns).square()

    def current_policy(self, batch: Batch) -> Distribution:
        return self.actor.distribution(self.actor.network.on(batch))

    def old_policy(self, batch: Batch) -> Distribution:
        """The distribution from which `batch.actions` were drawn."""
        return self.actor.distribution(batch.outputs, self._old_log_stds[0])

    def actor_objective(self, batch: Batch, policy: Distribution | None = None) -> Tensor:
        policy = policy or self.current_policy(batch)
        loss = self.actor_loss(policy, batch)
        return loss - self.settings.entropy_bonus * policy.entropy() if self.settings.entropy_bonus else loss

    def _critic_objective(self, batch: Batch) -> Tensor:
        return self.critic_loss(self._values(batch), batch)

    def _joint_objective(self, batch: Batch) -> Tensor:
        outputs, values = self._outputs_and_values(batch, self.actor.network.features(batch))
        actors = self.actor_objective(batch, self.actor.distribution(outputs))
        return actors + self.settings.value_weight * self.critic_loss(values, batch)

    def _values(self, batch: Batch) -> Tensor:
        return self.critic.on(batch, "critic_state").squeeze(1)

    def _outputs_and_values(self, batch: Batch, features: Tensor) -> tuple[Tensor, Tensor]:
        """From the actor's features, so that shared layers don't run again."""
        values = self.critic.read(features).squeeze(1) if self.settings.shared_layers else self._values(batch)
        return self.actor.network.read_for(batch, features), values

    # The update

    def update(self) -> None:
        self.update_actor()
        if self.steps % self.settings.epoch_steps == 0:
            kl, entropy = self.compute(self._kl_and_entropy).mean(0)
            self.log("loss/kl", kl)
            self.log("loss/entropy", entropy)
        if not self.settings.value_weight:
            self.update_critic()

    def update_actor(self) -> None:
        passes = self._take_passes(self.actor_learner, lambda: self.compute(self.divergences).mean())
        self.log("loss/actor_passes", passes)

    def _take_passes(self, learner: Learner, divergence: Callable[[], Tensor]) -> int:
        """Returns how many there were."""
        actor, limit = self.settings.actor, self.settings.target_kl
        passes = 0
        while passes < actor.passes:
            learner.step(self.batch, self.mini_batches(actor.mini_batches))
            passes += 1
            if limit and passes < actor.passes and divergence() > limit:
                break
        return passes

    def update_critic(self) -> None:
        for _ in range(self.settings.critic.passes):
            self.critic_learner.step(self.batch, self.mini_batches(self.settings.critic.mini_batches))

    def mini_batches(self, count: int) -> Iterable[Rows]:
        """The rows of one shuffled pass over the batch."""
        rows = self._sampling.permutation(self.batch.rows) if count > 1 else np.arange(self.batch.rows)
        return divided(rows, count)

    def divergences(self, batch: Batch) -> Tensor:
        """KL(old policy || policy)."""
        return self.old_policy(batch).kl(self.current_policy(batch))

    def _kl_and_entropy(self, batch: Batch) -> Tensor:
        policy = self.current_policy(batch)
        return torch.stack([self.old_policy(batch).kl(policy), policy.entropy()], 1)

    def estimate_advantages(self, rewards: Tensor, values: Tensor, next_values: Tensor) -> tuple[Tensor, Tensor]:
        """Advantages and the critic's targets, by the settings' estimator. All have a number per sample."""
        rollout = self._rollout
        by_step = [rollout.by_step(part.reshape(len(self.batch))) for part in (rewards, values, next_values)]
        steps = Steps(by_step[0], by_step[1], by_step[2], rollout.joined["terminated"], rollout.joined["ended"])
        advantages, returns = estimated(steps, self.settings)
        return rollout.by_sample(advantages).to(values), rollout.by_sample(returns).to(values)

    # From acting to a batch

    def _kept(self) -> dict[str, int]:
        """What is stored of acting, by size. An encoder's or a cell's work is cheaper to keep than to do again."""
        network = self.actor.network
        if self.memory:
            size = self.memory.state.shape[1]
            return {"acted_features": size, "state": size, "context": self.memory.context.shape[1]}
        return {} if isinstance(network.encoder, nn.Identity) else {"acted_features": network.width}

    def act(self, observations: NDArray[Any]) -> NDArray[Any]:
        stored, step = self._rollout.own, self._rollout.filled
        if step == 0:
            self._noise = self._begin_rollout()
        if self.memory:
            stored["context"][step] = self.memory.context
            stored["state"][step] = self.memory.state
        features = stored["acted_features"][step] if "acted_features" in stored else None
        return self.policy.decide(observations, self._noise[step], self.memory, features)

    def _begin_rollout(self) -> NDArray[Any]:
        """Returns the noise of its steps."""
        self.schedule_noise()
        steps, hold = self._rollout.steps, self.settings.noise_hold
        noise = self.policy.noise(self._exploration, -(-steps // hold), self.ranks.num_envs)[:, self.ranks.envs]
        return noise.repeat(min(hold, steps), 0)[:steps]

    def schedule_noise(self) -> None:
        settings = self.settings
        if settings.noise != "learned":
            change = (settings.final_std - settings.initial_std) * self.progress if settings.noise == "annealed" else 0
            for actor in self._stochastic_actors():
                actor.log_std.fill_(math.log(settings.initial_std + change))

    def observe(self, observations: NDArray[Any], actions: NDArray[Any], transition: Transition) -> None:
        super().observe(observations, actions, transition)
        if self._rollout.add(observations, actions, transition):
            self.end_rollout()

    def end_rollout(self) -> None:
        self._learn(self.steps // self.settings.update_steps)
        if self._is_on_gpu:  # acting waits for the update anyway
            self.check_finite()
        # Only now, so that acting and learning saw the same inputs and the first probability ratio is 1.
        if self.settings.normalize_observations:
            seen = self._rollout.own["observations"]
            self.policy.normalizer.update(seen.reshape(-1, seen.shape[2]), self.ranks)
        self.advance_schedules()

    def collector(self, envs: VectorEnv) -> Callable[[], None] | None:
        """If the envs are compiled, a function that does the work of a rollout's calls of `act` and `observe`."""
        is_stepwise = self._replaces(OnPolicy.act) or self._replaces(OnPolicy.observe) or self.info_fields
        if is_stepwise or self._kept() or not isinstance(envs, CompiledVectorEnv) or not self.compiler.traced:
            return None
        if self._is_on_gpu:  # each env step would wait for its actions within the program
            return None
        collector = Collector(self._context, self.policy, self._rollout, envs)

        def collect() -> None:
            collector.collect(self._begin_rollout())
            self.steps += self.settings.update_steps

        return collect

    def _prepare_and_update(self) -> None:
        """Acting needed only the actor. The rest of the batch is computed here at once."""
        batch, rollout = self.batch, self._rollout
        rollout.load()
        self.critic_bootstrap.run_critic()
        self._recall()
        if self._replaces(Algorithm.shape_rewards):
            batch.fill(rewards=self._shaped_rewards(batch))
        rollout.scale_rewards()
        advantages, returns = self.estimate_advantages(batch.rewards, batch.values, self.critic_bootstrap.next_values())
        batch.fill(advantages=standardized(advantages) if self.settings.normalize_advantages else advantages)
        batch.fill(returns=returns)
        self.update()

    def _keep_log_stds(self) -> None:
        for old, actor in zip(self._old_log_stds, self._stochastic_actors()):
            old.copy_(actor.log_std.detach())

    def _fill_as_sampled(self) -> None:
        self._keep_log_stds()
        recalled = self.compute(self._as_sampled)
        self.batch.fill(values=recalled[:, 0], log_probs=recalled[:, 1], outputs=recalled[:, 2:])

    def _as_sampled(self, batch: Batch) -> Tensor:
        is_kept = self.memory or not isinstance(self.actor.network.encoder, nn.Identity)
        features = batch.acted_features if is_kept else self.actor.network.features(batch)
        outputs, values = self._outputs_and_values(batch, features)
        log_probs = self.actor.distribution(outputs).log_prob(batch.actions)
        return torch.cat([values[:, None], log_probs[:, None], outputs], 1)
