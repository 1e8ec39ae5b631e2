"""Estimates against worked values and SciPy, and intervals against simulation."""

import runpy

import numpy as np
import pytest
from scipy import stats
from support import ROOT

from benchsuite.analysis import statistics
from benchsuite.analysis.significance import Contrasts, Holm, pooled_spread

approx = pytest.approx
REPEATS = 400
SIMULATION = runpy.run_path(str(ROOT / "benchmarks/verdicts.py"))


def differences(groups, first, second, pools=None):
    samples = statistics.describe([np.array(group, float) for group in groups])
    spread = pooled_spread(samples, pools or [0] * len(groups))
    contrasts = Contrasts(samples, spread, np.array(first), np.array(second))
    return contrasts.differences(Holm(len(first), contrasts.p_values))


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


def test_the_interquartile_mean_of_uneven_envs_is_that_of_their_runs_repeated_to_equal_numbers():
    few, many = np.array([0.1, 0.7, 2.0]), np.array([0.0, 0.3, 0.5, 0.9])
    repeated = np.concatenate([few.repeat(4), many.repeat(3)])
    assert statistics.interquartile_mean([few, many]) == approx(stats.trim_mean(repeated, 0.25))


def test_t_intervals_and_welch_with_holm_agree_with_scipy():
    groups = [np.array([1.0, 2, 4]), np.array([9.0, 11, 14]), np.array([3.0, 8, 6])]
    expected = tuple(stats.ttest_1samp(groups[0], 0).confidence_interval())
    assert statistics.mean_interval(groups[0])[1:] == approx(expected)
    assert [part[0] for part in statistics.describe(groups).interval()[1:]] == approx(expected)
    result = differences(groups, [0, 0, 1], [1, 2, 2])
    tests = [stats.ttest_ind(groups[a], groups[b], equal_var=False) for a, b in ((0, 1), (0, 2), (1, 2))]
    assert tests[0].pvalue < tests[2].pvalue < tests[1].pvalue
    assert result.p_value == approx(
        [3 * tests[0].pvalue, max(tests[1].pvalue, 2 * tests[2].pvalue), 2 * tests[2].pvalue]
    )
    assert (result.low[0], result.high[0]) == approx(tuple(tests[0].confidence_interval(1 - 0.05 / 3)))
    assert list(result.low * result.high > 0) == list(result.p_value < 0.05)


def test_seeds_that_agree_by_luck_are_held_to_the_spread_of_the_other_variants():
    """The pooled variance is 1/6 on 8 degrees of freedom, so t is 3."""
    result = differences([[1, 1, 1], [0, 0, 0], [0, 1, 1], [0, 0, 1]], [0], [1])
    assert result.p_value[0] == approx(2 * stats.t.sf(3, 8))


def test_no_p_value_is_below_the_chance_of_such_coin_tosses():
    two, three = (differences([[1] * seeds, [0] * seeds], [0], [1]) for seeds in (2, 3))
    assert (two.p_value[0], three.p_value[0]) == (2 / 2**4, 2 / 2**6)
    assert np.isnan(two.low[0]) and two.seeds_needed[0] == 3


def test_seeds_needed_matches_the_textbook():
    """A difference of one deviation takes 17 per group, at 5% and 80% power."""
    assert differences([[-1, 0, 1], [0, 1, 2]], [0], [1]).seeds_needed[0] == 17


@pytest.mark.parametrize("kind", SIMULATION["SCORES"])
def test_identical_variants_seldom_get_a_verdict(kind):
    """benchmarks/verdicts.py has more seeds and repeats."""
    for variants, seeds, repeats in ((2, 2, 1000), (2, 3, 2000), (6, 2, 500), (6, 3, 500), (6, 5, 300), (20, 3, 100)):
        assert SIMULATION["false_verdicts"](kind, [seeds] * variants, repeats) <= 0.07


@pytest.mark.parametrize(("variants", "seeds", "lead"), [(2, 3, 3), (2, 5, 2), (6, 5, 3), (6, 10, 2)])
def test_normal_scores_are_told_apart_about_as_often_as_by_welch_alone(variants, seeds, lead):
    ours, welch = SIMULATION["power"](variants, seeds, lead, 500)
    assert welch > 0.5 and ours > welch - 0.03


def test_cells_weigh_the_same_whatever_seeds_they_have():
    assert statistics.balance([{0: 1, 1: 3}, {0: 101, 1: 107}]) == approx([51, 55])
    uneven = statistics.balance([{0: 0, 1: 1, 2: 2}, {0: 100, 1: 102}])
    assert uneven.mean() == approx(51) and uneven.std() < 2
    assert statistics.balance([{0: 1}, {0: 3}, {1: 10}, {1: 20}]) == approx([2, 15])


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
    pools = list(range(envs)) * 3
    alarms = np.mean(
        [
            (differences(draw(seeds) + draw(seeds) + draw(seeds), first, second, pools).p_value < 0.05).any()
            for _ in range(2000)
        ]
    )
    print(seeds, envs, {name: round(float(share), 3) for name, share in covered.items()}, "false alarms", alarms)
    assert min(covered.values()) >= 0.9 and alarms <= 0.07
