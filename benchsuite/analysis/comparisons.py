"""Which groups differ, and which settings matter."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from benchsuite.analysis.aggregates import PUBLISHED
from benchsuite.analysis.groups import Group, hashable, sort_key, split
from benchsuite.analysis.statistics import LEVEL, welch_holm
from benchsuite.errors import BadInput, suggest

MOST_PAIRS = 1_000_000


def compare(groups: list[Group], baseline: str | None) -> pd.DataFrame:
    """All pairs within each task, or each group against the one labelled `baseline`, or against the "best"."""
    labels = {group.label for group in groups}
    if baseline not in (None, "best", *labels):
        raise BadInput(f"No variant is labelled {baseline!r}. {suggest(str(baseline), labels)}")
    tasks = list(split(range(len(groups)), lambda index: groups[index].task).values())
    all_pairs = sum(len(members) * (len(members) - 1) // 2 for members in tasks)
    if baseline is None and all_pairs > MOST_PAIRS:
        raise BadInput(
            f"That is {all_pairs:,} pairs, and the limit is {MOST_PAIRS:,}. "
            "Filter first, or use compare(baseline='best')."
        )
    pairs: list[tuple[int, int]] = []
    for members in tasks:
        ranked = sorted(members, key=lambda index: groups[index].merit, reverse=True)
        if baseline is None:
            pairs += [(first, second) for place, first in enumerate(members) for second in members[place + 1 :]]
        elif baseline in labels:
            pairs += [
                (other, base)
                for base in members
                if groups[base].label == baseline
                for other in members
                if other != base
            ]
        else:
            pairs += [(ranked[0], other) for other in ranked[1:]]
    # The best was picked after looking at all pairs, so all of them count in the correction.
    table = verdicts(groups, pairs, all_pairs if baseline is not None and baseline not in labels else None)
    names = {
        "env": [groups[first].task for first, _ in pairs],
        "a": [groups[first].label for first, _ in pairs],
        "b": [groups[second].label for _, second in pairs],
    }
    return pd.concat([pd.DataFrame(names), table], axis=1)


def verdicts(groups: list[Group], pairs: list[tuple[int, int]], family: int | None = None) -> pd.DataFrame:
    first, second = np.array(pairs, np.intp).reshape(-1, 2).T
    table = pd.DataFrame(welch_holm([group.scores for group in groups], first, second, family)._asdict())
    losses = np.array([group.has_losses for group in groups], bool)
    counts = np.array([len(group.scores) for group in groups])
    clear, ahead = table.p_value < 1 - LEVEL, table.difference > 0
    survivors = clear & np.where(ahead, losses[first], losses[second])
    table.insert(4, "verdict", np.where(clear & ~survivors, np.where(ahead, "better", "worse"), "can't tell"))
    table["seeds_needed"] = table.seeds_needed.where(~clear & np.isfinite(table.seeds_needed))
    table["n_a"], table["n_b"] = counts[first], counts[second]
    incomplete = np.array([bool(group.missing) for group in groups], bool)
    reasons = {
        "ahead only on the runs that survived": survivors,
        "needs at least 2 finished seeds each": table.p_value.isna(),
        "some runs are failed or unfinished": incomplete[first] | incomplete[second],
    }
    table["note"] = np.select(list(reasons.values()), list(reasons), "")
    return table


def effects(groups: list[Group], settings: list[str], baselines: Mapping[str, Any]) -> pd.DataFrame:
    """Each value of each setting against its baseline or lowest, per task and algorithm, pooled over the rest."""
    levels: list[Group] = []
    pairs, rows = [], []
    for (task, alg), members in split(groups, lambda group: (group.task, group.runs[0].alg)).items():
        runs = [run for group in members for run in group.runs]
        for setting in settings:
            by_value = split(
                (run for run in runs if setting in run.settings), lambda run, key=setting: hashable(run.settings[key])
            )
            values, base = sorted(by_value, key=sort_key), len(levels)
            if setting in baselines and values:
                if (baseline := hashable(baselines[setting])) not in values:
                    raise BadInput(f"No run of {alg} on {task} has {setting}={baseline!r}.")
                values.insert(0, values.pop(values.index(baseline)))
            levels += [Group(task, "", {}, by_value[value]) for value in values]
            for offset, value in enumerate(values[1:], 1):
                pairs.append((base + offset, base))
                room = levels[base].mean - PUBLISHED[task][0] if task in PUBLISHED else np.nan
                row: dict[str, Any] = {
                    "env": task,
                    "alg": alg,
                    "setting": setting,
                    "value": value,
                    "baseline": values[0],
                }
                rows.append(
                    row
                    | {
                        "score": levels[base + offset].mean,
                        "baseline_score": levels[base].mean,
                        "room": room if room > 0 else np.nan,
                    }
                )
    if not rows:
        raise BadInput(
            f"{' or '.join(settings) or 'No setting'} {'does not vary' if settings else 'varies'} within an algorithm "
            "and env."
        )
    table = pd.concat(
        [
            pd.DataFrame(rows, dtype=object).astype(dict.fromkeys(("score", "baseline_score", "room"), float)),
            verdicts(levels, pairs),
        ],
        axis=1,
    )
    table.insert(9, "relative", table.difference / table.room)
    return table.drop(columns="room")
