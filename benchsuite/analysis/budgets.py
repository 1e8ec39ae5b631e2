"""How long runs trained, and which were cut short."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np

from benchsuite.analysis.groups import Group, by_task
from benchsuite.analysis.run import Run

SHORT = 0.9
EQUAL = 0.95
"""Budgets are rounded up to whole epochs, so those within this ratio count as equal."""


def mark_short(runs: list[Run]) -> list[Run]:
    """A run that ended well before others of its variant, and not by reaching a goal, is `short`."""
    longest: dict[tuple[object, ...], float] = defaultdict(float)
    could_be_cut = []
    for run in runs:
        steps, reason = run.details.get("steps"), run.details.get("stop_reason")
        if steps is None:
            continue
        key = run.key
        if steps > longest[key]:
            longest[key] = steps
        if run.status == "done" and reason in (None, "max_wall_time"):
            could_be_cut.append(run)
    for run in could_be_cut:
        if run.details["steps"] < SHORT * longest[run.key]:
            run.status = "short"
    return runs


def are_unequal(first: Any, second: Any) -> Any:
    """For numbers of steps, or arrays of them. Unknown ones, which are NaN, differ from none."""
    return np.minimum(first, second) < EQUAL * np.maximum(first, second)


def unequal_budgets(groups: Iterable[Group]) -> dict[str, tuple[float, float]]:
    """The fewest and the most steps, for each task whose variants trained for different lengths."""
    found = {}
    for task, members in by_task(groups).items():
        steps = [group.steps for group in members if group.steps > 0]
        if steps and are_unequal(min(steps), max(steps)):
            found[task] = min(steps), max(steps)
    return found
