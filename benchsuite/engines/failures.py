"""What went wrong in a sweep, in words."""

import re
from collections import defaultdict

from benchsuite.errors import last_line
from benchsuite.scheduling import Outcome

GIVE_UP_AFTER = 4


def gist_of(error: str) -> str:
    """An error's last line, without what differs between runs of one fault."""
    return re.sub(r"'/[^']*'|0x[0-9a-f]+", "", last_line(error))


def describe_failures(outcomes: list[Outcome], total: int) -> str | None:
    """Each kind of error once."""
    kinds = defaultdict(list)
    for outcome in outcomes:
        if outcome.error:
            kinds[re.sub(r"\d+", "", gist_of(outcome.error))].append(outcome)
    if not kinds:
        return None
    failed, skipped = sum(map(len, kinds.values())), sum(outcome.status == "stopped" for outcome in outcomes)
    lines = [f"{failed} of {total} runs failed."]
    if skipped:
        lines[0] += (
            f" {skipped} more were not started, because the first {GIVE_UP_AFTER} of their algorithm and env all "
            "failed in the same way."
        )
    for first, *others in list(kinds.values())[:10]:
        lines += [f"\n{first.id}{f' and {len(others)} more' if others else ''}:", str(first.error).rstrip()]
    return "\n".join(lines)
