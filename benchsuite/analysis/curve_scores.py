"""A score for each run, from its curve: the last value, the area, or how long it took to reach a threshold."""

import math

import numpy as np

from benchsuite.analysis.budgets import EQUAL
from benchsuite.analysis.curves import Line, line_of
from benchsuite.analysis.groups import is_scored, split
from benchsuite.analysis.measures import Measure
from benchsuite.analysis.run import Run
from benchsuite.analysis.sampling import Grid, common_grid, readings, spacing_of
from benchsuite.analysis.statistics import Array

DETAILS = ("reached", "duration", "spacing", "read_every", "slack", "episodes_averaged")
"""Those that scoring adds to a run. `slack` is how far its score may be off, for being read between rows."""
EPISODE_MEANS = ("train/return", "train/length")


def score_curves(runs: list[Run], measure: Measure, metric: str) -> None:
    """Score the runs of one env, in place."""
    lines = {run: line_of(run, metric, "steps", until=measure.until) for run in runs}
    by_episode = [run for run in runs if run.details.get("windows", {}).get(metric, 1) > 1 and len(lines[run][0])]
    windows = dict.fromkeys(runs, measure.window or 1)
    if by_episode and measure.how != "area":  # one episode is no score
        window = measure.window or _episodes_to_average(by_episode, measure, metric)
        for run in by_episode:
            lines[run] = _trailing_means(lines[run], window)
            windows[run] = 1
            run.details["episodes_averaged"] = window

    # How often episodes end is no choice of logging, and a plain final value is at the end whatever the rate.
    rate_matters = measure.how != "final" or measure.until or measure.window
    has_rates = len(by_episode) < sum(len(steps) > 0 for steps, _ in lines.values())
    grid = _choose_grid(lines, measure) if rate_matters and has_rates else None
    for run in runs:
        _score(run, measure, _readings(run, lines[run], measure, grid), windows[run])
    if measure.is_duration:
        _charge_those_that_never_reached(runs)


def _episodes_to_average(runs: list[Run], measure: Measure, metric: str) -> int:
    """A mean over most of a log would show a threshold late or never, so for that it spans at most a quarter."""
    usual = int(runs[0].details["windows"][metric])
    if not measure.is_duration:
        return usual
    finished = [run for run in runs if run.status == "done"] or runs
    fewest = min(len(line_of(run, metric, "steps", until=measure.until)[0]) for run in finished)
    return max(1, min(usual, fewest // 4))


def _trailing_means(line: Line, window: int) -> Line:
    """From the first row that has `window` rows to average. A shorter curve has only the mean of all."""
    steps, values = line
    window = min(window, len(values))
    return steps[window - 1 :], np.convolve(values, np.ones(window), "valid") / window


def _choose_grid(lines: dict[Run, Line], measure: Measure) -> Grid | None:
    """Each variant's longest curve stands for it. One without a finished run has a say only if `until` counts it."""
    rows: dict[object, Array] = {}
    spacings: dict[object, float] = {}
    for variant, seeds in split(lines, lambda run: run.key).items():
        counted = [run for run in seeds if len(lines[run][0]) and (run.status == "done" or _got_far(run, measure))]
        if counted:
            rows[variant] = max((lines[run][0] for run in counted), key=lambda steps: steps[-1])
            spacings[variant] = spacing_of(rows[variant])
            for run in seeds:
                run.details["spacing"] = spacings[variant]
    return common_grid(rows, spacings, measure.until or math.inf)


def _readings(run: Run, line: Line, measure: Measure, grid: Grid | None) -> list[Line]:
    steps = line[0]
    if not len(steps):
        return []
    if not grid:
        return [line]
    at = grid.covering(steps[-1]) if measure.is_duration else grid.up_to(steps[-1])
    at = at[at >= steps[0]]
    if not len(at):
        return [line]
    run.details["read_every"] = grid.spacing
    episodes = line_of(run, "train/episodes", "steps")
    counts = np.interp(steps, *episodes) if measure.metric in EPISODE_MEANS and len(episodes[0]) else None
    return readings(line, counts, at, grid.spacing)


def _trained(run: Run) -> float:
    return float(line_of(run, "steps", "steps")[0].max(initial=0))


def _got_far(run: Run, measure: Measure) -> bool:
    return measure.until is not None and run.status != "failed" and _trained(run) >= EQUAL * measure.until


def _score(run: Run, measure: Measure, lines: list[Line], window: int) -> None:
    """By the first of `lines`. The others are as good a reading of its curve."""
    end = min(_trained(run), measure.until or math.inf)
    run.details["reached"] = False
    if not lines:
        scores = [math.nan]
    elif measure.how == "final":
        end = float(lines[0][0][-1])
        scores = [float(values[-window:].mean()) for _, values in lines]
    elif measure.how == "area":
        end = end if measure.until else float(lines[0][0][-1])
        if run.details.get("stop_reason") == "target_return":  # else its early end would count against it
            end = min(run.settings.get("total_steps", end), measure.until or math.inf)
        scores = [_mean_height(line, end) for line in lines]
    else:
        arrivals = [_arrival(line, measure, window) for line in lines]
        run.details["reached"] = arrivals[0] is not None
        scores = [_duration(run, measure, end if step is None else step) for step in arrivals]
        run.details["duration"] = max(_duration(run, measure, end), scores[0])
    run.score = scores[0]
    run.details["steps"] = end
    if len(scores) > 1:
        run.details["slack"] = max(abs(score - run.score) for score in scores)

    if _got_far(run, measure):
        run.status = "done"
    elif measure.until and run.status == "done" and not run.details["reached"] and end < EQUAL * measure.until:
        run.status = "short"


def _mean_height(line: Line, end: float) -> float:
    """The area under the curve from step 0 to `end`, over `end`. Before and after its rows, the curve is level."""
    steps, values = line
    if end <= 0:
        return float(values[0])
    edges = np.concatenate([[0], steps, [end]])
    heights = np.concatenate([values[:1], values, values[-1:]])
    return float(np.diff(edges) @ (heights[1:] + heights[:-1]) / 2 / end)


def _arrival(line: Line, measure: Measure, window: int) -> float | None:
    """The step at which the mean of the last `window` rows first reaches the threshold."""
    steps, means = _trailing_means(line, window)
    threshold = measure.threshold or 0.0
    hits = steps[means <= threshold if measure.metric_falls else means >= threshold]
    return float(hits[0]) if len(hits) else None


def _duration(run: Run, measure: Measure, step: float) -> float:
    if measure.how == "steps_to":
        return step
    clock = line_of(run, "wall_time", "steps")
    return float(np.interp(step, *clock)) if len(clock[0]) else math.nan


def _charge_those_that_never_reached(runs: list[Run]) -> None:
    """They count as the longest run on their env, so that giving up early is never a gain."""
    scored = [run for run in runs if is_scored(run)]
    longest = max((run.details["duration"] for run in scored), default=0)
    for run in scored:
        if not run.details["reached"]:
            run.score = longest
            run.details.pop("slack", None)
