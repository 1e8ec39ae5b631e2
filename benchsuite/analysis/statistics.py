"""Statistics as pure functions on arrays. `Strata` hold an array of scores per env, with runs on the last axis."""

import math
from collections.abc import Callable, Mapping, Sequence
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


class Samples(NamedTuple):
    """An array each, with an entry per sample. What a sample is too small for is NaN."""

    size: Array
    mean: Array
    variance: Array
    median: Array
    lowest: Array
    highest: Array

    def take(self, indices: NDArray[np.intp]) -> "Samples":
        return Samples(*(part[indices] for part in self))

    def interval(self) -> Estimate:
        """The means with their Student t intervals."""
        counts, places = np.unique(self.size, return_inverse=True)
        half = t_quantile(counts - 1)[places] * np.sqrt(self.variance / np.maximum(self.size, 1))
        return Estimate(self.mean, self.mean - half, self.mean + half)


def describe(samples: Sequence[Array]) -> Samples:
    """Many samples of any sizes, at once."""
    counts = np.array([len(sample) for sample in samples], np.intp)
    owners = np.repeat(np.arange(len(counts)), counts)
    values = np.concatenate([np.zeros(0), *samples])
    ordered = np.append(values[np.lexsort((values, owners))], np.nan)
    starts = counts.cumsum() - counts

    def at(places: Any) -> Array:
        return ordered[np.where(counts > 0, starts + places, -1)]

    lowest, highest = at(0), at(counts - 1)
    sums = np.bincount(owners, values, len(counts))
    mean = np.clip(sums / np.maximum(counts, 1), lowest, highest)  # so that equal scores have exactly no variance
    squares = np.bincount(owners, (values - mean[owners]) ** 2, len(counts))
    variance = squares / np.where(counts > 1, counts - 1, np.nan)
    median = (at((counts - 1) // 2) + at(counts // 2)) / 2
    return Samples(counts.astype(float), mean, variance, median, lowest, highest)


def balance(cells: Sequence[Mapping[int, Any]]) -> Array:
    """A row per seed, from each cell's values by seed, such that every cell weighs the same in their mean.

    Where all cells have the same seeds, a row is that seed's mean. Otherwise a plain mean would mistake a seed's cells
    for its luck. So a row is the mean of the cells plus the seed's residuals, which are scaled so that the rows have
    the cluster-robust (CR2) standard error. A cell with one seed has no residual, and is held against the mean.
    """
    seeds = sorted({seed for cell in cells for seed in cell})
    means = [sum(cell.values()) / len(cell) for cell in cells]
    mean = sum(means) / len(cells)
    residuals = dict.fromkeys(seeds, 0 * mean)
    for cell, cell_mean in zip(cells, means):
        if len(cell) > 1:
            center = cell_mean
            scale = math.sqrt(len(seeds) * (len(seeds) - 1) / (len(cell) * (len(cell) - 1))) / len(cells)
        else:
            center = mean
            scale = len(seeds) / len(cells)
        for seed, value in cell.items():
            residuals[seed] = residuals[seed] + scale * (value - center)
    rows = np.array(list(residuals.values()), float)
    return np.asarray(mean + (rows - rows.mean(0)))


def interquartile_mean(strata: Strata) -> Any:
    """The mean of the middle half of all runs, in which every env weighs the same.

    With equally many runs on each env, the quarter that is cut from each end is rounded down to whole runs.
    """
    sizes = [scores.shape[-1] for scores in strata]
    scores = np.concatenate(strata, -1)
    if len(set(sizes)) == 1:
        cut = sum(sizes) // 4
        return np.sort(scores, -1)[..., cut : sum(sizes) - cut].mean(-1)
    order = np.argsort(scores, -1)
    weights = np.repeat([1 / (size * len(sizes)) for size in sizes], sizes)[order]
    above = weights.cumsum(-1)
    inside = np.clip(above, 0.25, 0.75) - np.clip(above - weights, 0.25, 0.75)
    return np.average(np.take_along_axis(scores, order, -1), -1, inside)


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


def effective_count(sizes: Sequence[int]) -> float:
    """How many runs of equal weight say as much as envs of equal weight with these numbers of runs."""
    return len(sizes) ** 2 / sum(1 / size for size in sizes)


def share_interval(estimate: Estimate, count: float) -> Estimate:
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
    count = effective_count([min(len(x), len(y)) for x, y in zip(first, second)])
    return share_interval(bootstrap(probability_of_improvement, [*first, *second], seed), count)


def profile_interval(strata: Strata, thresholds: Array, seed: int = 0) -> Estimate:
    estimate = bootstrap(lambda scores: performance_profile(scores, thresholds), strata, seed, RESAMPLES // 4)
    return share_interval(estimate, effective_count([len(scores) for scores in strata]))
