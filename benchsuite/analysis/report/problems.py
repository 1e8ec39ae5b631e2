"""The runs that ended, or paused, without counting, sorted by what happened to them."""

import re
from collections.abc import Sequence
from typing import Any

from benchsuite.analysis.groups import split, standing
from benchsuite.analysis.run import Run
from benchsuite.errors import last_line

CAUSES = {
    "failed": "The run failed, and recorded no error.",
    "dead": "The process died.",
    "short": "Ended well before the other seeds of its variant.",
    "stopped": "Stopped or paused before its end.",
    "unscored": "Ended without a score.",
}
MOMENT = re.compile(r"\b((?:step|epoch|episode|iteration|update)s?[ =:]+)\d+(?:[,_]\d{3})*", re.IGNORECASE)
MOMENT_FIRST = re.compile(r"\b\d+(?:[,_]\d{3})*( (?:step|epoch|episode|iteration|update)s\b)", re.IGNORECASE)
ADDRESS = re.compile(r"\bat 0x[0-9a-f]+")


def problems(runs: Sequence[Run]) -> list[dict[str, Any]]:
    """An entry for each cause, with its runs by their places in `runs`. Failures come first."""
    troubled = [place for place, run in enumerate(runs) if standing(run) in CAUSES]
    found = split(troubled, lambda place: (standing(runs[place]), _cause(runs[place])))
    entries = []
    for (status, cause), places in found.items():
        exact = {_message(runs[place]) for place in places}
        entries.append({"status": status, "cause": exact.pop() if len(exact) == 1 else cause, "runs": places})
    return sorted(entries, key=lambda entry: (list(CAUSES).index(entry["status"]), -len(entry["runs"])))


def error_of(run: Run) -> str:
    """Only a run that is still failed: another may keep the error of an earlier attempt."""
    return str(run.details.get("error") or "").strip() if run.status in ("failed", "dead") else ""


def _message(run: Run) -> str:
    return last_line(error_of(run) or CAUSES[standing(run)])


def _cause(run: Run) -> str:
    """Without when it happened. Other numbers, such as a signal's, may tell causes apart."""
    text = MOMENT.sub(r"\1…", _message(run))
    text = MOMENT_FIRST.sub(r"…\1", text)
    return ADDRESS.sub("at …", text)
