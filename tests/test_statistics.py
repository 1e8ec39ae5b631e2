"""Estimates against worked values and SciPy, and intervals against simulation."""

import numpy as np
import pytest
from scipy import stats

from benchsuite.analysis import statistics

approx = pytest.approx
REPEATS = 400


def test_point_estimates_follow_rliables_definitions():
    x, y = [np.array([0.0, 0.4, 0.8]), np.array([0.5, 1.2, 3.0])], [np.array([0.4, 0.1]), np.array([5.0, 0.0])]
    assert (
        statistics.interquartile_mean(x)
        == approx((0.4 + 0.5 + 0.8 + 1.2) / 4)
        == stats.trim_mean(np.array(x), 0.25, axis=None)
    )
    assert statistics.optimality_gap(x) == approx((1 + 0.6 + 0.2 + 0.5) / 6)
    by_mann_whitney = np.mean([stats.mannwhitneyu(a, b).statistic / 6 for a, b in zip(x, y)])
    assert statistics.probability_of_improvement([*x, *y]) == approx((3.5 / 6 + 3 / 6) / 2) == by_mann_whitney
    assert statistics.performance_profile(x, np.array([-1, 0.4, 1])) == approx([1, 4 / 6, 2 / 6])


def test_t_intervals_and_welch_with_holm_agree_with_scipy():
    groups = [np.array([1.0, 2, 4]), np.array([9.0, 11, 10, 13]), np.array([3.0, 8, 6])]
    assert statistics.mean_interval(groups[0])[1:] == approx(
        tuple(stats.ttest_1samp(groups[0], 0).confidence_interval())
    )
    result = statistics.welch_holm(groups, np.array([0, 0, 1]), np.array([1, 2, 2]))
    tests = [stats.ttest_ind(groups[a], groups[b], equal_var=False) for a, b in ((0, 1), (0, 2), (1, 2))]
    assert tests[0].pvalue < tests[2].pvalue < tests[1].pvalue
    assert result.p_value == approx(
        [3 * tests[0].pvalue, max(tests[1].pvalue, 2 * tests[2].pvalue), 2 * tests[2].pvalue]
    )
    assert (result.low[0], result.high[0]) == approx(tuple(tests[0].confidence_interval(1 - 0.05 / 3)))
    assert list(result.low * result.high > 0) == list(result.p_value < 0.05)


def test_seeds_needed_matches_the_textbook():
    """A difference of one deviation takes 17 per group, at 5% and 80% power."""
    assert (
        statistics.welch_holm(
            [np.array([-1.0, 0, 1]), np.array([0.0, 1, 2])], np.array([0]), np.array([1])
        ).seeds_needed[0]
        == 17
    )


@pytest.mark.parametrize("envs", [1, 8])
@pytest.mark.parametrize("seeds", [3, 5, 10])
def test_intervals_cover_and_equal_variants_are_not_told_apart(seeds, envs):
    generator, threshold = np.random.default_rng([seeds, envs]), np.array([0.8])
    means, deviations = np.linspace(0.9, 0.3, envs)[:, None], np.linspace(0.2, 0.05, envs)[:, None]

    def draw(count, shift=0.0):
        return list(generator.normal(means + shift, deviations, (envs, count)))

    population = draw(200_000)
    truths = {
        "mean": means[0, 0],
        "iqm": statistics.interquartile_mean(population),
        "gap": statistics.optimality_gap(population),
        "profile": statistics.performance_profile(population, threshold),
        "improvement": stats.norm.cdf(0.1 / deviations / 2**0.5).mean(),
    }
    covered = dict.fromkeys(truths, 0)
    for _ in range(REPEATS):
        x = draw(seeds)
        estimates = {
            "mean": statistics.mean_interval(x[0]),
            "iqm": statistics.bootstrap(statistics.interquartile_mean, x),
            "gap": statistics.gap_interval(x),
            "profile": statistics.profile_interval(x, threshold),
            "improvement": statistics.improvement_interval(x, draw(seeds, -0.1)),
        }
        for name, estimate in estimates.items():
            covered[name] += np.all((estimate.low <= truths[name]) & (truths[name] <= estimate.high)) / REPEATS
    first, second = np.array(
        [(env + a * envs, env + b * envs) for env in range(envs) for a, b in ((0, 1), (0, 2), (1, 2))]
    ).T
    alarms = np.mean(
        [
            (statistics.welch_holm(draw(seeds) + draw(seeds) + draw(seeds), first, second).p_value < 0.05).any()
            for _ in range(2000)
        ]
    )
    print(seeds, envs, {name: round(float(share), 3) for name, share in covered.items()}, "false alarms", alarms)
    assert min(covered.values()) >= 0.9 and alarms <= 0.07
