"""The one test behind every verdict, as pure functions on arrays. The manual's page on statistics gives its reasons."""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from benchsuite.analysis.statistics import LEVEL, Array, Samples, t_quantile

ALPHA = 1 - LEVEL
POWER = 0.8
Indices = NDArray[np.intp]


class Holm:
    """Holm's correction for a family of `size` tests. Without the family's p-values, it is Bonferroni's."""

    def __init__(self, size: int, p_values: Array | None = None) -> None:
        self.size = max(size, 1)
        self.ordered = np.zeros(0) if p_values is None else np.sort(p_values[~np.isnan(p_values)])
        steps = self.ordered * (self.size - np.arange(len(self.ordered)))
        self.least_adjusted = np.maximum.accumulate(np.concatenate([[0], steps]))
        self.rejected = int((self.least_adjusted[1:] < ALPHA).sum())

    def adjust(self, p_values: Array) -> Array:
        ranks = np.searchsorted(self.ordered, p_values)
        return np.minimum(1, np.maximum(p_values * (self.size - ranks), self.least_adjusted[ranks]))

    def levels(self, p_values: Array) -> Array:
        """The level at which each was tested. Those that were not rejected share the level where the method stopped."""
        ranks = np.minimum(np.searchsorted(self.ordered, p_values), self.rejected)
        return np.asarray(ALPHA / np.maximum(1, self.size - ranks))


class Spread(NamedTuple):
    """For each sample, the spread among the seeds of all samples in its pool."""

    variance: Array
    freedom: Array
    coincidence: Array
    """If each run were a coin toss: the chance that each sample's seeds all agree, though the samples don't."""


def pooled_spread(samples: Samples, pools: Sequence[Hashable]) -> Spread:
    numbers: dict[Hashable, int] = {}
    pool = np.array([numbers.setdefault(name, len(numbers)) for name in pools], np.intp)
    own_freedom = np.maximum(samples.size - 1, 0)
    freedom = np.bincount(pool, own_freedom)[pool]
    squares = np.bincount(pool, own_freedom * np.nan_to_num(samples.variance))[pool]
    members = np.bincount(pool, own_freedom > 0)[pool]
    return _spread(squares, freedom, members)


def _spread(squares: Any, freedom: Any, members: Any) -> Spread:
    return Spread(squares / np.maximum(freedom, 1), freedom, 0.5**freedom * (1 - 0.5 ** (members - 1)))


def _pair_spread(a: Samples, b: Samples, pooled: Spread) -> Spread:
    """The pool's spread, or the pair's own where that rests on more seeds."""
    own = _spread((a.size - 1) * a.variance + (b.size - 1) * b.variance, a.size + b.size - 2, 2)
    return Spread(*(np.where(own.freedom > pooled.freedom, *parts) for parts in zip(own, pooled)))


class Differences(NamedTuple):
    """An array each, with an entry per pair."""

    difference: Array
    low: Array
    high: Array
    p_value: Array
    seeds_needed: Array


class Contrasts:
    """Tests of `first - second`, which index `samples`.

    Welch's test alone trusts a few seeds that agree by luck. So a pair must also differ under its pool's variance, or
    else overlap so little that this can't be chance whatever the distribution.
    """

    def __init__(self, samples: Samples, spread: Spread, first: Indices, second: Indices) -> None:
        a, b = samples.take(first), samples.take(second)
        self.fewest = np.minimum(a.size, b.size)
        spread = _pair_spread(a, b, Spread(*(part[first] for part in spread)))
        self.coincidence = spread.coincidence
        difference = a.mean - b.mean
        self.difference = np.where(np.abs(difference) <= 1e-12 * np.abs(a.mean), 0, difference)  # rounding

        with np.errstate(divide="ignore", invalid="ignore"):
            square_a, square_b = a.variance / a.size, b.variance / b.size
            self.error = np.sqrt(square_a + square_b)
            freedom = self.error**4 / (square_a**2 / (a.size - 1) + square_b**2 / (b.size - 1))
            # Where the side with fewer seeds is tight by luck, Welch's formula credits it with the other side's seeds.
            self.freedom = np.fmin(freedom, 2 * (self.fewest - 1))
            self.pooled_error = np.sqrt(spread.variance * (1 / a.size + 1 / b.size))
            self.pooled_freedom = spread.freedom
            welch = self._t_test(self.error, self.freedom)
            pooled = self._t_test(self.pooled_error, self.pooled_freedom)

        apart = (a.lowest > b.highest) | (a.highest < b.lowest)
        own_variances = a.variance + b.variance
        self.variances = np.where(apart, own_variances, np.maximum(own_variances, 2 * spread.variance))
        self.separation = np.where(apart, 2 / special.binom(a.size + b.size, a.size), 1)
        self.p_values = np.where(self.fewest < 2, np.nan, np.maximum(welch, np.minimum(pooled, self.separation)))

    def _t_test(self, error: Array, freedom: Array) -> Array:
        return np.where(self.difference == 0, 1, 2 * special.stdtr(freedom, -np.abs(self.difference) / error))

    def adjusted(self, family: Holm) -> Array:
        return np.maximum(family.adjust(self.p_values), self.coincidence)

    def differences(self, family: Holm) -> Differences:
        """An interval leaves out 0 just when `p_value` is below 5%. Seeds too few for any verdict get none.

        `seeds_needed`, per side, would find the observed difference 80% of the time.
        """
        level = family.levels(self.p_values)
        half = t_quantile(self.freedom, level) * self.error
        pooled_half = t_quantile(self.pooled_freedom, level) * self.pooled_error
        half = np.where(self.separation < level, half, np.maximum(half, pooled_half))
        half = np.where(self.coincidence < ALPHA, half, np.nan)

        z = -special.ndtri(level / 2)
        with np.errstate(divide="ignore", invalid="ignore"):
            needed = np.ceil((z + special.ndtri(POWER)) ** 2 * self.variances / self.difference**2 + z**2 / 4)
        needed = np.maximum(needed, self.fewest + 1)
        return Differences(
            self.difference, self.difference - half, self.difference + half, self.adjusted(family), needed
        )
