"""Which way a logged column improves, as far as its name says so."""

import re

from benchsuite.errors import BadInput

STATISTICS = {"mean", "avg", "average", "median", "final", "last", "min", "max"}
PENALTY = r"loss|losses|error|mse|cost|regret|penalty"
# These match a name's words, in lower case and without the statistics.
COSTS = re.compile(
    rf"(.* )?({PENALTY})"
    r"|(.* )?loss(es)? (actor|critic|joint|policy|value|total|pi|v|q\d?|qf\d?)"
    r"|steps|epoch|runtime|(wall|run|total|train|training) time|time (act|env|update)"
)
GAINS = re.compile(
    rf"(?!.*\b({PENALTY}|std|var)\b)"
    r"(.* )?(returns?|ret|rewards?|rew|score|success|accuracy|won|solved|(success|win) rate)"
    r"|(.* )?(fps|sps|per second|explained variance)"
)


def is_cost(metric: str) -> bool:
    """Whether less is better. A name that leaves this open, such as an episode's length, is refused."""
    if of_policy := re.match(r"((?:train|eval)/return|loss/actor|loss/critic)/", metric):  # whatever that is called
        metric = of_policy[1]
    words = re.findall(r"[A-Z]+(?![a-z])\d*|[A-Z]?[a-z]+\d*|\d+", metric)
    name = " ".join(word.lower() for word in words if word.lower() not in STATISTICS)
    if COSTS.fullmatch(name):
        return True
    if GAINS.fullmatch(name):
        return False
    raise BadInput(
        f"The name {metric!r} does not say whether more or less is better. Say which with "
        f"rescore(metric={metric!r}, lower_is_better=...) (--lower-is-better or --higher-is-better)."
    )
