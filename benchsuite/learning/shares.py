"""Each policy's share of a team's rollout: its learners, the scale of its rewards, and its agents' advantages."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from benchsuite.experiment.settings import OnPolicySettings
from benchsuite.learning.advantages import Steps, accumulate_backwards, estimated, standardized
from benchsuite.learning.learner import Learner
from benchsuite.learning.rewards import RewardTransform
from benchsuite.learning.sources.rollout import Rollout
from benchsuite.ranks import Ranks
from benchsuite.saving.state import Stateful

Array = NDArray[Any]
Flags = NDArray[np.bool_]


class Share(Stateful):
    """Each of its agents in each env counts as an env. Every rank works on those of all ranks."""

    def __init__(self, settings: OnPolicySettings, agents: list[int], actor: Learner, critic: Learner) -> None:
        self.actor_learner, self.critic_learner = actor, critic
        self.reward_transform = RewardTransform(settings, Ranks(num_envs=settings.num_envs * len(agents)))
        self.has_acted = False  # in the last rollout
        self.has_lost_rewards = False
        self.agents = agents
        self._settings = settings

    def credited(self, steps: Steps, acted: Flags, goes_on: Flags) -> Array:
        """The rewards of the steps at which agents acted. One that terminates an agent gets what it is paid later."""
        is_paid_late = (steps.rewards != 0) & ~acted
        if not is_paid_late.any():
            return np.where(acted, steps.rewards, 0)

        def passed_back(late: Array, discount: float) -> Array:
            pending = accumulate_backwards(late, discount * (goes_on & ~acted))
            following = np.concatenate([pending[1:], np.zeros_like(pending[:1])])
            return np.where(acted & steps.terminated & goes_on, discount * following, 0)

        self.has_lost_rewards |= bool(passed_back(is_paid_late, 1).sum() < is_paid_late.sum())
        rewards: Array = steps.rewards * acted + passed_back(steps.rewards * ~acted, self._settings.gamma)
        return rewards

    def fields(self, steps: Steps, acted: Flags, goes_on: Flags) -> dict[str, Array]:
        """All arrays have the shape (steps, envs * agents). `goes_on` is about the team's episode."""
        settings, rewards = self._settings, self.credited(steps, acted, goes_on)
        self.has_acted = bool(acted.any())
        if not self.has_acted:
            return {}
        if settings.scale_rewards:
            self.reward_transform.observe(rewards, steps.ended, acted)
            rewards = self.reward_transform.scaled(torch.from_numpy(rewards)).numpy()
        advantages, returns = estimated(steps._replace(rewards=rewards), settings)
        if settings.normalize_advantages:
            advantages[acted] = standardized(torch.from_numpy(advantages[acted])).numpy()
        weights = acted / (acted.mean() * len(self.agents))
        return {"agent_rewards": rewards, "advantages": advantages * acted, "returns": returns, "weights": weights}


class Shares(list[Share], Stateful):
    def estimate_advantages(self, rollout: Rollout, next_values: Tensor) -> None:
        """Give the batch its advantages and returns, and `weights` that leave out the agents that did not act."""
        batch, joined = rollout.batch, rollout.joined
        numbers = map(rollout.by_step, (batch.agent_rewards, batch.values, next_values))
        ended = (joined["agent_ended"] != 0) | joined["ended"][:, :, None]
        going_on = np.broadcast_to(~joined["ended"][:, :, None], ended.shape)
        arrays = [*numbers, joined["agent_terminated"] != 0, ended, joined["agent_acted"] != 0, going_on]
        fields = {name: np.zeros(ended.shape) for name in ("agent_rewards", "advantages", "returns", "weights")}
        for share in self:
            *steps, acted, goes_on = (array[:, :, share.agents].reshape(rollout.steps, -1) for array in arrays)
            for name, values in share.fields(Steps(*steps), acted, goes_on).items():
                fields[name][:, :, share.agents] = values.reshape(*ended.shape[:2], -1)
        batch.fill(**{name: rollout.by_sample(values) for name, values in fields.items()})

    def forget_episodes(self, envs: list[int]) -> None:
        for share in self:
            share.reward_transform.returns.reshape(-1, len(share.agents))[envs] = 0

    def state_dict(self) -> dict[str, Any]:
        return {"shares": [share.state_dict() for share in self]}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for share, saved in zip(self, state["shares"], strict=True):
            share.load_state_dict(saved)
