"""Advantage estimators. All arrays have shape (steps, envs), and each estimator returns (advantages, value targets).

`next_values` is the value of the observation that the step led to: the final observation if the
episode was cut short, never the one after a reset. Only termination stops bootstrapping.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from benchsuite.experiment.settings import OnPolicySettings

Array = NDArray[Any]


class Steps(NamedTuple):
    rewards: Array
    values: Array
    next_values: Array
    terminated: NDArray[np.bool_]
    ended: NDArray[np.bool_]  # terminated or truncated

    def errors(self, gamma: float) -> Array:
        """Temporal-difference errors."""
        errors: Array = self.rewards + gamma * self.next_values * ~self.terminated - self.values
        return errors


def accumulate(terms: Array, factors: Array, start: Any = 0.0) -> Array:
    """sums[t] = terms[t] + factors[t] * sums[t - 1]."""
    sums = np.empty(terms.shape)
    for index, (term, factor) in enumerate(zip(terms, factors)):
        start = term + factor * start
        sums[index] = start
    return sums


def accumulate_backwards(terms: Array, factors: Array) -> Array:
    """sums[t] = terms[t] + factors[t] * sums[t + 1]."""
    return accumulate(terms[::-1], factors[::-1])[::-1].copy()


def generalized(steps: Steps, gamma: float, decay: float) -> tuple[Array, Array]:
    """GAE (https://arxiv.org/abs/1506.02438). A `decay` of 0 gives one-step advantages."""
    advantages = accumulate_backwards(steps.errors(gamma), gamma * decay * ~steps.ended)
    return advantages, advantages + steps.values


def estimated(steps: Steps, settings: OnPolicySettings) -> tuple[Array, Array]:
    """By the estimator and the critic's targets that the settings name."""
    if settings.advantage == "vtrace":
        advantages, returns = vtrace(steps, settings.gamma)
    else:
        decay = settings.gae_lambda if settings.advantage == "gae" else 0
        advantages, returns = generalized(steps, settings.gamma, decay)
    if settings.critic_targets == "rewards_to_go":
        _, returns = generalized(steps, settings.gamma, 1)
    return advantages, returns


def standardized(values: Tensor) -> Tensor:
    deviation, mean = torch.std_mean(values, correction=0)
    return (values - mean) / (deviation + 1e-8)


def vtrace(steps: Steps, gamma: float, ratios: Array | float = 1.0) -> tuple[Array, Array]:
    """V-trace (https://arxiv.org/abs/1802.01561) with both thresholds at 1.

    `ratios` compare the learner's action probabilities with the actor's. They are 1 for a fresh rollout.
    """
    weights, errors = np.minimum(ratios, 1.0), steps.errors(gamma)
    corrections = accumulate_backwards(weights * errors, gamma * weights * ~steps.ended)
    # With equal thresholds, rho * (r + gamma * v[t + 1] - V[t]) is the correction v[t] - V[t] itself.
    return corrections, corrections + steps.values
