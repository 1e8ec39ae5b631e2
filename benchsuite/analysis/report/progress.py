"""How far a sweep has come, and how long the rest will take."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from benchsuite.analysis.groups import split
from benchsuite.analysis.run import Run

UNDER_WAY = ("running", "queued")


class Progress(NamedTuple):
    share: float
    """Of the runs, with those under way counted by their steps."""
    seconds_left: float | None
    """None while nothing runs, or nothing shows the speed."""
    is_least: bool
    """Whether runs of unknown speed are left out of that."""


def last_logged(run: Run, column: str) -> float:
    values = (run.curve or {}).get(column, np.zeros(0))
    values = values[np.isfinite(values)]
    return float(values[-1]) if len(values) else math.nan


def steps_of(run: Run) -> float:
    if run.status in ("done", "short") and run.details.get("steps") is not None:
        return float(run.details["steps"])
    return last_logged(run, "steps")


def measure_progress(runs: Sequence[Run]) -> Progress | None:
    """Each run left is taken to be as fast as those of its algorithm and env, and as many to run at once as do now."""
    if not any(run.status in UNDER_WAY for run in runs):
        return None
    done = sum(run.status in ("done", "short", "failed") for run in runs)
    shares, seconds = [], []
    for family in split(runs, lambda run: (run.env, run.alg)).values():
        pace = _seconds_per_step(family)
        for run in (run for run in family if run.status in UNDER_WAY):
            total = _budget(run)
            taken = min(np.nan_to_num(steps_of(run)), total)
            shares.append(taken / total)
            seconds.append((total - taken) * pace)
    share = (done + np.nansum(shares)) / len(runs)
    running = sum(run.status == "running" for run in runs)
    known = [value for value in seconds if not math.isnan(value)]
    if not running or not known:
        return Progress(share, None, False)
    return Progress(share, max(sum(known) / running, *known), len(known) < len(seconds))


def _budget(run: Run) -> float:
    total = run.settings.get("total_steps")
    return total if isinstance(total, int | float) and total > 0 else math.nan


def _seconds_per_step(runs: list[Run]) -> float:
    timed = [(_seconds(run), steps_of(run)) for run in runs]
    timed = [(seconds, steps) for seconds, steps in timed if seconds > 0 and steps > 0]
    if not timed:
        return math.nan
    seconds, steps = map(sum, zip(*timed))
    return float(seconds / steps)


def _seconds(run: Run) -> float:
    """A finished attempt also shows what starting and the final evaluation take."""
    history = run.details.get("history", [])
    if run.status == "done" and len(history) == 1 and "ended" in history[0]:
        return float(history[0]["ended"] - history[0]["started"])
    return last_logged(run, "wall_time")


def describe_progress(progress: Progress) -> str:
    done = f"{math.floor(100 * progress.share)}% done"
    if progress.seconds_left is None:
        return f"{done}, time left unknown"
    hours, minutes = divmod(round(progress.seconds_left / 60), 60)
    if hours:
        left = f"{hours} h {minutes} min"
    elif minutes > 1:
        left = f"{minutes} min"
    else:
        left = f"{progress.seconds_left:.0f} s"
    return f"{done}, {'at least' if progress.is_least else 'about'} {left} left"
