"""What a table's further columns are: settings, which tell experiments apart, or measurements, which don't."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchsuite.analysis.readers.columns import KNOWN
from benchsuite.analysis.readers.text import canonical

Cells = dict[str, list[Any]]  # by column

MEASUREMENTS = KNOWN | {
    *("score", "return", "reward", "episodereward", "episodelength", "length", "episode", "success", "successrate"),
    *("hour", "hours", "seconds", "runtime", "duration", "fps", "sps"),
}
# A slash alone says nothing: actor/lr is a setting, and losses/value is not.
METRIC_FOLDERS = {"charts", "loss", "losses", "metrics", "time", "timers", "rollout", "system", "diagnostics"}
MIXED_FOLDERS = {"train", "training", "eval", "evaluation", "test", "info"}
MAY_BE_MEASUREMENT = re.compile(
    r"^(std|mean|min|max|final|best|eval|test)|(time|times|seconds|minutes|hours|std|dev|sem|error|loss|length|len"
    r"|score|reward|return|mean|median|min|max)$"
)


def group_rows(keys: Iterable[Hashable]) -> list[list[int]]:
    groups = defaultdict(list)
    for row, key in enumerate(keys):
        groups[key].append(row)
    return list(groups.values())


def varies(cells: Sequence[Any], groups: list[list[int]]) -> bool:
    return any(cells[row] != cells[rows[0]] for rows in groups for row in rows)


def is_measurement(name: str) -> bool:
    """Weights & Biases files its own under an underscore."""
    folder, leaf = _folder_and_leaf(name)
    if name.startswith("_") or canonical(name) in MEASUREMENTS or folder in METRIC_FOLDERS:
        return True
    return folder in MIXED_FOLDERS and leaf in MEASUREMENTS


def _may_be_measurement(name: str) -> bool:
    folder, leaf = _folder_and_leaf(name)
    return folder in MIXED_FOLDERS or leaf in MEASUREMENTS or bool(MAY_BE_MEASUREMENT.search(leaf))


def _folder_and_leaf(name: str) -> tuple[str, str]:
    first, *rest = map(canonical, name.split("/"))
    return (first, rest[-1]) if rest else ("", first)


def split_curves(seeds: list[list[int]], steps: NDArray[np.float64], columns: Cells) -> list[list[int]]:
    """The rows of each run, from the rows of each algorithm, env and seed."""
    rising = [(row, following) for rows in seeds for row, following in pairwise(rows) if steps[following] > steps[row]]
    dividing = [
        cells
        for name, cells in columns.items()
        if not is_measurement(name) and varies(cells, seeds) and _marks_curves(cells, seeds, steps, rising)
    ]
    return [
        [rows[place] for place in part]
        for rows in seeds
        for part in group_rows(tuple(cells[row] for cells in dividing) for row in rows)
    ]


def _marks_curves(
    cells: list[Any], seeds: list[list[int]], steps: NDArray[np.float64], rising: list[tuple[int, int]]
) -> bool:
    """Whether each value of a column has a curve of its own. A metric moves along a curve instead."""
    if rising and all(cells[row] == cells[following] for row, following in rising):
        return True
    parts = [
        (rows, [rows[place] for place in part]) for rows in seeds for part in group_rows(cells[row] for row in rows)
    ]
    if any(isinstance(cell, str) and cell for cell in cells):  # words, unless they are new in each row, as times are
        return any(len(part) > 1 and cells[part[0]] != "" for _, part in parts)
    starts = {rows[0]: steps[rows].min() for rows in seeds}
    return all(steps[part].min() == starts[rows[0]] for rows, part in parts)


def choose_settings(seeds: Sequence[tuple[str, str, int | None]], columns: Cells) -> list[str]:
    """`seeds` has each run's algorithm, env and seed. A column in doubt is a setting, which keeps runs apart."""
    families = group_rows(seed[:2] for seed in seeds)
    settings, doubtful = [], []
    for name, cells in columns.items():
        if is_measurement(name):
            continue
        is_numeric = not any(isinstance(cell, str) and cell for cell in cells)
        if is_numeric and _may_be_measurement(name) and not is_shared(cells, families):
            doubtful.append(name)
        else:
            settings.append(name)
    distinct = set(zip(seeds, *(columns[name] for name in settings)))
    return settings if len(distinct) == len(seeds) else settings + doubtful


def is_shared(cells: list[Any], families: list[list[int]]) -> bool:
    """Whether each value is that of several runs, as a setting's is over seeds."""
    return all(min(Counter(cells[row] for row in rows).values()) > 1 for rows in families)


def doubts(seeds: Sequence[tuple[str, str, int]], settings: Cells, has_steps: bool) -> list[str]:
    """A note for each column that was read as a setting, but may be something else."""
    families = [rows for rows in group_rows(seed[:2] for seed in seeds) if len({seeds[row] for row in rows}) > 1]
    notes = []
    for name, cells in settings.items():
        if families and all(len({cells[row] for row in rows}) == len(rows) for rows in families):
            notes.append(
                f"The column {name!r} differs in every run and was read as a setting. "
                f"If it is none, use pool({name!r})."
            )
        elif not has_steps and any(_counts_up([cells[row] for row in rows]) for rows in group_rows(seeds)):
            notes.append(
                f"The column {name!r} was read as a setting. "
                f"If it counts the steps of curves, pass step_column={name!r}."
            )
    return notes


def _counts_up(cells: list[Any]) -> bool:
    """Whether these are several whole numbers that rise evenly."""
    if len(cells) < 4 or not all(type(cell) is int for cell in cells):
        return False
    return len({after - before for before, after in pairwise(cells)}) == 1 and cells[1] > cells[0]
