"""The one place where two groups get a verdict. Every table, plot and page asks here."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from benchsuite.analysis.budgets import are_unequal
from benchsuite.analysis.caveats import unlike_baseline
from benchsuite.analysis.datasets import datasets_of, is_offline
from benchsuite.analysis.groups import Group, is_scored, split
from benchsuite.analysis.significance import ALPHA, Contrasts, Differences, Holm, Indices, Spread, pooled_spread
from benchsuite.analysis.statistics import Samples, describe

MOST_HOLM_PAIRS = 100_000
"""Holm's method tests every pair. Past this many it gives way to Bonferroni's, which needs only their number."""
UNCLEAR = "can't tell"
TOO_FEW_SEEDS = ("needs at least 2 finished seeds each", "needs at least 3 seeds each")


def all_pairs(pools: Sequence[Sequence[int]]) -> tuple[Indices, Indices]:
    """The two sides of each pair within each pool."""
    sides = [np.array(pool, np.intp)[np.array(np.triu_indices(len(pool), 1))] for pool in pools]
    first, second = np.concatenate([np.zeros((2, 0), np.intp), *sides], axis=1)
    return first, second


def as_indices(pairs: Sequence[tuple[int, int]]) -> tuple[Indices, Indices]:
    first, second = np.array(pairs, np.intp).reshape(-1, 2).T
    return first, second


def count_pairs(pools: Sequence[Sequence[int]]) -> int:
    return sum(len(pool) * (len(pool) - 1) // 2 for pool in pools)


class Family:
    """All pairs of `groups` that share a task. A pair is corrected for all of them, whichever ones a table shows.

    `views` counts the families like this one that the same runs offer.
    """

    def __init__(self, groups: list[Group], views: int = 1) -> None:
        self.groups, self.views = groups, views
        self.samples = describe([group.scores for group in groups])
        self.spread = pooled_spread(self.samples, [group.task for group in groups])
        self.places = {group.task: index for index, group in enumerate(groups)}

    @cached_property
    def correction(self) -> Holm:
        testable = [index for index, group in enumerate(self.groups) if sum(map(is_scored, group.runs)) > 1]
        pools = list(split(testable, lambda index: self.groups[index].task).values())
        size = count_pairs(pools)
        if size > MOST_HOLM_PAIRS:
            return Holm(size * self.views)
        return Holm(size * self.views, Contrasts(self.samples, self.spread, *all_pairs(pools)).p_values)

    def test(self, sides: Sequence[Group], samples: Samples, first: Indices, second: Indices) -> Differences:
        places = np.array([self.places[side.task] for side in sides], np.intp)
        spread = Spread(*(part[places] for part in self.spread))
        return Contrasts(samples, spread, first, second).differences(self.correction)


class Judge:
    """Verdicts on a set of runs. Two variants are always judged among all variants, and averages among `pooled`."""

    def __init__(self, variants: Family, pooled: list[Group]) -> None:
        self.variants, self.pooled = variants, pooled

    @cached_property
    def averages(self) -> Family:
        # A grid can be pooled by each of its settings, and each is one more chance of a false verdict.
        settings = {key for group in self.variants.groups for key in group.settings}
        return Family(self.pooled, len(settings) if any(group.settings for group in self.pooled) else 1)

    def verdicts(self, sides: Sequence[Group], first: Indices, second: Indices) -> pd.DataFrame:
        """A row for each pair of `sides`, with the difference `first - second` and a verdict on the first."""

        def both(values: Any, kind: type = float) -> tuple[NDArray[Any], NDArray[Any]]:
            array: NDArray[Any] = np.array(list(values), kind)
            return array[first], array[second]

        samples = describe([side.scores for side in sides])
        averaged = np.logical_or(*both((side.is_average for side in sides), bool))
        numbers = np.array(self.variants.test(sides, samples, first, second))
        if averaged.any():
            numbers[:, averaged] = self.averages.test(sides, samples, first[averaged], second[averaged])
        found = Differences(*numbers)

        clear = found.p_value < ALPHA
        ahead = found.difference * (sides[0].measure.sign if sides else 1) > 0
        survivors = clear & np.where(ahead, *both((side.lost for side in sides), bool))
        behind_a, behind_b = both(side.share_never_reached for side in sides)
        flattered = clear & np.where(ahead, behind_a > behind_b, behind_b > behind_a)
        steps_a, steps_b = both(side.steps for side in sides)
        slack = np.add(*both(side.mean_detail("slack") for side in sides))
        between_rows = clear & (np.abs(found.difference) <= slack)
        other_steps = np.not_equal(*both((is_offline(side.runs[0]) for side in sides), bool))
        other_units = other_steps & bool(sides and sides[0].measure.counts_steps)
        decided = clear & ~survivors & ~flattered & ~between_rows & ~other_units
        doubts = {
            "one's steps are gradient steps, and the other's env steps": other_units,
            "no run reached the threshold": (behind_a == 1) & (behind_b == 1),
            "ahead only on the runs that survived": survivors,
            "ahead, but more of its runs never reached the threshold": flattered,
            "the steps at which they logged may explain it": between_rows,
            TOO_FEW_SEEDS[0]: np.isnan(found.p_value),
            TOO_FEW_SEEDS[1]: np.isnan(found.low),
            "some runs are failed or unfinished": np.logical_or(
                *both((len(side.scored) < len(side.counted) for side in sides), bool)
            ),
        }
        codes_a, codes_b = both(_numbered(side.codes for side in sides))
        cells_a, cells_b = both(_numbered(frozenset(side.cells or ()) for side in sides))
        same_alg = np.equal(*both(_numbered(side.alg for side in sides)))
        datasets_a, datasets_b = both(_numbered(map(datasets_of, sides)))
        differences = {
            "offline against online": other_steps & ~other_units,
            "different datasets": np.abs(datasets_a - datasets_b) > 0,
            "unequal steps": are_unequal(steps_a, steps_b) & ~other_steps,
            "logged at different rates": are_unequal(*both(side.mean_detail("spacing") or np.nan for side in sides)),
            "different code": same_alg & (np.abs(codes_a - codes_b) > 0),
            "other env packages or evaluation than the baseline's": _unlike_baseline(sides, first, second),
            "averaged over different settings": averaged & (np.abs(cells_a - cells_b) > 0),
        }
        counts_a, counts_b = both(samples.size, int)
        return pd.DataFrame(
            {
                "difference": found.difference,
                "low": found.low,
                "high": found.high,
                "p_value": found.p_value,
                "verdict": np.where(decided, np.where(ahead, "better", "worse"), UNCLEAR),
                "seeds_needed": np.where(~clear & np.isfinite(found.seeds_needed), found.seeds_needed, np.nan),
                "n_a": counts_a,
                "n_b": counts_b,
                "steps_a": steps_a,
                "steps_b": steps_b,
                "note": _notes(doubts, differences),
            }
        )


def _unlike_baseline(sides: Sequence[Group], first: Indices, second: Indices) -> NDArray[np.bool_]:
    is_baseline = np.array([side.is_baseline for side in sides], bool)
    found = np.zeros(len(first), bool)
    for pair in (is_baseline[first] != is_baseline[second]).nonzero()[0]:
        runs = sides[first[pair]].runs[0], sides[second[pair]].runs[0]
        found[pair] = bool(unlike_baseline(*sorted(runs, key=lambda run: run.is_baseline)))
    return found


def _numbered(values: Any) -> list[float]:
    """A number for each distinct value, and NaN for an empty one, which is not known to differ from any."""
    numbers: dict[Any, int] = {}
    return [numbers.setdefault(value, len(numbers)) if value else np.nan for value in values]


def _notes(doubts: Mapping[str, Any], differences: Mapping[str, Any]) -> NDArray[np.object_]:
    """For each pair, the first doubt that holds, and every difference."""
    notes = np.select(list(doubts.values()), list(doubts), "").astype(object)
    for text, holds in differences.items():
        notes[holds] = [f"{note}; {text}" if note else text for note in notes[holds]]
    return notes
