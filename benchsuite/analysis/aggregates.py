"""Scores across envs, put on one scale first."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd

from benchsuite.analysis import statistics
from benchsuite.analysis.groups import Group, split
from benchsuite.errors import BadInput

References = Mapping[str, tuple[float, float]]

# A random policy's score, and the best algorithm's after 10M steps. Gronauer, Gottwald and Diepold,
# "The Successful Ingredients of Policy Gradient Algorithms", IJCAI 2021, technical appendix, tables 1 to 4.
PUBLISHED: References = {
    "HalfCheetahBulletEnv-v0": (-1266, 3158),
    "AntBulletEnv-v0": (369, 3609),
    "HopperBulletEnv-v0": (20, 2729),
    "Walker2DBulletEnv-v0": (17, 2614),
    "HumanoidBulletEnv-v0": (-33, 2376),
    "ReacherBulletEnv-v0": (-12.8, 22.6),
    "PusherBulletEnv-v0": (-210, -139),
    "KukaBulletEnv-v0": (-2627, -1842),
}


@dataclass
class Normalized:
    strata: dict[str, statistics.Strata]
    """By label, for those that have scores on every task."""
    notes: dict[str, str]
    """By label: the runs that are missing, or why it has no strata."""
    scale: str
    """Where 0 and 1 come from, in words."""


def normalize(groups: list[Group], references: References | None) -> Normalized:
    if len({run.score_kind for group in groups for run in group.finished}) > 1:
        raise BadInput(
            "Some scores are training returns and some evaluation returns. "
            "Keep one kind, as with filter(score_kind='evaluation')."
        )
    bounds, sources = {}, {}
    for task, members in split((group for group in groups if len(group.scores)), lambda group: group.task).items():
        scores, env = np.concatenate([group.scores for group in members]), members[0].runs[0].env
        given = (references or {}).get(task) or (references or {}).get(env)
        if given is not None and (np.shape(given) != (2,) or given[0] == given[1]):
            raise BadInput(f"The reference for {env} must be two different numbers, (low, high), not {given!r}.")
        bounds[task] = given or PUBLISHED.get(task) or (scores.min(), scores.max())
        sources[task] = (
            "your references"
            if given
            else "random and published scores"
            if task in PUBLISHED
            else "the lowest and highest run (min-max)"
        )
    by_source = split(sources, sources.get)
    scale = "; ".join(
        f"{source} for {', '.join(tasks)}" if len(by_source) > 1 else source for source, tasks in by_source.items()
    )

    result = Normalized({}, {}, scale)
    for label, members in split(groups, lambda group: group.label).items():
        scored = {group.task: group.scores for group in members if len(group.scores)}
        missing = sum((group.missing for group in members[1:]), members[0].missing)
        notes = [f"{number} {status}" for status, number in missing.items()]
        if absent := [task for task in bounds if task not in scored]:
            notes.append(f"no score on {', '.join(absent)}")
        elif bounds:  # where all runs tie, each is as good as the best
            result.strata[label] = [
                (scored[task] - low) / (high - low) if high != low else np.ones_like(scored[task])
                for task, (low, high) in bounds.items()
            ]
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
    for (a, first), (b, second) in combinations(normalized.strata.items(), 2):
        note = "; ".join(f"{label}: {normalized.notes[label]}" for label in (a, b) if normalized.notes[label])
        rows.append((a, b, *map(float, statistics.improvement_interval(first, second, seed)), note))
    return pd.DataFrame(rows, columns=["a", "b", "probability", "low", "high", "note"])
