"""A group's learning curve: the mean of its finished runs, and all that can't go into that mean."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from benchsuite.analysis.datasets import is_offline, steps_name
from benchsuite.analysis.groups import Group
from benchsuite.analysis.run import Run
from benchsuite.analysis.statistics import Array, mean_interval
from benchsuite.analysis.thinning import extremes

MOST_POINTS = 1000
BANDS = {
    "interval": "95% t interval over seeds, cut to the range of the runs",
    "deviation": "one standard deviation over seeds, cut to the range of the runs",
    "range": "the lowest to the highest seed",
    "none": "",
}
AXIS_NAMES = {
    "steps": "Environment steps",
    "wall_time": "Wall time (s)",
    "epoch": "Epoch",
    "train/return": "Training return",
    "eval/return": "Evaluation return",
}
Line = tuple[Array, Array]


@dataclass
class MeanCurve:
    x: Array
    seeds: Array
    """A row per seed, at `x`."""
    finished: list[Line]
    others: list[Line]
    """Unfinished runs, and the parts of finished ones beyond the stretch that all of them cover."""

    @property
    def mean(self) -> Array:
        return self.seeds.mean(0) if len(self.seeds) else self.x

    def band(self, kind: str, limits: tuple[float, float]) -> tuple[Array, Array]:
        """Its lower and upper edge, within `limits`. One seed has none."""
        if len(self.seeds) < 2 or kind == "none":
            return self.x * np.nan, self.x * np.nan
        if kind == "interval":
            _, low, high = mean_interval(self.seeds)
        elif kind == "deviation":
            deviation = self.seeds.std(0, ddof=1)
            low, high = self.mean - deviation, self.mean + deviation
        else:
            low, high = self.seeds.min(0), self.seeds.max(0)
        return np.clip(low, *limits), np.clip(high, *limits)


def value_range(curves: Iterable[MeanCurve]) -> tuple[float, float]:
    """The lowest and the highest value that any finished run reached."""
    lines = [values for curve in curves for _, values in curve.finished]
    return min((line.min() for line in lines), default=0), max((line.max() for line in lines), default=0)


def logged_columns(runs: Iterable[Run]) -> set[str]:
    """Those in which some run has a number."""
    logged = set()
    for run in runs:
        for name, values in (run.curve or {}).items():
            if name not in logged and not np.isnan(values).all():
                logged.add(name)
    return logged


def usual_return(logged: set[str], runs: Iterable[Run]) -> str:
    """An offline run has no training return."""
    lack_training = "train/return" not in logged or any(map(is_offline, runs))
    return "eval/return" if "eval/return" in logged and lack_training else "train/return"


def axis_name(column: str, runs: Iterable[Run]) -> str:
    return steps_name(runs) if column == "steps" else AXIS_NAMES.get(column, column)


def logged_rows(run: Run, metric: str, x: str, until: float | None = None) -> NDArray[np.intp]:
    """Those that have both numbers, up to `until` steps."""
    curve = run.curve or {}
    if metric not in curve or x not in curve:
        return np.zeros(0, np.intp)
    logged = np.isfinite(curve[x]) & np.isfinite(curve[metric])
    if until and "steps" in curve:
        logged &= curve["steps"] <= until
    return logged.nonzero()[0]


def line_of(run: Run, metric: str, x: str, smooth: int = 1, until: float | None = None) -> Line:
    """Without its empty cells, and the rows past `until` steps."""
    rows = logged_rows(run, metric, x, until)
    if not run.curve or not len(rows):
        return np.zeros(0), np.zeros(0)
    return run.curve[x][rows], moving_average(run.curve[metric][rows], smooth)


def moving_average(values: Array, window: int) -> Array:
    """It is centred, and its window narrows towards the ends."""
    if window <= 1:
        return values
    starts, ends, sizes = _windows(len(values), window)
    sums = np.zeros(len(values) + 1)
    values.cumsum(out=sums[1:])
    return np.asarray((sums[ends] - sums[starts]) / sizes)


@lru_cache(maxsize=16)
def _windows(length: int, window: int) -> tuple[NDArray[np.intp], ...]:
    places = np.arange(length)
    reach = np.minimum(window // 2, np.minimum(places, places[::-1]))
    return places - reach, places + reach + 1, 2 * reach + 1


def mean_curve(group: Group, metric: str, x: str, smooth: int, points: int = MOST_POINTS) -> MeanCurve:
    finished, others = {}, []
    for run in group.counted:
        line = line_of(run, metric, x, smooth, group.measure.until)
        if len(line[0]) and run.status == "done":
            finished[run] = line
        elif len(line[0]):
            others.append(line)
    grid = shared_grid([xs for xs, _ in finished.values()], points)
    start = max((xs[0] for xs, _ in finished.values()), default=0)
    end = min((xs[-1] for xs, _ in finished.values()), default=0)
    for xs, values in finished.values():
        before, after = np.searchsorted(xs, start), np.searchsorted(xs, end, "right")
        if before:
            others.append((xs[: before + 1], values[: before + 1]))
        if after < len(xs):
            others.append((xs[max(after - 1, 0) :], values[max(after - 1, 0) :]))
    seeds = seeds_at(grid, group, finished)
    if len(grid) > points:
        kept = extremes(seeds.mean(0), len(grid), points)
        grid, seeds = grid[kept], seeds[:, kept]
    return MeanCurve(grid, seeds, list(finished.values()), others)


def shared_grid(axes: list[Array], enough: int) -> Array:
    """Where any run logged, within the stretch that all cover.

    Runs that never log at the same place would give ever more points. So past `enough`, the grid is only twice as fine
    as the finest run.
    """
    if not axes:
        return np.zeros(0)
    grid = np.unique(np.concatenate(axes))
    grid = grid[(grid >= max(xs[0] for xs in axes)) & (grid <= min(xs[-1] for xs in axes))]
    most = max(enough, 2 * max(map(len, axes)))
    if len(grid) > most:
        grid = grid[np.linspace(0, len(grid) - 1, most).round().astype(int)]
    return np.asarray(grid)


def seeds_at(grid: Array, group: Group, lines: Mapping[Run, Line]) -> Array:
    """A row per seed."""
    return group.by_seed({run: np.interp(grid, *line) for run, line in lines.items()})
