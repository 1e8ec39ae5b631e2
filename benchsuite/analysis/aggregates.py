"""Scores across envs, put on one scale first."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from benchsuite.analysis import statistics
from benchsuite.analysis.budgets import are_unequal
from benchsuite.analysis.datasets import is_offline
from benchsuite.analysis.groups import Group, by_task, split
from benchsuite.analysis.measures import Measure
from benchsuite.analysis.run import Run
from benchsuite.analysis.statistics import Array, Strata
from benchsuite.analysis.tasks import published_scale, suite_scale
from benchsuite.errors import BadInput

References = Mapping[str, tuple[float, float]]
MOST_LOST = 0.25
"""The interquartile mean cuts off this share. With more runs lost, it would depend on the score that they are given."""


@dataclass
class Scale:
    """One task's scores at 0 and at 1."""

    zero: float
    one: float
    source: str
    worst: float
    best: float
    """These two among the task's runs."""

    def apply(self, values: Any) -> Any:
        if self.one == self.zero:  # where all runs tie, each is as good as the best
            return np.ones_like(values)
        return (values - self.zero) / (self.one - self.zero)

    @property
    def floor(self) -> float:
        """What a lost run counts as: 0, or the worst run if that is lower."""
        return min(0.0, float(self.apply(self.worst)))


def choose_scale(groups: list[Group], measure: Measure, values: Array, references: References | None) -> Scale:
    """For the one task of `groups`, on which all runs together reached `values`."""
    group = groups[0]
    worst, best = (values.min(), values.max())[:: measure.sign]
    run = group.runs[0]
    given = (references or {}).get(group.task, (references or {}).get(run.env))
    if given is not None:
        if np.shape(given) != (2,) or given[0] == given[1]:
            raise BadInput(f"The reference for {run.env} must be two different numbers, (low, high), not {given!r}.")
        zero, one = given if measure.sign > 0 else sorted(given, reverse=True)
        return Scale(zero, one, "your references", worst, best)
    if of_suite := suite_scale((group.runs[0] for group in groups), measure):
        return Scale(*of_suite, "the suite's random and reference scores", worst, best)
    if published := published_scale(group.task, run, measure):
        return Scale(*published, "random and published scores", worst, best)
    return Scale(worst, best, "the worst and the best run (min-max)", worst, best)


def describe_scales(scales: Mapping[str, Scale]) -> str:
    sources = split(scales, lambda task: scales[task].source)
    if len(sources) == 1:
        return str(next(iter(sources)))
    return "; ".join(f"{source} for {', '.join(tasks)}" for source, tasks in sources.items())


def lost_too_many(counts: Iterable[tuple[int, int]]) -> bool:
    """From the lost and the kept runs of each env. Every env weighs the same."""
    shares = [Fraction(lost, lost + kept) for lost, kept in counts]
    return sum(shares) > MOST_LOST * len(shares)


def with_lost(group: Group, values: Mapping[Run, Any], stand_in: Any) -> Array:
    """A row per seed, in which each lost run counts as `stand_in`."""
    return group.by_seed({**dict.fromkeys(group.lost_runs, stand_in), **values})


@dataclass
class Normalized:
    """By label. Only the labels that have runs on every task have strata."""

    scale: str
    """Where 0 and 1 come from, in words."""
    lowest: float
    highest: float
    """These two span 0, 1 and every score."""
    strata: dict[str, Strata] = field(default_factory=dict)
    """Lost runs are at their task's floor. Labels that lost too many are left out."""
    ranked: dict[str, Strata] = field(default_factory=dict)
    """Lost runs are below all others, for statistics that only ask which run is higher."""
    notes: dict[str, str] = field(default_factory=dict)

    def count_text(self, label: str) -> str:
        return ", ".join(filter(None, [f"n={sum(map(len, self.ranked.get(label, [])))}", self.notes[label]]))


def normalize(groups: list[Group], references: References | None) -> Normalized:
    if len({run.score_kind for group in groups for run in group.finished}) > 1:
        raise BadInput(
            "Some scores are training returns and some evaluation returns. "
            "Keep one kind, as with filter(score_kind='evaluation')."
        )
    scales, fewest_steps = {}, {}
    for task, members in by_task(group for group in groups if group.scored).items():
        scores = np.array([run.score for group in members for run in group.scored])
        scales[task] = choose_scale(members, members[0].measure, scores, references)
        fewest_steps[task] = np.fmin.reduce([group.steps for group in members])

    def stratum(group: Group, ranked: bool) -> Array:
        scale = scales[group.task]
        values = {run: scale.apply(run.score) for run in group.scored}
        return with_lost(group, values, lowest - 1 if ranked else scale.floor)

    lowest = min([0, *(scale.floor for scale in scales.values())])
    highest = max([1, *(float(scale.apply(scale.best)) for scale in scales.values())])
    has_online = not all(is_offline(group.runs[0]) for group in groups)
    result = Normalized(describe_scales(scales), lowest, highest)
    for label, members in split(groups, lambda group: group.label).items():
        ended = {group.task: group for group in members if group.task in scales and (group.scored or group.lost)}
        missing = sum((Counter(group.missing) for group in members), Counter[str]())
        notes = [f"{number} {reason}" for reason, number in missing.items()]
        if never := sum(group.never_reached for group in members):
            notes.append(f"{never} never reached it")
        if any(are_unequal(group.steps, fewest_steps[task]) for task, group in ended.items()):
            notes.append("more steps than others")
        if has_online and is_offline(members[0].runs[0]):
            notes.append("offline, so its steps are gradient steps")
        if absent := [task for task in scales if task not in ended]:
            notes.append(f"no score on {', '.join(absent)}")
        elif scales:
            result.ranked[label] = [stratum(ended[task], ranked=True) for task in scales]
            if lost_too_many((group.lost, len(group.scored)) for group in ended.values()):
                notes.append("over a quarter of its runs are lost")
            else:
                result.strata[label] = [stratum(ended[task], ranked=False) for task in scales]
        result.notes[label] = ", ".join(notes)
    return result


def aggregate(normalized: Normalized, seed: int) -> pd.DataFrame:
    rows = []
    for label, note in normalized.notes.items():
        row: dict[str, object] = {"label": label}
        if strata := normalized.strata.get(label):
            estimates = {
                "iqm": statistics.bootstrap(statistics.interquartile_mean, strata, seed),
                "optimality_gap": statistics.gap_interval(strata, seed),
            }
            for name, estimate in estimates.items():
                row |= dict(zip((name, f"{name}_low", f"{name}_high"), map(float, estimate)))
            row |= {"envs": len(strata), "n": sum(map(len, strata))}
        rows.append(row | {"note": note, "normalized_by": normalized.scale})
    columns = [f"{name}{end}" for name in ("iqm", "optimality_gap") for end in ("", "_low", "_high")]
    return pd.DataFrame(rows, columns=["label", *columns, "envs", "n", "note", "normalized_by"])


def improvements(normalized: Normalized, seed: int) -> pd.DataFrame:
    rows = []
    for (a, first), (b, second) in combinations(normalized.ranked.items(), 2):
        note = "; ".join(f"{label}: {normalized.notes[label]}" for label in (a, b) if normalized.notes[label])
        rows.append((a, b, *map(float, statistics.improvement_interval(first, second, seed)), note))
    return pd.DataFrame(rows, columns=["a", "b", "probability", "low", "high", "note"])
