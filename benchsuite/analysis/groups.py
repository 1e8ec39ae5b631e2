"""A group: runs that may be averaged."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from benchsuite.analysis.measures import Measure
from benchsuite.analysis.run import Run
from benchsuite.analysis.statistics import Array, balance
from benchsuite.experiment.settings import RunSettings

LOST = ("failed", "dead", "short", "unscored")
"""Runs that ended without a score. They may be the bad ones, so the rest flatter their variant."""
Cells = dict[Hashable, list[Run]]
"""Runs by the values of the settings that are averaged over."""


def is_scored(run: Run) -> bool:
    return run.status == "done" and not math.isnan(run.score)


def standing(run: Run) -> str:
    """Its status, but `unscored` if it is done and has no score."""
    return "unscored" if run.status == "done" and math.isnan(run.score) else run.status


def code_of(run: Run) -> str | None:
    """A short name for the code that made a run. Older runs and other tools' have none."""
    code = run.details.get("code")
    return None if code is None else str(code)[:6]


@dataclass(eq=False)
class Group:
    """The seeds of one variant or, on request, of several pooled ones."""

    task: str
    """The env, with whatever makes its scores a different thing from other scores on that env."""
    label: str
    """Only what varies. It is the same on every env."""
    settings: dict[str, Any]
    runs: list[Run]
    measure: Measure
    cells: Cells | None = None
    """Of a pooled group, the runs that its rivals can match."""

    def __post_init__(self) -> None:
        self.alg = self.runs[0].alg
        self.is_baseline = self.runs[0].is_baseline
        self.counted = self.runs if self.cells is None else [run for cell in self.cells.values() for run in cell]
        self.scored = [run for run in self.counted if is_scored(run)]
        self.missing: dict[str, int] = {}
        """How many runs have no part in the score, by reason."""
        if len(self.scored) < len(self.counted):
            self.missing.update(Counter(standing(run) for run in self.counted if not is_scored(run)))
        if len(self.counted) < len(self.runs):
            self.missing["unmatched"] = len(self.runs) - len(self.counted)

        if self.cells is None:
            self.scores = np.array([run.score for run in self.scored], float)
        else:
            self.scores = self.by_seed({run: run.score for run in self.scored})
        self.mean = _mean(self.scores.tolist())
        self.steps = _mean([run.details["steps"] for run in self.scored if run.details.get("steps")])
        """How long the scored runs trained, on average."""

    @cached_property
    def finished(self) -> list[Run]:
        return [run for run in self.counted if run.status == "done"]

    @property
    def is_average(self) -> bool:
        """Whether its score is that of several variants."""
        return self.cells is not None and len({run.key for run in self.scored}) > 1

    def by_seed(self, values: Mapping[Run, Any]) -> Array:
        """The runs' numbers or curves, as a row per independent unit. Pooled variants share seeds, which count once."""
        if self.cells is None or len({run.key for run in values}) <= 1:
            return np.array(list(values.values()), float)
        cells = []
        for cell in self.cells.values():
            seeds = split((run for run in cell if run in values), lambda run: run.seed)
            if seeds:
                cells.append({seed: sum(values[run] for run in runs) / len(runs) for seed, runs in seeds.items()})
        return balance(cells)

    @property
    def codes(self) -> frozenset[str]:
        return frozenset(filter(None, map(code_of, self.scored)))

    @property
    def lost_runs(self) -> list[Run]:
        return [run for run in self.counted if standing(run) in LOST] if self.missing else []

    @property
    def lost(self) -> int:
        return len(self.lost_runs)

    @property
    def never_reached(self) -> int:
        """The runs that never reached the threshold, whose scores are therefore too good."""
        return sum(not run.details["reached"] for run in self.scored) if self.measure.is_duration else 0

    @property
    def share_never_reached(self) -> float:
        return self.never_reached / max(len(self.scored), 1)

    def mean_detail(self, name: str) -> float:
        """Over the scored runs. Those without that detail count as 0."""
        return _mean([run.details.get(name, 0) for run in self.scored]) if self.measure.metric else 0

    @property
    def merit(self) -> tuple[bool, bool, float, float]:
        """To choose the best by. Means that differ only by rounding tie."""
        if not self.scored:
            return False, False, 0, 0
        return True, not self.lost, -self.share_never_reached, float(f"{self.measure.sign * self.mean:.12g}")

    def shortfalls(self) -> list[str]:
        texts = [f"{number} {reason}" for reason, number in self.missing.items()]
        if self.never_reached:
            texts.append(f"{self.never_reached} of {len(self.scored)} never reached it")
        return texts

    def count_text(self) -> str:
        count = len(self.scores) or len({run.seed for run in self.finished})
        return ", ".join([f"n={count}", *self.shortfalls()])


def _mean(values: Sequence[float]) -> float:
    return math.fsum(values) / len(values) if values else math.nan


def leaders(groups: Sequence[Group]) -> list[Group]:
    """The best group, and those that tie with it."""
    merits = [group.merit for group in groups]
    best = max(merits)
    return [group for group, merit in zip(groups, merits) if merit == best]


def by_task(groups: Iterable[Group]) -> dict[str, list[Group]]:
    return split(groups, lambda group: group.task)


def split(items: Iterable[Any], key: Callable[[Any], Any]) -> dict[Any, list[Any]]:
    parts = defaultdict(list)
    for item in items:
        parts[key(item)].append(item)
    return dict(parts)


def hashable(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return tuple(map(hashable, value))
    return repr(value) if isinstance(value, dict) else value


def sort_key(value: Any) -> tuple[Any, ...]:
    """Orders values of mixed types, and numbers by size."""
    if isinstance(value, list | tuple):
        return 3, [sort_key(item) for item in value]
    return (0, 0) if value is None else (1, value) if isinstance(value, int | float) else (2, str(value))


def varying(settings: Iterable[dict[str, Any]]) -> list[str]:
    first, *others = list(settings) or [{}]
    keys: set[str] = set()
    expected = dict(
        first
    )  # with the other's values for the keys that were found, so that one comparison checks the rest
    for other in others:
        expected.update((key, other[key]) for key in keys if key in other)
        if other != expected:
            keys.update(key for key in first | other if first.get(key) != other.get(key))
    return sorted(key for key in keys if key not in RunSettings.LOGGING)
