"""Score runs again, by another measure."""

import math
from collections import defaultdict
from dataclasses import asdict, replace
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from benchsuite.analysis.budgets import EQUAL
from benchsuite.analysis.curves import line_of, logged_columns, usual_return
from benchsuite.analysis.groups import is_scored
from benchsuite.analysis.measures import Measure, is_cost
from benchsuite.analysis.run import Run, load_curves
from benchsuite.analysis.statistics import Array
from benchsuite.errors import BadInput, suggest
from benchsuite.runs.progress import read_rows

HOWS = ("final", "area", "steps_to", "time_to")
ADDED = ("measure", "as_loaded", "reached", "duration")
"""The details that rescoring adds to a run."""


def choose_measure(
    runs: list[Run],
    how: str,
    metric: str | None,
    until: float | None,
    threshold: float | None,
    window: int | None,
    lower_is_better: bool | None,
) -> Measure:
    """Check the arguments of `rescore`, and fill in those that were left out."""
    if how not in HOWS:
        raise BadInput(f"There is no way to score called {how!r}. {suggest(str(how), HOWS)}")
    is_duration = Measure(how).is_duration
    if until is not None and not (_is_number(until) and until > 0):
        raise BadInput(f"until is a number of steps above 0, not {until!r}.")
    if is_duration and not _is_number(threshold):
        raise BadInput(f"{how} needs a threshold: the number that the metric must reach.")
    if not is_duration and threshold is not None:
        raise BadInput(f"A threshold has no effect on {how!r}. It is for steps_to and time_to.")
    if window is not None and (not isinstance(window, int) or window < 1 or how == "area"):
        raise BadInput(f"window is a number of rows, from 1, and an area takes none. It can't be {window!r}.")

    if metric is None and (how != "final" or until or window):
        metric = _default_metric(runs)
    if lower_is_better is None:
        lower_is_better = metric is not None and is_cost(metric)
    until, threshold = (None if number is None else float(number) for number in (until, threshold))
    return Measure(how, metric, until, threshold, window, bool(lower_is_better))


def rescore(runs: list[Run], measure: Measure) -> list[Run]:
    """A copy of each run, in order, with the new score. It starts from the runs as they were loaded."""
    runs = [_as_loaded(run) for run in runs]
    if measure == Measure():
        return runs
    if measure.metric:
        load_curves(runs)
    fields = asdict(measure)
    copies = [replace(run, details=run.details | {"measure": fields, "as_loaded": _facts(run)}) for run in runs]
    if measure.metric is None:
        return copies

    logged = logged_columns(copies)
    if measure.metric not in logged:
        _score_evaluations(copies, measure, logged)
        return copies
    for column in ("steps", "wall_time") if measure.how == "time_to" else ("steps",):
        if column not in logged:
            raise BadInput(f"These runs have logged no {column}, which rescoring needs.")
    for run in copies:
        run.score_kind = "evaluation" if measure.metric.startswith("eval/") else "training"
        _score_curve(run, measure, measure.metric)
    if measure.until and not any(map(is_scored, copies)):
        raise BadInput(f"No run has trained for {measure.until:,.0f} steps and logged {measure.metric} by then.")
    if measure.is_duration:
        _charge_those_that_never_reached(copies)
    return copies


def final_evaluation(run: Run) -> dict[str, float]:
    """The mean of each column of numbers in `evaluation.csv`. A bundle carries these in place of the file."""
    if "evaluation_means" in run.details or not run.path or not Path(run.path, "evaluation.csv").is_file():
        return dict(run.details.get("evaluation_means", {}))
    columns = defaultdict(list)
    for row in read_rows(Path(run.path, "evaluation.csv")):
        for name, cell in row.items():
            if cell and name not in ("episode", "ending"):
                columns[name].append(cell)
    means = {}
    for name, cells in columns.items():
        try:
            means[name] = float(np.array(cells, float).mean())
        except ValueError:  # a column of text
            continue
    return means


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and math.isfinite(value)


def _facts(run: Run) -> dict[str, Any]:
    return {"status": run.status, "score": run.score, "score_kind": run.score_kind, "steps": run.details.get("steps")}


