"""A group's learning curve: the mean of its finished runs, and all that can't go into that mean."""

from dataclasses import dataclass

import numpy as np

from benchsuite.analysis.groups import Group
from benchsuite.analysis.run import Run
from benchsuite.analysis.statistics import Array, Estimate, mean_interval

MOST_POINTS = 1000
Line = tuple[Array, Array]


@dataclass
class MeanCurve:
    x: Array
    estimate: Estimate
    others: list[Line]
    """Unfinished runs, and the parts of finished ones beyond the stretch that all of them cover."""


def line_of(run: Run, metric: str, x: str, smooth: int) -> Line:
    """Without its empty cells. Smoothing is a centred moving average, whose window narrows towards the ends."""
    curve = run.curve or {}
    if metric not in curve or x not in curve:
        return np.zeros(0), np.zeros(0)
    logged = np.isfinite(curve[x]) & np.isfinite(curve[metric])
    values = curve[metric][logged]
    if smooth > 1:
        places, sums = np.arange(len(values)), np.concatenate([[0], values.cumsum()])
        reach = np.minimum(smooth // 2, np.minimum(places, places[::-1]))
        values = (sums[places + reach + 1] - sums[places - reach]) / (2 * reach + 1)
    return curve[x][logged], values


def mean_curve(group: Group, metric: str, x: str, smooth: int, points: int = MOST_POINTS) -> MeanCurve:
    lines = {run: line for run in group.runs if len((line := line_of(run, metric, x, smooth))[0])}
    units = [unit for runs in group.by_seed if (unit := [lines[run] for run in runs if run in lines])]
    finished, grid = [line for unit in units for line in unit], np.zeros(0)
    others = [line for run, line in lines.items() if run.status != "done"]
    if finished:
        start, end = max(xs[0] for xs, _ in finished), min(xs[-1] for xs, _ in finished)
        grid = np.unique(np.concatenate([xs[(xs >= start) & (xs <= end)] for xs, _ in finished]))
        grid = grid if len(grid) <= points else grid[np.linspace(0, len(grid) - 1, points).round().astype(int)]
        for xs, values in finished:
            before, after = np.searchsorted(xs, start), np.searchsorted(xs, end, "right")
            others += [(xs[: before + 1], values[: before + 1])] if before else []
            others += [(xs[max(after - 1, 0) :], values[max(after - 1, 0) :])] if after < len(xs) else []
    samples = np.array([sum(np.interp(grid, *line) for line in unit) / len(unit) for unit in units]).reshape(
        len(units), len(grid)
    )
    return MeanCurve(grid, Estimate(*(np.broadcast_to(part, grid.shape) for part in mean_interval(samples))), others)
