"""The state of a sweep in words, for `benchsuite status`."""

from collections import Counter

from benchsuite.analysis.groups import split
from benchsuite.analysis.results import Results
from benchsuite.analysis.run import load_curves
from benchsuite.errors import last_line

MOST_LINES = 40
MOST_WAYS = 10


def describe_status(results: Results) -> str:
    notable = sorted(
        (run for run in results.records if run.status not in ("done", "queued")),
        key=lambda run: run.status,
        reverse=True,
    )
    load_curves(notable[:MOST_LINES])
    lines = []
    for run in notable[:MOST_LINES]:
        steps = list((run.curve or {}).get("steps", [])[-1:])
        error = f": {last_line(run.details['error'])}" if run.details.get("error") else ""
        reached = f" at {steps[0]:,.0f} steps" if steps else ""
        lines.append(f"{run.status:8} {run.env}/{run.alg}/{run.variant}/seed_{run.seed}{reached}{error}")
    lines += [f"... and {len(notable) - MOST_LINES} more"] if len(notable) > MOST_LINES else []
    tally = ", ".join(f"{number} {state}" for state, number in Counter(run.status for run in results.records).items())
    return "\n".join(
        [repr(results), *how_read(results), "", *lines, f"{len(results)} run{'s' * (len(results) != 1)}: {tally}"]
    )


def how_read(results: Results) -> list[str]:
    """A line for each way in which other tools' folders were read, with an example."""
    ways = split((run for run in results.records if run.details.get("read_as")), lambda run: run.details["read_as"])
    lines = []
    for sentence, runs in list(ways.items())[:MOST_WAYS]:
        more = f" and {len(runs) - 1} more" if len(runs) > 1 else ""
        lines.append(f"{runs[0].path or runs[0].variant}{more}: {sentence}")
    if len(ways) > MOST_WAYS:
        lines.append(f"... and {len(ways) - MOST_WAYS} more ways, which each run has in details['read_as']")
    return ["", *lines] if lines else []
