"""The table of scores: a row per group."""

from collections.abc import Mapping

import pandas as pd

from benchsuite.analysis.caveats import mixed_code, mixed_versions
from benchsuite.analysis.grouping import Pooling
from benchsuite.analysis.groups import Group, by_task, hashable
from benchsuite.analysis.statistics import describe
from benchsuite.experiment.trees import short


def summarize(groups: list[Group], pooling: Mapping[str, Pooling], optimistic: Mapping[Group, str]) -> pd.DataFrame:
    samples = describe([group.scores for group in groups])
    interval = samples.interval()
    failed = [group.missing.get("failed", 0) for group in groups]
    variants = [_variants(group) for group in groups]
    columns = {
        "env": [group.task for group in groups],
        "alg": [group.alg for group in groups],
        "variant": [names[0] if len(names) == 1 else f"{len(names)} pooled" for names in variants],
        "label": [group.label for group in groups],
        "score": interval.value,
        "low": interval.low,
        "high": interval.high,
        "median": samples.median,
        "n": samples.size.astype(int),
        "failed": failed,
        "unfinished": [len(group.counted) - len(group.scored) - number for group, number in zip(groups, failed)],
        "steps": [group.steps for group in groups],
        "note": _notes(groups, pooling, optimistic),
    }
    for key in sorted({key for group in groups for key in group.settings}):
        name = f"settings.{key}" if key in columns else key
        columns[name] = [hashable(group.settings.get(key)) for group in groups]
    return pd.DataFrame(columns)


def _variants(group: Group) -> list[str]:
    if group.cells is None:
        return [group.runs[0].variant]
    return list({run.variant for run in group.counted or group.runs})


def _notes(groups: list[Group], pooling: Mapping[str, Pooling], optimistic: Mapping[Group, str]) -> list[str]:
    other_code = set(mixed_code(groups))
    other_packages = {
        task
        for task, members in by_task(groups).items()
        if mixed_versions(run for group in members for run in group.runs)
    }
    texts = []
    for group in groups:
        notes = []
        # A winner's label leaves out what was tuned, but a reader must still learn what won.
        is_pooled = group.alg in pooling and not group.is_baseline
        if group.counted and is_pooled and len(_variants(group)) == 1:
            settings = group.counted[0].settings
            tuned = sorted(settings.keys() & pooling[group.alg].keys)
            notes.append(", ".join(f"{key}={short(settings[key])}" for key in tuned))
        notes += group.shortfalls()
        notes.append(optimistic.get(group, ""))
        if (group.task, group.alg) in other_code:
            notes += [f"code {code}" for code in sorted(group.codes)]
        if group.task in other_packages:
            notes.append("mixed package versions")
        texts.append("; ".join(filter(None, notes)))
    return texts
