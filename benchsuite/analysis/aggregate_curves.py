"""The interquartile mean across envs, over the course of training."""

from dataclasses import dataclass, field

import numpy as np

from benchsuite.analysis.aggregates import References, Scale, choose_scale, describe_scales, lost_too_many, with_lost
from benchsuite.analysis.budgets import are_unequal
from benchsuite.analysis.curves import Line, line_of
from benchsuite.analysis.directions import is_cost
from benchsuite.analysis.groups import Group, by_task, split
from benchsuite.analysis.measures import Measure
from benchsuite.analysis.run import Run
from benchsuite.analysis.statistics import RESAMPLES, Array, Estimate, bootstrap, interquartile_mean
from benchsuite.analysis.thinning import extremes
from benchsuite.errors import BadInput

POINTS = 50


@dataclass
class AggregateCurves:
    in_steps: bool
    """Otherwise the envs' budgets differ, and x is the share of each one's shortest budget."""
    envs: int
    scale: str
    curves: dict[str, tuple[Array, Estimate]] = field(default_factory=dict)
    notes: dict[str, str] = field(default_factory=dict)
    """For every label: its runs, or why it has no curve."""


def aggregate_curves(
    groups: list[Group], metric: str, smooth: int, references: References | None, with_intervals: bool
) -> AggregateCurves:
    """A label's curve spans what all of its finished runs cover. Lost runs count as in `aggregate`."""
    falls = groups[0].measure.metric_falls if groups[0].measure.metric == metric else is_cost(metric)
    measure = Measure(metric=metric, metric_falls=falls)
    until = groups[0].measure.until
    lines = {run: line_of(run, metric, "steps", smooth, until) for group in groups for run in group.finished}
    lines = {run: line for run, line in lines.items() if len(line[0])}
    scales, ends = {}, {}
    for task, members in by_task(groups).items():
        by_group = [[lines[run] for run in group.finished if run in lines] for group in members]
        if any(by_group):
            values = np.concatenate([values for own in by_group for _, values in own])
            scales[task] = choose_scale(members, measure, values, references)
            ends[task] = min(max(steps[-1] for steps, _ in own) for own in by_group if own)
    if not scales:
        raise BadInput(f"No finished run has a curve of {metric}.")
    in_steps = not are_unequal(min(ends.values()), max(ends.values()))

    result = AggregateCurves(in_steps, len(scales), describe_scales(scales))
    for label, members in split(groups, lambda group: group.label).items():
        members = [group for group in members if group.task in scales]
        normalized = {
            run: (lines[run][0] / (1 if in_steps else ends[group.task]), scales[group.task].apply(lines[run][1]))
            for group in members
            for run in group.finished
            if run in lines
        }
        ended = {group.task for group in members if group.lost or any(run in lines for run in group.finished)}
        counts = [
            (sum(run not in lines for run in group.lost_runs), sum(run in lines for run in group.finished))
            for group in members
        ]
        lost = sum(number for number, _ in counts)
        start = max((steps[0] for steps, _ in normalized.values()), default=0)
        end = min((steps[-1] for steps, _ in normalized.values()), default=0)
        if absent := [task for task in scales if task not in ended]:
            result.notes[label] = f"no curve on {', '.join(absent)}"
        elif lost_too_many(counts):
            result.notes[label] = f"no curve: {lost} of {lost + len(normalized)} runs are lost"
        elif end < start:
            result.notes[label] = "no curve: its runs share no steps"
        else:
            rows = max(len(steps) for steps, _ in normalized.values())
            grid = np.unique(np.linspace(start, end, max(POINTS, rows)))
            strata = [_stratum(group, normalized, grid, scales[group.task]) for group in members]
            kept = extremes(interquartile_mean([stratum.T for stratum in strata]), len(grid), POINTS)
            result.curves[label] = grid[kept], _estimates([stratum[:, kept] for stratum in strata], with_intervals)
            result.notes[label] = f"n={sum(map(len, strata))}" + (f", {lost} lost" if lost else "")
    if not result.curves:
        raise BadInput(f"No variant has curves of {metric} on every env. Filter the envs.")
    return result


def _stratum(group: Group, lines: dict[Run, Line], grid: Array, scale: Scale) -> Array:
    values = {run: np.interp(grid, *lines[run]) for run in group.finished if run in lines}
    return with_lost(group, values, np.full(len(grid), scale.floor))


def _estimates(strata: list[Array], with_intervals: bool) -> Estimate:
    """From a row per seed and a column per point, for each task."""
    value = interquartile_mean([stratum.T for stratum in strata])
    if not with_intervals:
        return Estimate(value, value * np.nan, value * np.nan)
    points = zip(*(stratum.T for stratum in strata))
    _, low, high = np.array([bootstrap(interquartile_mean, point, 0, RESAMPLES // 4) for point in points]).T
    limits = min(map(np.min, strata)), max(map(np.max, strata))
    return Estimate(value, np.clip(low, *limits), np.clip(high, *limits))
