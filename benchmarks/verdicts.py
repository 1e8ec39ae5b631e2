"""Simulate how often identical variants get a verdict, and how often a true difference is found.

It prints the figures of docs/statistics.md, and exits with 1 if a rate in the first table is above 7%.
"""

import argparse
import sys
from collections.abc import Callable, Sequence
from itertools import combinations

import numpy as np
from scipy import special

from benchsuite.analysis.significance import ALPHA, Contrasts, Holm, pooled_spread
from benchsuite.analysis.statistics import describe

MOST_FALSE = 0.07
VARIANTS = (2, 6, 20)
SEEDS = (2, 3, 5, 10)
Shape = tuple[int, ...]
SCORES: dict[str, Callable[[np.random.Generator, Shape], np.ndarray]] = {
    "Normal": lambda random, shape: random.normal(size=shape),
    "Lognormal": lambda random, shape: random.lognormal(size=shape),
    "0 or 1, evenly": lambda random, shape: 1.0 * (random.random(shape) < 0.5),
    "0 or 1, 90% ones": lambda random, shape: 1.0 * (random.random(shape) < 0.9),
    "Two plateaus": lambda random, shape: (random.random(shape) < 0.5) + random.normal(0, 0.03, shape),
    "Ceiling, 20% collapse": lambda random, shape: np.where(
        random.random(shape) < 0.2, random.uniform(9, 200, shape), 500
    ),
}


def clear_pairs(scores: Sequence[np.ndarray], envs: int = 1) -> tuple[np.ndarray, np.ndarray]:
    """Which pairs are clear by our test, and by Welch's alone, with a row per table.

    `scores` has an array per variant, with a row of seeds for each env of each table. The first pair is that of the
    first two variants. A table holds a verdict under Holm's correction just when it does under Bonferroni's.
    """
    rows, variants = len(scores[0]), len(scores)
    samples = describe([seeds for row in zip(*scores) for seeds in row])
    pairs = np.array(list(combinations(range(variants), 2)))
    first, second = (pairs + variants * np.arange(rows)[:, None, None]).reshape(-1, 2).T
    spread = pooled_spread(samples, np.repeat(np.arange(rows), variants).tolist())
    family = Holm(envs * len(pairs))
    ours = Contrasts(samples, spread, first, second).adjusted(family) < ALPHA

    a, b = samples.take(first), samples.take(second)
    square_a, square_b = a.variance / a.size, b.variance / b.size
    with np.errstate(divide="ignore", invalid="ignore"):
        freedom = (square_a + square_b) ** 2 / (square_a**2 / (a.size - 1) + square_b**2 / (b.size - 1))
        t = np.abs(a.mean - b.mean) / np.sqrt(square_a + square_b)
    welch = family.adjust(2 * special.stdtr(np.nan_to_num(freedom, nan=1), -t)) < ALPHA
    return ours.reshape(-1, family.size), welch.reshape(-1, family.size)


def false_verdicts(
    kind: str, seeds: Sequence[int], repeats: int, deviations: Sequence[float] | None = None, envs: int = 1
) -> float:
    """The share of tables with any verdict. `seeds` and `deviations` have an entry per variant."""
    random = np.random.default_rng([list(SCORES).index(kind), envs, *seeds])
    scales = deviations or [1] * len(seeds)
    scores = [scale * SCORES[kind](random, (repeats * envs, count)) for count, scale in zip(seeds, scales)]
    return float(clear_pairs(scores, envs)[0].any(1).mean())


def power(variants: int, seeds: int, lead: float, repeats: int, last_deviation: float = 1) -> tuple[float, float]:
    """How often the first variant's lead on the second is found, by our test and by Welch's alone."""
    scores = np.random.default_rng([variants, seeds]).normal(size=(variants, repeats, seeds))
    scores[-1] *= last_deviation
    scores[0] += lead
    ours, welch = clear_pairs(list(scores))
    return float(ours[:, 0].mean()), float(welch[:, 0].mean())


def show(title: str, columns: Sequence[str], rows: dict[str, Sequence[str]]) -> None:
    print(f"\n| {title} | {' | '.join(columns)} |\n|---|{'---:|' * len(columns)}")
    for name, cells in rows.items():
        print(f"| {name} | {' | '.join(cells)} |")


def show_rates(title: str, columns: Sequence[str], rates: dict[str, list[float]]) -> float:
    show(title, columns, {name: [f"{100 * rate:.1f}" for rate in row] for name, row in rates.items()})
    return max(map(max, rates.values()))


def main(repeats: int) -> float:
    """Print every table, and return the highest rate in the first."""
    sizes = [(variants, seeds) for variants in VARIANTS for seeds in SEEDS]
    rates = {kind: [false_verdicts(kind, [seeds] * count, repeats) for count, seeds in sizes] for kind in SCORES}
    worst = show_rates("Variants by seeds", [f"{count}x{seeds}" for count, seeds in sizes], rates)

    uneven = [(few, many, count) for few, many in ((2, 10), (3, 5), (3, 10)) for count in VARIANTS]
    rates = {
        kind: [false_verdicts(kind, [few, many] * (count // 2), repeats) for few, many, count in uneven]
        for kind in SCORES
    }
    for name, deviations in (("fewer", [4, 1]), ("more", [1, 4])):
        rates[f"Normal, 4 times as wide with {name} seeds"] = [
            false_verdicts("Normal", [few, many] * (count // 2), repeats, deviations * (count // 2))
            for few, many, count in uneven
        ]
    columns = [f"{count}x({few}, {many})" for few, many, count in uneven]
    show_rates("Variants by unequal seeds", columns, rates)

    rates = {
        f"Normal, {name} 4 times as wide": [
            false_verdicts("Normal", [seeds] * count, repeats, [4 if is_wide(place) else 1 for place in range(count)])
            for count, seeds in sizes
        ]
        for name, is_wide in (("one", lambda place: place == 0), ("half", lambda place: place % 2))
    }
    show_rates("Unequal variances", [f"{count}x{seeds}" for count, seeds in sizes], rates)

    small = [(count, seeds) for count in (2, 6) for seeds in SEEDS]
    rates = {
        kind: [false_verdicts(kind, [seeds] * count, repeats, envs=8) for count, seeds in small] for kind in SCORES
    }
    show_rates("On eight envs", [f"{count}x{seeds}" for count, seeds in small], rates)

    def cell(*arguments: float) -> str:
        ours, welch = power(*arguments)
        return f"{100 * ours:.0f} ({100 * welch:.0f})"

    rows = {f"{lead} deviations": [cell(*size, lead, repeats) for size in sizes] for lead in (1, 2, 4, 8)}
    rows["8, beside a variant 10 times as wide"] = [
        cell(*size, 8, repeats, 10) if size[0] > 2 else "" for size in sizes
    ]
    show("True lead", [f"{count}x{seeds}" for count, seeds in sizes], rows)
    return worst


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=10_000, help="tables per cell")
    sys.exit(main(parser.parse_args().repeats) > MOST_FALSE)
