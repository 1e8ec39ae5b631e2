"""Every logged metric's curves, for each smoothing, thinned so that the page stays small."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from benchsuite.analysis.curves import (
    AXIS_NAMES,
    MeanCurve,
    axis_name,
    logged_columns,
    logged_rows,
    moving_average,
    seeds_at,
    shared_grid,
    usual_return,
)
from benchsuite.analysis.groups import Group, by_task
from benchsuite.analysis.measures import RETURNS
from benchsuite.analysis.report.packing import pack, plain
from benchsuite.analysis.run import Run
from benchsuite.analysis.statistics import Array
from benchsuite.analysis.thinning import extremes

POINTS = 560_000
"""For all lines together, of up to 1,000 runs. More runs get half as many for each further 1,000."""
FEWEST_POINTS, MOST_POINTS = 6, 5000
"""For one line."""
# How many times the points of a plain run's line each of these gets.
RETURN_WEIGHT, LEADER_WEIGHT, MEAN_WEIGHT, MEAN_OVER_TIME_WEIGHT, SMOOTH_WEIGHT = 4, 4, 4, 2, 0.4
LEADERS = 8
FEW_RUNS = 300
"""Up to this many get more steps of smoothing, each of which is worked out in advance."""


class Logged(NamedTuple):
    """The rows in which a run logged one metric."""

    steps: Array
    seconds: Array
    values: Array


class Lines:
    """`groups` are ranked. A block has a line for each of their runs, and a mean for each of them over each axis."""

    def __init__(self, groups: list[Group]) -> None:
        self.groups = groups
        self.runs = [run for group in groups for run in group.runs]
        logged = logged_columns(self.runs)
        self.x = "steps" if "steps" in logged else "epoch"
        self.has_time = "wall_time" in logged
        scored_by = groups[0].measure.metric if groups else None
        returns = [scored_by, usual_return(logged, self.runs), *RETURNS]
        self.main = [name for name in dict.fromkeys(returns) if name in logged]
        others = sorted(logged - {"steps", "epoch", "wall_time", *self.main})
        self.metrics: list[str] = [*filter(None, self.main), *others] if self.x in logged else []

        leading = {group for members in by_task(groups).values() for group in members[:LEADERS]}
        self.group_weights = np.array([LEADER_WEIGHT if group in leading else 1 for group in groups])
        self.run_weights = (
            np.repeat(self.group_weights, [len(group.runs) for group in groups]) if groups else np.zeros(0)
        )
        self.smoothings = (0.02, 0.05, 0.1, 0.2) if len(self.runs) <= FEW_RUNS else (0.03, 0.1)
        """As shares of a usual run's rows."""

    def describe(self) -> dict[str, Any]:
        return {
            "metrics": [
                {"name": name, "title": AXIS_NAMES.get(name, name), "infinite": self._infinite(name)}
                for name in self.metrics
            ],
            "axes": {"steps": axis_name(self.x, self.runs)}
            | ({"time": AXIS_NAMES["wall_time"]} if self.has_time else {}),
            "smoothings": len(self.smoothings),
        }

    def _infinite(self, metric: str) -> list[int]:
        """The places of the runs that logged an infinity, which no line can show."""
        return [place for place, run in enumerate(self.runs) if np.isinf((run.curve or {}).get(metric, 0)).any()]

    def blocks(self) -> Iterator[tuple[str, str]]:
        """Each block's name and packed content."""
        for number, metric in enumerate(self.metrics):
            logs = {run: self._logged(run, metric) for run in self.runs}
            grids = {axis: [_grid(group, logs, axis) for group in self.groups] for axis in ("steps", "seconds")}
            rows = np.median([len(log.values) for log in logs.values() if len(log.values)] or [0])
            window = 1
            for level, share in enumerate([0, *self.smoothings]):
                if level:  # odd, and wider than the one before
                    window = max(window + 2, int(share * rows) // 2 * 2 + 1)
                weight = (RETURN_WEIGHT if metric in self.main else 1) * (SMOOTH_WEIGHT if level else 1)
                yield f"lines-{number}-{level}", self._block(logs, grids, window, weight * self._unit())

    def _unit(self) -> float:
        """The points of a line of weight 1."""
        metrics = len(self.metrics) + (RETURN_WEIGHT - 1) * len(self.main)
        windows = 1 + SMOOTH_WEIGHT * len(self.smoothings)
        lines = self.run_weights.sum() + (MEAN_WEIGHT + MEAN_OVER_TIME_WEIGHT) * self.group_weights.sum()
        budget = POINTS * max(1, (1 + len(self.runs) / 1000) / 2)
        return float(budget / (metrics * windows * lines))

    def _logged(self, run: Run, metric: str) -> Logged:
        rows = logged_rows(run, metric, self.x, self.groups[0].measure.until)
        curve = run.curve or {}
        columns = (self.x, "wall_time", metric)
        return Logged(*(curve[name][rows] if name in curve else np.full(len(rows), np.nan) for name in columns))

    def _block(self, logs: dict[Run, Logged], grids: dict[str, list[Array]], window: int, points: float) -> str:
        logs = {run: Logged(log.steps, log.seconds, moving_average(log.values, window)) for run, log in logs.items()}
        parts = {
            "runs": (list(logs.values()), self.run_weights),
            "steps": (self._means(logs, grids, "steps"), MEAN_WEIGHT * self.group_weights),
            "time": (self._means(logs, grids, "seconds"), MEAN_OVER_TIME_WEIGHT * self.group_weights),
        }
        arrays: dict[str, NDArray[Any]] = {}
        for part, (lines, weights) in parts.items():
            names = ("steps", "time", "value") if part == "runs" else ("x", "low", "high", "value")
            limits = np.clip(points * weights, FEWEST_POINTS, MOST_POINTS).astype(int)
            for name, array in _thinned(lines, names, limits).items():
                is_exact = f"{part}.{name}" in ("runs.steps", "steps.x") or array.dtype != float
                arrays[f"{part}.{name}"] = array if is_exact else _single(array)
        ranges = [(task, *map(plain, _value_range(members, logs))) for task, members in by_task(self.groups).items()]
        return pack({"window": window, "ranges": ranges}, arrays)

    def _means(self, logs: dict[Run, Logged], grids: dict[str, list[Array]], axis: str) -> list[Any]:
        """For each group: where its mean is known, the ends of its interval, and the mean. The page cuts the band."""
        means = []
        for group, grid in zip(self.groups, grids[axis]):
            lines = {run: (getattr(logs[run], axis), logs[run].values) for run in _averaged(group, logs)}
            curve = MeanCurve(grid, seeds_at(grid, group, lines), [], []) if len(grid) else None
            means.append((grid, *curve.band("interval", (-np.inf, np.inf)), curve.mean) if curve else (grid,) * 4)
        return means


def _averaged(group: Group, logs: dict[Run, Logged]) -> list[Run]:
    return [run for run in group.finished if len(logs[run].values)]


def _grid(group: Group, logs: dict[Run, Logged], axis: str) -> Array:
    """Empty if a run that belongs in the mean has no such axis."""
    axes = [getattr(logs[run], axis) for run in _averaged(group, logs)]
    if axes and np.isnan(np.concatenate(axes)).any():
        return np.zeros(0)
    return shared_grid(axes, 0)


def _value_range(groups: list[Group], logs: dict[Run, Logged]) -> tuple[float, float]:
    values = np.concatenate([np.zeros(0), *(logs[run].values for group in groups for run in group.finished)])
    return values.min(initial=np.inf), values.max(initial=-np.inf)


def _thinned(lines: list[Any], names: tuple[str, ...], limits: Any) -> dict[str, NDArray[Any]]:
    """The columns of all lines, end to end. The last column holds the values whose extremes are kept."""
    columns = [np.concatenate(column) for column in zip(*lines)]
    lengths = np.array([len(line[-1]) for line in lines])
    kept = extremes(columns[-1], lengths, limits)
    ends = np.concatenate([[0], kept.cumsum()])[lengths.cumsum()]
    arrays = {name: column[kept] for name, column in zip(names, columns)}
    return arrays | {"end": ends.astype(np.uint32), "rows": lengths.astype(np.uint32)}


def _single(values: Array) -> NDArray[Any]:
    """Seven digits take half the room, but don't reach as far."""
    is_small = not (np.abs(values) > np.finfo(np.float32).max).any()
    return values.astype(np.float32) if is_small else values
