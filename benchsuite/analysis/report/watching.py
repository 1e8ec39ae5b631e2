"""Keep a report current by writing its file again. The page reloads itself, so nothing listens on a port."""

import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from benchsuite.analysis.report.document import Report
from benchsuite.analysis.run import load_curves
from benchsuite.analysis.run_set import RunSet
from benchsuite.errors import BadInput

REST = 9
"""It rests at least this many times as long as it worked, so that it takes a tenth of one core from the sweep."""


def watch(load: Callable[[], RunSet], path: Path, every: float, say: Callable[[str], None]) -> None:
    """Until it is interrupted. It then leaves a page that no longer reloads."""
    report, shown, said = None, None, None
    try:
        while True:
            began = time.process_time()
            try:
                results = load()
                if (state := _state(results)) != shown:
                    report = Report(results)
                    report.write(path, _pause(began, every))
                    shown = state
                    said = None
                    say(f"Wrote {path}. {'. '.join(filter(None, [report.tally, report.progress_text]))}.")
            except (BadInput, OSError) as error:  # the sweep may not have begun, or may be moving files
                if str(error) != said:
                    said, shown = str(error), None
                    say(f"Waiting: {said}")
                    report = report or Report(RunSet([]))
                    with suppress(OSError):  # which may be the very error that it would tell of
                        report.write(path, every, waiting=said)
            time.sleep(_pause(began, every))
    finally:
        if report:
            report.write(path, waiting=said)


def _pause(began: float, every: float) -> float:
    return max(every, REST * (time.process_time() - began))


def _state(results: RunSet) -> list[Any]:
    """What changes when a run starts, logs a row or ends."""
    load_curves(results.records)
    return [
        (run.path, run.key, run.seed, run.status, str(run.score), run.details.get("attempts"), _rows(run.curve or {}))
        for run in results.records
    ]


def _rows(curve: dict[str, Any]) -> int:
    return max(map(len, curve.values()), default=0)
