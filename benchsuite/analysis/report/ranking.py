"""The order of variants in the page, and the verdicts on their pairs."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from benchsuite.analysis.groups import Group, by_task
from benchsuite.analysis.report.packing import pack
from benchsuite.analysis.verdicts import Judge, as_indices

MOST_PAIRS = 20_000
"""Past this many, the page holds only the pairs that have one of each env's first variants."""


def ranked(groups: Iterable[Group]) -> list[Group]:
    """Env by env, from the best score down. Lost runs earn a caution, and not the last place, where nobody looks."""
    return [group for members in by_task(groups).values() for group in sorted(members, key=strength, reverse=True)]


def strength(group: Group) -> tuple[bool, float, float, bool]:
    is_scored, is_whole, reached, score = group.merit
    return is_scored, reached, score, is_whole


def against(judge: Judge, first: Group, others: list[Group]) -> pd.DataFrame:
    """A row for each of `others`, with the verdict on `first`."""
    return judge.verdicts([first, *others], *as_indices([(0, place + 1) for place in range(len(others))]))


def pack_pairs(groups: list[Group], judge: Judge) -> str:
    """`groups` are ranked. Each pair is there once, with the one that ranks higher as `first`."""
    places = {group: place for place, group in enumerate(groups)}
    tasks = [[places[group] for group in members] for members in by_task(groups).values()]
    pairs: list[tuple[int, int]] = []
    for rank in range(max(map(len, tasks), default=0)):
        if len(pairs) > MOST_PAIRS:
            break
        pairs += [(members[rank], other) for members in tasks for other in members[rank + 1 :]]
    first, second = as_indices(pairs)
    table = judge.verdicts(groups, first, second)
    arrays = {name: table[name].to_numpy(float) for name in ("difference", "low", "high", "p_value", "seeds_needed")}
    arrays |= {"first": first.astype(np.uint32), "second": second.astype(np.uint32)}
    return pack({"verdict": table.verdict.tolist(), "note": table.note.tolist()}, arrays)