def _as_loaded(run: Run) -> Run:
    if "as_loaded" not in run.details:
        return run
    facts = dict(run.details["as_loaded"])
    details = {key: value for key, value in run.details.items() if key not in ADDED}
    details["steps"] = facts.pop("steps")
    return replace(run, details=details, **facts)


def _default_metric(runs: list[Run]) -> str:
    """Evaluation returns if all runs have a curve of them, and else training returns."""
    load_curves(runs)
    finished = [run for run in runs if run.status == "done"] or runs
    if all(len(line_of(run, "eval/return", "steps")[0]) > 1 for run in finished):
        return "eval/return"
    return usual_return(logged_columns(runs))


def _score_evaluations(runs: list[Run], measure: Measure, logged: set[str]) -> None:
    """By a column of `evaluation.csv`, which knows only the end of training."""
    evaluations = [final_evaluation(run) for run in runs]
    columns = {name for means in evaluations for name in means}
    column = str(measure.metric).removeprefix("eval/")
    if column not in columns:
        known = logged | {f"eval/{name}" for name in columns}
        hint = suggest(str(measure.metric), known) if known else "They have no curves."
        raise BadInput(f"No run has logged {measure.metric!r}. {hint}")
    if measure.how != "final" or measure.until or measure.window:
        raise BadInput(f"{measure.metric} is known only for the final evaluation, so it has no curve to score.")
    for run, means in zip(runs, evaluations):
        run.score = means.get(column, math.nan)
        run.score_kind = "evaluation"


def _score_curve(run: Run, measure: Measure, metric: str) -> None:
    steps, values = line_of(run, metric, "steps")
    trained = float(line_of(run, "steps", "steps")[0].max(initial=0))
    until = measure.until or math.inf
    within = steps <= until
    window = measure.window or run.details.get("windows", {}).get(metric, 1)  # one episode is no score
    run.details["steps"] = min(trained, until)
    run.details["reached"] = False
    if not within.any():
        run.score = math.nan
    elif measure.how == "area":
        run.score = _mean_height(steps, values, min(steps[-1], until))
    elif measure.how == "final":
        run.score = float(values[within][-window:].mean())
        run.details["steps"] = float(steps[within][-1])
    else:
        _score_duration(run, measure, window, steps[within], values[within])

    if measure.until and run.status != "failed":
        if trained >= EQUAL * measure.until:
            run.status = "done"
        elif run.status == "done" and not run.details["reached"]:
            run.status = "short"


def _mean_height(steps: Array, values: Array, end: float) -> float:
    """The area under the curve from step 0 to `end`, over `end`. Before its first row, the curve is level."""
    if end <= 0:
        return float(values[0])
    edges = np.concatenate([[0], steps[steps < end], [end]])
    heights = np.concatenate([values[:1], values[steps < end], [np.interp(end, steps, values)]])
    return float(np.diff(edges) @ (heights[1:] + heights[:-1]) / 2 / end)


def _score_duration(run: Run, measure: Measure, window: int, steps: Array, values: Array) -> None:
    """When the mean of the last `window` rows first reaches the threshold, or else when the run ends."""
    means = np.convolve(values, np.ones(window), "valid") / window if len(values) >= window else values[:0]
    threshold = measure.threshold or 0.0
    hits = np.flatnonzero(means <= threshold if measure.metric_falls else means >= threshold)
    run.details["reached"] = len(hits) > 0
    end = run.details["steps"]
    moments = np.array([steps[hits[0] + window - 1] if len(hits) else end, end])
    if measure.how == "time_to":
        clock = line_of(run, "wall_time", "steps")
        moments = np.interp(moments, *clock) if len(clock[0]) else moments * math.nan
    run.score, run.details["duration"] = moments.tolist()


def _charge_those_that_never_reached(runs: list[Run]) -> None:
    """They count as the longest run on their env, so that giving up early is never a gain."""
    longest: dict[str, float] = defaultdict(float)
    scored = [run for run in runs if is_scored(run)]
    for run in scored:
        longest[run.env] = max(longest[run.env], run.details["duration"])
    for run in scored:
        if not run.details["reached"]:
            run.score = longest[run.env]
