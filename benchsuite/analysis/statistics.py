"""Statistics as pure functions on arrays. `Strata` hold an array of scores per env, with runs on the last axis."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

Array = NDArray[np.float64]
Strata = Sequence[Array]
LEVEL = 0.95
RESAMPLES = 2000


class Estimate(NamedTuple):
    value: Any
    low: Any
    high: Any


def t_quantile(freedom: Any, alpha: Any = 1 - LEVEL) -> Any:
    return -special.stdtrit(freedom, alpha / 2)


def mean_interval(samples: Array) -> Estimate:
    """The mean over axis 0 with its Student t interval. One sample gets none."""
    count = len(samples)
    mean = samples.mean(0) if count else np.nan
    half = t_quantile(count - 1) * samples.std(0, ddof=1) / np.sqrt(count) if count > 1 else np.nan
    return Estimate(mean, mean - half, mean + half)


class Differences(NamedTuple):
    """An array each, with an entry per pair."""

    difference: Array
    low: Array
    high: Array
    p_value: Array
    seeds_needed: Array


def welch_holm(
    groups: Sequence[Array], first: NDArray[np.intp], second: NDArray[np.intp], family: int | None = None
) -> Differences:
    """Welch's test of `groups[first] - groups[second]`, with Holm's correction over `family` tests (by default, these).

    Each interval has the level at which Holm's method tested its pair, so it leaves out 0 just when `p_value` is below
    5%. `seeds_needed`, per group, would find the observed difference 80% of the time.
    """
    counts = np.array([len(group) for group in groups], float)
    means = np.array([group.mean() if len(group) else np.nan for group in groups])
    variances = np.array([group.var(ddof=1) if len(group) > 1 else np.nan for group in groups])
    with np.errstate(divide="ignore", invalid="ignore"):
        squares = variances / counts
        difference, error = means[first] - means[second], np.sqrt(squares[first] + squares[second])
        freedom = error**4 / (squares[first] ** 2 / (counts[first] - 1) + squares[second] ** 2 / (counts[second] - 1))
        freedom = np.where(error == 0, 1, freedom)
        raw = np.where((error == 0) & (difference == 0), 1, 2 * special.stdtr(freedom, -np.abs(difference) / error))

        order = np.argsort(raw)  # untested pairs, which are NaN, go last
        remaining = np.maximum(1, (family or np.isfinite(raw).sum()) - np.argsort(order))
        adjusted = np.minimum(1, np.maximum.accumulate((raw * remaining)[order]))[np.argsort(order)]
        kept = adjusted >= 1 - LEVEL
        alpha = (1 - LEVEL) / np.where(kept, remaining[kept].max(initial=1), remaining)
        half, z = t_quantile(freedom, alpha) * error, -special.ndtri(alpha / 2)
        needed = np.ceil(
            (z + special.ndtri(0.8)) ** 2 * (variances[first] + variances[second]) / difference**2 + z**2 / 4
        )
    return Differences(
        difference,
        difference - half,
        difference + half,
        adjusted,
        np.maximum(needed, np.minimum(counts[first], counts[second]) + 1),
    )


def interquartile_mean(strata: Strata) -> Any:
    """The mean of the middle half of all runs: a quarter, rounded down, is cut from each end."""
    scores = np.sort(np.concatenate(strata, -1), -1)
    cut = scores.shape[-1] // 4
    return scores[..., cut : scores.shape[-1] - cut].mean(-1)


def mean_over_envs(strata: Strata) -> Any:
    return np.mean([scores.mean(-1) for scores in strata], 0)


def optimality_gap(strata: Strata) -> Any:
    """How far runs fall short of a score of 1, on average."""
    return 1 - mean_over_envs([np.minimum(scores, 1) for scores in strata])


def probability_of_improvement(strata: Strata) -> Any:
    """The chance that a run of X beats a run of Y on a random env, with ties as half. The strata are X's, then Y's."""
    pairs = zip(strata[: len(strata) // 2], strata[len(strata) // 2 :])
    return np.mean([(1 + np.sign(x[..., :, None] - y[..., None, :]).mean((-1, -2))) / 2 for x, y in pairs], 0)


def performance_profile(strata: Strata, thresholds: Array) -> Any:
    """The share of runs above each threshold, on a new last axis."""
    return np.mean([(scores[..., None] > thresholds).mean(-2) for scores in strata], 0)


def bootstrap(
    statistic: Callable[[Strata], Any], strata: Strata, seed: int = 0, resamples: int = RESAMPLES
) -> Estimate:
    """A stratified bootstrap, widened for few seeds.

    Percentiles of resamples can't leave the range of the data, which for 3 seeds misses the truth a quarter of the
    time. So the interval is the estimate plus or minus a t quantile times the resamples' deviation, corrected by n / (n
    - 1). The degrees of freedom are Satterthwaite's, from each env's share of the variance.
    """
    value, fewest = statistic(strata), min(map(len, strata))
    if fewest < 2:
        return Estimate(value, value * np.nan, value * np.nan)
    generator = np.random.default_rng(seed)
    resampled = [generator.choice(scores, (resamples, len(scores))) for scores in strata]
    error = statistic(resampled).std(0) * np.sqrt(fewest / (fewest - 1))
    few = resamples // 10
    fixed = [np.broadcast_to(scores, (few, len(scores))) for scores in strata]
    shares = [
        statistic([*fixed[:index], scores[:few], *fixed[index + 1 :]]).var(0) + 1e-30
        for index, scores in enumerate(resampled)
    ]
    freedom = sum(shares) ** 2 / sum(share**2 / (len(scores) - 1) for share, scores in zip(shares, strata))
    half = t_quantile(freedom) * error
    return Estimate(value, value - half, value + half)


def share_interval(estimate: Estimate, count: int) -> Estimate:
    """Widen a share's interval to Wilson's for `count` runs: when all runs agree, resampling sees no doubt at all."""
    value, z = estimate.value, t_quantile(np.inf)
    center = (value + z**2 / (2 * count)) / (1 + z**2 / count)
    half = z / (1 + z**2 / count) * np.sqrt(value * (1 - value) / count + z**2 / (4 * count**2))
    return Estimate(
        value,
        np.clip(np.minimum(estimate.low, center - half), 0, 1),
        np.clip(np.maximum(estimate.high, center + half), 0, 1),
    )


def gap_interval(strata: Strata, seed: int = 0) -> Estimate:
    """The optimality gap. Runs above 1 show it no variance, so it is widened to what the mean's interval allows."""
    gap, mean = bootstrap(optimality_gap, strata, seed), bootstrap(mean_over_envs, strata, seed)
    low, high = (
        optimality_gap([scores + shift for scores in strata])
        for shift in (mean.high - mean.value, mean.low - mean.value)
    )
    return Estimate(gap.value, np.maximum(0, np.minimum(gap.low, low)), np.maximum(gap.high, high))


def improvement_interval(first: Strata, second: Strata, seed: int = 0) -> Estimate:
    count = sum(min(len(x), len(y)) for x, y in zip(first, second))
    return share_interval(bootstrap(probability_of_improvement, [*first, *second], seed), count)


def profile_interval(strata: Strata, thresholds: Array, seed: int = 0) -> Estimate:
    estimate = bootstrap(lambda scores: performance_profile(scores, thresholds), strata, seed, RESAMPLES // 4)
    return share_interval(estimate, sum(map(len, strata)))
