"""How long runs trained, and which were cut short."""

from collections import defaultdict

from benchsuite.analysis.run import Run


def mark_short(runs: list[Run]) -> list[Run]:
    """A run that ended well before others of its variant, and not by reaching a goal, is `short`."""
    longest: dict[tuple[object, ...], float] = defaultdict(float)
    for run in runs:
        if run.details.get("stop_reason") in (None, "total_steps"):
            longest[run.key] = max(longest[run.key], run.details.get("steps") or 0)
    for run in runs:
        could_be_cut = run.status == "done" and run.details.get("stop_reason") in (None, "max_wall_time")
        if could_be_cut and (run.details.get("steps") or 0) < 0.9 * longest[run.key]:
            run.status = "short"
    return runs
