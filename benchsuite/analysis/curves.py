"""A group's learning curve: the mean of its finished runs, and all that can't go into that mean."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from benchsuite.analysis.groups import Group
from benchsuite.analysis.run import Run
from benchsuite.analysis.statistics import Array, mean_interval

MOST_POINTS = 1000
BANDS = {
    "interval": "95% t interval over seeds, cut to the range of the runs",
    "deviation": "one standard deviation over seeds, cut to the range of the runs",
    "range": "the lowest to the highest seed",
    "none": "",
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


def usual_return(logged: set[str]) -> str:
    return "eval/return" if "eval/return" in logged and "train/return" not in logged else "train/return"


def line_of(run: Run, metric: str, x: str, smooth: int = 1, until: float | None = None) -> Line:
    """Without its empty cells, and the rows past `until` steps.

    Smoothing is a centred moving average, whose window narrows towards the ends.
    """
    curve = run.curve or {}
    if metric not in curve or x not in curve:
        return np.zeros(0), np.zeros(0)
    logged = np.isfinite(curve[x]) & np.isfinite(curve[metric])
    if until and "steps" in curve:
        logged &= curve["steps"] <= until
    values = curve[metric][logged]
    if smooth > 1:
        places, sums = np.arange(len(values)), np.concatenate([[0], values.cumsum()])
        reach = np.minimum(smooth // 2, np.minimum(places, places[::-1]))
        values = (sums[places + reach + 1] - sums[places - reach]) / (2 * reach + 1)
    return curve[x][logged], values


def mean_curve(group: Group, metric: str, x: str, smooth: int, points: int = MOST_POINTS) -> MeanCurve:
    finished, others, grid = {}, [], np.zeros(0)
    for run in group.counted:
        line = line_of(run, metric, x, smooth, group.measure.until)
        if len(line[0]) and run.status == "done":
            finished[run] = line
        elif len(line[0]):
            others.append(line)
    if finished:
        start = max(xs[0] for xs, _ in finished.values())
        end = min(xs[-1] for xs, _ in finished.values())
        grid = np.unique(np.concatenate([xs[(xs >= start) & (xs <= end)] for xs, _ in finished.values()]))
        if len(grid) > points:
            grid = grid[np.linspace(0, len(grid) - 1, points).round().astype(int)]
        for xs, values in finished.values():
            before, after = np.searchsorted(xs, start), np.searchsorted(xs, end, "right")
            if before:
                others.append((xs[: before + 1], values[: before + 1]))
            if after < len(xs):
                others.append((xs[max(after - 1, 0) :], values[max(after - 1, 0) :]))
    seeds = group.by_seed({run: np.interp(grid, *line) for run, line in finished.items()})
    return MeanCurve(grid, seeds, list(finished.values()), others)
