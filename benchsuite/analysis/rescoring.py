"""Score runs again, by another measure."""

import math
from collections import defaultdict
from dataclasses import asdict, replace
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from benchsuite.analysis.curve_scores import DETAILS, score_curves
from benchsuite.analysis.curves import line_of, logged_columns, usual_return
from benchsuite.analysis.directions import is_cost
from benchsuite.analysis.groups import is_scored, split
from benchsuite.analysis.measures import Measure
from benchsuite.analysis.run import Run, load_curves
from benchsuite.errors import BadInput, suggest
from benchsuite.runs.progress import read_rows

HOWS = ("final", "area", "steps_to", "time_to")
ADDED = ("measure", "as_loaded", *DETAILS)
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
    if metric is not None and runs:
        _check_logged(runs, str(metric))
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
        _score_evaluations(copies, measure)
        return copies
    for column in ("steps", "wall_time") if measure.how == "time_to" else ("steps",):
        if column not in logged:
            raise BadInput(f"These runs have logged no {column}, which rescoring needs.")
    for run in copies:
        run.score_kind = "evaluation" if measure.metric.startswith("eval/") else "training"
    for on_env in split(copies, lambda run: run.env).values():
        score_curves(on_env, measure, measure.metric)
    if measure.until and not any(map(is_scored, copies)):
        raise BadInput(f"No run has trained for {measure.until:,.0f} steps and logged {measure.metric} by then.")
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
    return usual_return(logged_columns(runs), runs)


def _check_logged(runs: list[Run], metric: str) -> None:
    load_curves(runs)
    logged = logged_columns(runs)
    if metric in logged or any(metric.removeprefix("eval/") in final_evaluation(run) for run in runs):
        return
    known = logged | {f"eval/{name}" for run in runs for name in final_evaluation(run)}
    hint = suggest(metric, known) if known else "They have no curves."
    raise BadInput(f"No run has logged {metric!r}. {hint}")


def _score_evaluations(runs: list[Run], measure: Measure) -> None:
    """By a column of `evaluation.csv`, which knows only the end of training."""
    if measure.how != "final" or measure.until or measure.window:
        raise BadInput(f"{measure.metric} is known only for the final evaluation, so it has no curve to score.")
    column = str(measure.metric).removeprefix("eval/")
    for run in runs:
        run.score = final_evaluation(run).get(column, math.nan)
        run.score_kind = "evaluation"
