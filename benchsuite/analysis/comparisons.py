"""Which pairs of groups a comparison shows."""

import pandas as pd

from benchsuite.analysis.groups import Group, split
from benchsuite.analysis.significance import Indices
from benchsuite.analysis.verdicts import Judge, all_pairs, as_indices, count_pairs
from benchsuite.errors import BadInput, suggest

MOST_PAIRS = 1_000_000
MOST_PAIRS_TO_READ = 28
"""Per env, which is eight variants. With more, a reader is shown each against the best."""


def compare(groups: list[Group], judge: Judge, baseline: str | None) -> pd.DataFrame:
    """All pairs within each task, or each group against the one labelled `baseline`, or against the "best"."""
    labels = {group.label for group in groups}
    tasks = _tasks(groups)
    pairs = []
    if baseline is None:
        if count_pairs(tasks) > MOST_PAIRS:
            raise BadInput(
                f"That is {count_pairs(tasks):,} pairs, and the limit is {MOST_PAIRS:,}. "
                "Filter first, or use compare(baseline='best')."
            )
        return pair_table(groups, judge, *all_pairs(tasks))
    if baseline in labels:
        for members in tasks:
            for base in (index for index in members if groups[index].label == baseline):
                pairs += [(other, base) for other in members if other != base]
    elif baseline == "best":
        for members in tasks:
            best, *others = sorted(members, key=lambda index: groups[index].merit, reverse=True)
            pairs += [(best, other) for other in others]
    else:
        raise BadInput(f"No variant is labelled {baseline!r}. {suggest(str(baseline), labels)}")
    return pair_table(groups, judge, *as_indices(pairs))


def pair_table(groups: list[Group], judge: Judge, first: Indices, second: Indices) -> pd.DataFrame:
    names = {
        "env": [groups[index].task for index in first],
        "a": [groups[index].label for index in first],
        "b": [groups[index].label for index in second],
    }
    return pd.concat([pd.DataFrame(names, dtype=str), judge.verdicts(groups, first, second)], axis=1)


def readable_baseline(groups: list[Group]) -> str | None:
    """None, which shows all pairs, while those are few enough to read."""
    return "best" if any(count_pairs([members]) > MOST_PAIRS_TO_READ for members in _tasks(groups)) else None


def _tasks(groups: list[Group]) -> list[list[int]]:
    return list(split(range(len(groups)), lambda index: groups[index].task).values())
