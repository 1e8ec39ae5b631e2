"""Advantage estimators. All arrays have shape (steps, envs), and each estimator returns (advantages, value targets).

`next_values` is the value of the observation that the step led to: the final observation if the
episode was cut short, never the one after a reset. Only termination stops bootstrapping.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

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
        sums[index] = start = term + factor * start
    return sums


def generalized(steps: Steps, gamma: float, decay: float) -> tuple[Array, Array]:
    """GAE (https://arxiv.org/abs/1506.02438). A `decay` of 0 gives one-step advantages."""
    advantages = accumulate(steps.errors(gamma)[::-1], (gamma * decay * ~steps.ended)[::-1])[::-1]
    return advantages, advantages + steps.values


def vtrace(steps: Steps, gamma: float, ratios: Array | float = 1.0) -> tuple[Array, Array]:
    """V-trace (https://arxiv.org/abs/1802.01561) with both thresholds at 1.

    `ratios` compare the learner's action probabilities with the actor's. They are 1 for a fresh rollout.
    """
    weights, errors = np.minimum(ratios, 1.0), steps.errors(gamma)
    corrections = accumulate((weights * errors)[::-1], (gamma * weights * ~steps.ended)[::-1])[::-1]
    # With equal thresholds, rho * (r + gamma * v[t + 1] - V[t]) is the correction v[t] - V[t] itself.
    return corrections, corrections + steps.values
