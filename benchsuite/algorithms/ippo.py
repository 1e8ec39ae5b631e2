"""Independent PPO (https://arxiv.org/abs/2011.09533): each policy learns by PPO from its own agents' steps."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from benchsuite.algorithms.base import Algorithm
from benchsuite.algorithms.ppo import PPO
from benchsuite.algorithms.team import TeamAlgorithm
from benchsuite.envs.teams.env import AGENT_FIELDS
from benchsuite.errors import BadInput
from benchsuite.experiment.team_settings import IPPOSettings
from benchsuite.learning import Batch, Distribution, Setup
from benchsuite.learning.shares import Share, Shares
from benchsuite.learning.sources.infos import check_info_fields
from benchsuite.nn.teams import AgentBatch, TeamActor, TeamCritic


class IPPO(TeamAlgorithm, PPO):
    """PPO's losses get an `AgentBatch`, so they are written as for one agent."""

    Settings = IPPOSettings
    settings: IPPOSettings
    actor: TeamActor  # type: ignore[assignment]
    critic: TeamCritic  # type: ignore[assignment]
    has_central_critic = False

    def __init__(self, setup: Setup) -> None:
        check_info_fields(self.info_fields)
        for name in {"weights", "acted", *AGENT_FIELDS}.intersection(self.info_fields):
            raise BadInput(f"info_fields has {name!r}, a name that a team's batches use. Rename it with a wrapper.")
        self.info_fields = (*AGENT_FIELDS, *self.info_fields)
        self._by_agent = (*self.info_fields, "values", "log_probs", "advantages", "returns", "weights")
        super().__init__(setup)

    def _stochastic_actors(self) -> list[Any]:
        return list(self.actor.actors)

    def _add_critic_and_learners(self) -> None:
        settings, actor = self.settings, self.actor
        self.critic = TeamCritic(self.blueprint(settings.critic), actor, self.has_central_critic).to(settings.device)
        self.shares = Shares()
        for policy, (name, agents) in enumerate(zip(actor.names, actor.groups)):
            actor_loss, critic_loss = partial(self._actor_losses, policy), partial(self._critic_losses, policy)
            actor_learner = self.add_learner(f"actor/{name}", actor_loss, actor.actors[policy], settings.actor)
            critic_learner = self.add_learner(
                f"critic/{name}", critic_loss, self.critic.networks[policy], settings.critic
            )
            self.shares.append(Share(settings, agents, actor_learner, critic_learner))

    # Losses

    def current_policy(self, batch: Batch) -> Distribution:
        assert isinstance(batch, AgentBatch)
        actor = self.actor.actors[batch.policy]
        distribution: Distribution = actor.distribution(actor.network.on(batch))
        return distribution

    def old_policy(self, batch: Batch) -> Distribution:
        assert isinstance(batch, AgentBatch)
        actor = self.actor.actors[batch.policy]
        distribution: Distribution = actor.distribution(batch.outputs, self._old_log_stds[batch.policy])
        return distribution

    def _actor_losses(self, policy: int, batch: Batch) -> Tensor:
        own = AgentBatch(batch, self.actor, policy, self._by_agent)
        return _over_agents(self.actor_objective(own), own)

    def _critic_losses(self, policy: int, batch: Batch) -> Tensor:
        own = AgentBatch(batch, self.actor, policy, self._by_agent)
        return _over_agents(self.critic_loss(self.critic.values(policy, batch.observations), own), own)

    # The update

    def update_actor(self) -> None:
        for policy, share in enumerate(self.shares):
            if share.has_acted:
                passes = self._take_passes(share.actor_learner, partial(self._divergence, policy))
                self.log(f"loss/actor_passes/{self.actor.names[policy]}", passes)

    def update_critic(self) -> None:
        for share in self.shares:
            for _ in range(self.settings.critic.passes if share.has_acted else 0):
                share.critic_learner.step(self.batch, self.mini_batches(self.settings.critic.mini_batches))

    def _divergence(self, policy: int) -> Tensor:
        return self.compute(self._divergences)[:, policy].mean()

    def _divergences(self, batch: Batch) -> Tensor:
        return self._by_policy(self.divergences, batch)

    def _entropies(self, batch: Batch) -> Tensor:
        return self.current_policy(batch).entropy()

    def _kl_and_entropy(self, batch: Batch) -> Tensor:
        return torch.stack([self._divergences(batch), self._by_policy(self._entropies, batch)], 2).mean(1)

    def _by_policy(self, function: Callable[[Batch], Tensor], batch: Batch) -> Tensor:
        return torch.stack([_over_agents(function(own), own) for own in self._agent_batches(batch)], 1)

    def _agent_batches(self, batch: Batch) -> list[AgentBatch]:
        return [AgentBatch(batch, self.actor, policy, self._by_agent) for policy in range(len(self.shares))]

    # From acting to a batch, whose values, rewards and advantages have a column for each agent

    def _kept(self) -> dict[str, int]:
        return {}

    def _prepare_and_update(self) -> None:
        batch = self.batch
        self._rollout.load()
        self._recall()
        batch.fill(agent_rewards=self.reward_transform.clipped(batch.agent_rewards.numpy(force=True)))
        if self._replaces(Algorithm.shape_rewards):
            batch.fill(agent_rewards=self.compute(self._shaped_by_agent))
        self.shares.estimate_advantages(self._rollout, self.critic_bootstrap.next_values())
        self.update()

    def _shaped_by_agent(self, batch: Batch) -> Tensor:
        return self.actor.by_agent.joined([self.shape_rewards(own).flatten() for own in self._agent_batches(batch)])

    def _fill_as_sampled(self) -> None:
        self._keep_log_stds()
        agents = sum(self.actor.by_agent.counts)
        values, log_probs, outputs = self.compute(self._as_sampled).tensor_split([agents, 2 * agents], 1)
        self.batch.fill(values=values, log_probs=log_probs, outputs=outputs)

    def _as_sampled(self, batch: Batch) -> Tensor:
        team, outputs, log_probs = self.actor, [], []
        for actor, own in zip(team.actors, self._agent_batches(batch)):
            outputs.append(actor.network.on(own))
            log_probs.append(actor.distribution(outputs[-1]).log_prob(own.actions))
        values = self.critic(batch.observations)
        return torch.cat([values, team.by_agent.joined(log_probs), team.by_option.joined(outputs)], 1)

    def doubts_at_end(self) -> list[str]:
        return super().doubts_at_end() + [
            f"Agents of {name} were paid while they took no part, and could not learn from all of that. Such a reward "
            "counts for the step that terminated the agent, if that is in the same rollout. Raise rollout_steps, or "
            "pay agents when they leave."
            for name, share in zip(self.actor.names, self.shares)
            if share.has_lost_rewards
        ]

    def forget_episodes(self, envs: list[int]) -> None:
        first = self.ranks.envs.start
        self.shares.forget_episodes([env for part in self.ranks.all([first + env for env in envs]) for env in part])


def _over_agents(terms: Tensor, batch: AgentBatch) -> Tensor:
    """A number for each of the team's steps. Their mean is that of `terms` over the agents that acted."""
    if terms.numel() != len(batch):
        raise BadInput("With many agents a loss must give a number per sample, so that absent agents can be left out.")
    return (terms.flatten() * batch.weights).reshape(len(batch.team), -1).sum(1)
