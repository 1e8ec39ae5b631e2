"""Compare folders, such as those of a library before and after a change."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import pandas as pd

from benchsuite.analysis.comparisons import pair_table
from benchsuite.analysis.groups import Group, by_task, hashable, split, varying
from benchsuite.analysis.results import Results
from benchsuite.analysis.significance import ALPHA
from benchsuite.analysis.verdicts import as_indices


class Guard(NamedTuple):
    """Sentences on a comparison with a baseline."""

    losses: list[str]
    blind_spots: list[str]
    """Where a loss could not have been seen."""


def side_by_side(folders: Mapping[str, Results]) -> Results:
    """Runs from different folders are never the same variant, and their labels start with the folder."""
    if len(folders) == 1:
        return next(iter(folders.values()))
    runs = []
    for source, results in folders.items():
        for run in results.records:
            identity = f"{source}/{run.details.get('hash', run.variant)}"
            runs.append(replace(run, details=run.details | {"source": source, "hash": identity}))
    return Results(runs, sum(results.hidden for results in folders.values()))


def against_folder(results: Results, baseline: str) -> pd.DataFrame:
    """Each variant of the other folders against its counterpart in the folder `baseline`."""
    places = {group: index for index, group in enumerate(results.groups)}
    pairs = []
    for groups in by_task(results.groups).values():
        folders = split(groups, lambda group: group.runs[0].details["source"])
        bases = folders.pop(baseline, [])
        for others in folders.values():
            pairs += [(places[other], places[base]) for other, base in _counterparts(others, bases)]
    return pair_table(results.groups, results.judge, *as_indices(sorted(pairs)))


def not_compared(results: Results, table: pd.DataFrame) -> list[Group]:
    compared = {*zip(table.env, table.a), *zip(table.env, table.b)}
    return [group for group in results.groups if (group.task, group.label) not in compared]


def guard(results: Results, table: pd.DataFrame, baseline: str) -> Guard:
    """Judge a table in which `b` is always of the `baseline`, which is a folder or a label."""
    groups = {(group.task, group.label): group for group in results.groups}
    found = Guard([], [] if len(table) else ["Nothing has a counterpart in the baseline."])
    for row in table.itertuples():
        new, old = groups[row.env, row.a], groups[row.env, row.b]
        behind = row.difference * results.measure.sign < 0
        arrivals = f"{_arrived(new)} of its {len(new.scored)} runs reached the threshold"
        arrivals += f", against {_arrived(old)} of {len(old.scored)}"
        if row.verdict == "worse":
            found.losses.append(f"On {row.env}, {row.a} is worse than {row.b}.")
        elif new.lost / len(new.runs) > old.lost / len(old.runs):
            found.losses.append(f"On {row.env}, {row.a} lost {new.lost} of its {len(new.runs)} runs.")
        elif _chance_of_so_few_arrivals(new, old) * len(table) < ALPHA:
            found.losses.append(f"On {row.env}, {row.a} is worse than {row.b}: {arrivals}.")
        elif new.share_never_reached == 1:
            found.blind_spots.append(f"On {row.env}, {row.a} can't be judged against {row.b}: {arrivals}.")
        elif pd.isna(row.low) or (behind and (old.lost or row.p_value < ALPHA)):
            found.blind_spots.append(f"On {row.env}, {row.a} can't be judged against {row.b}: {row.note}.")
    found.blind_spots.extend(_missing(groups, table, baseline))
    return found


def _arrived(group: Group) -> int:
    return len(group.scored) - group.never_reached


def _chance_of_so_few_arrivals(new: Group, old: Group) -> float:
    """Fisher's exact test. A mean can't show this, since it counts a run that never arrives as one that is late."""
    if not new.never_reached:
        return 1
    from scipy.stats import fisher_exact  # it is slow to import

    counts = [[_arrived(group), group.never_reached] for group in (new, old)]
    return float(fisher_exact(counts, alternative="less").pvalue)


def _missing(groups: Mapping[tuple[str, str], Group], table: pd.DataFrame, baseline: str) -> list[str]:
    """Each other folder, or each other label, must meet all that the baseline ran."""
    is_folder = any(group.runs[0].details.get("source") == baseline for group in groups.values())
    sides = {key: group.runs[0].details["source"] if is_folder else group.label for key, group in groups.items()}
    met = {(sides[row.env, row.a], row.env, row.b) for row in table.itertuples()}
    bases = [key for key, side in sides.items() if side == baseline]
    return [
        f"On {env}, {side} has nothing that matches {label}."
        for side in sorted(set(sides.values()) - {baseline})
        for env, label in bases
        if (side, env, label) not in met
    ]


def _counterparts(others: list[Group], bases: list[Group]) -> list[tuple[Group, Group]]:
    """Those with the same algorithm and place in the baseline's grid. Other settings, such as defaults, may differ."""
    if len(bases) == 1 and all(other.alg != bases[0].alg for other in others):
        return [(other, bases[0]) for other in others]
    pairs = []
    for alg, grid in split(bases, lambda group: group.alg).items():
        axes = varying(base.settings for base in grid)
        points = split((other for other in others if other.alg == alg), partial(_point, axes=axes))
        for base in grid:
            near = points.get(_point(base, axes), [])
            same = [other for other in near if other.settings == base.settings]
            pairs += [(other, base) for other in same or near]
    return pairs


def _point(group: Group, axes: list[str]) -> tuple[Any, ...]:
    return bool(group.runs[0].details.get("confirms")), *(hashable(group.settings.get(key)) for key in axes)
