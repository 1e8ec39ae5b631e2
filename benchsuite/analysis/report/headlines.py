"""The verdicts in words: one for each env, and one across envs."""

import math
from collections import Counter

import pandas as pd
from markupsafe import Markup

from benchsuite.analysis.aggregates import Normalized
from benchsuite.analysis.budgets import unequal_budgets
from benchsuite.analysis.caveats import mixed_code
from benchsuite.analysis.datasets import dataset_notes
from benchsuite.analysis.groups import Group, by_task, leaders
from benchsuite.analysis.report.ranking import against
from benchsuite.analysis.run_set import RunSet
from benchsuite.analysis.statistics import improvement_interval
from benchsuite.analysis.verdicts import TOO_FEW_SEEDS, UNCLEAR, as_indices

MOST_DIGITS = 7
MOST_NAMED = 3
MOST_SEEDS = 1000
LOST_RUNS = "Lost runs may have been bad ones, so it is not called better."
OPTIMISTIC = "The best score of a grid is optimistic."


def _say(sentence: str, *values: object) -> Markup:
    """The values are escaped, so users' text stays text."""
    return Markup(sentence).format(*values)


def _name(label: str) -> Markup:
    return _say('<span class="name">{}</span>', label)


def on_one_env(groups: list[Group], results: RunSet) -> str:
    """`groups` are ranked."""
    top = groups[0]
    if not top.scored:
        return "No run has finished with a score yet."
    best, *tied = leaders(groups)
    sentences: list[str] = []
    close = [*groups[:2], best]
    ranks_by_reaching = len({group.share_never_reached for group in groups if group.scored}) > 1
    if top is not best:
        standing = "ranks first, with" if ranks_by_reaching else "has the top score,"
        sentences.append(_say("{} {} {}.", _name(top.label), standing, _score(top, close)))
        sentences.append(f"{LOST_RUNS} Of those that lost none,")
    others = [group for group in groups if group is not best]
    if any(group.scored for group in others):
        sentences.append(_standing(best, tied, _score(best, close)))
        sentences.append(LOST_RUNS if best.lost else "")
        sentences.append(_findings(against(results.judge, best, others)))
        sentences.append(_advice(top, groups[1], results))
    else:
        sentences.append(_say("{} scores {}.", _name(top.label), _score(top, close)))
        sentences.append("No other variant has a score." if others else "There is nothing to compare it with.")
    if ranks_by_reaching:
        sentences.append("Variants rank by the share of their runs that reached the threshold, and then by score.")
    if unequal_budgets(groups):
        sentences.append("The variants trained for unequal steps.")
    sentences += dataset_notes(groups)
    if mixed_code(groups):
        sentences.append("Different code made their runs.")
    if best in results.optimistic:
        sentences.append(OPTIMISTIC)
    return Markup(" ").join(filter(None, sentences))


def _score(group: Group, close: list[Group]) -> str:
    """With enough digits to tell it from those of `close`."""

    def count(digits: int) -> int:
        return len({_number(other.mean, digits) for other in close if other.scored})

    digits = next(digits for digits in range(4, MOST_DIGITS + 1) if count(digits) >= count(MOST_DIGITS))
    return f"{_number(group.mean, digits)} ({group.count_text()})"


def _number(value: float, digits: int) -> str:
    """As the page's tables have it: never fewer digits than come before the point."""
    return f"{value:,.0f}" if 10 ** (digits - 1) <= abs(value) < 1e15 else f"{value:z,.{digits}g}"


def _standing(best: Group, tied: list[Group], score: str) -> str:
    if not tied:
        return _say("{} leads, with {}.", _name(best.label), score)
    others = _name(tied[0].label) if len(tied) == 1 else f"{len(tied)} others"
    return _say("{} ties with {}, at {}.", _name(best.label), others, score)


def _findings(pairs: pd.DataFrame) -> str:
    beaten = int((pairs.verdict == "better").sum())
    if beaten == len(pairs):
        return "It is better than every other variant."
    if beaten:
        return f"It is better than {beaten} of the {len(pairs)} others; for the rest we can't tell."
    return "We can't tell that it is better than any other."


def _advice(top: Group, runner_up: Group, results: RunSet) -> str:
    (pair,) = against(results.judge, top, [runner_up]).itertuples()
    names = _say("{} against the runner-up, {}", _name(top.label), _name(runner_up.label))
    if pair.seeds_needed > MOST_SEEDS:
        return _say("It would take over {:,} seeds each to settle {}.", MOST_SEEDS, names)
    if not math.isnan(pair.seeds_needed):
        return _say("About {:.0f} seeds each would settle {}.", pair.seeds_needed, names)
    if pair.note.startswith(TOO_FEW_SEEDS):
        return _say("A verdict on {}, {}.", names, pair.note.partition(";")[0])
    return ""


def across_envs(table: pd.DataFrame, normalized: Normalized, results: RunSet) -> str:
    """`table` is that of `aggregate`, from the best down."""
    rated = list(table[table.iqm.notna()].itertuples())
    if not rated:
        return "No variant has enough finished runs on every env for a score across them."
    first, *others = rated
    is_tied = bool(others) and others[0].iqm == first.iqm
    sentences: list[str] = [
        _say(
            "{} {} the highest interquartile mean of normalised scores on {}: {:z.3f}{}{}.",
            _name(first.label),
            "shares" if is_tied else "has",
            f"the {first.envs:.0f} envs" if first.envs > 1 else "the one env with scores",
            first.iqm,
            _interval(first.iqm_low, first.iqm_high, ".3f"),
            f" ({first.note})" if first.note else "",
        )
    ]
    if others:
        second = others[0]
        sentences.append(_say("The runner-up is {}, with {:z.3f}.", _name(second.label), second.iqm))
        sentences.append(_env_by_env(first.label, second.label, results))
        sentences.append(_improvement(first.label, second.label, normalized))
    if any(group.label == first.label for group in results.optimistic):
        sentences.append(OPTIMISTIC)
    if unrated := [_say("{} ({})", _name(row.label), row.note) for row in table[table.iqm.isna()].itertuples()]:
        more = f"; and {len(unrated) - MOST_NAMED} more" if len(unrated) > MOST_NAMED else ""
        sentences.append(_say("Not rated: {}{}.", Markup("; ").join(unrated[:MOST_NAMED]), more))
    return Markup(" ").join(sentences)


def _interval(low: float, high: float, style: str) -> str:
    return "" if math.isnan(low) else f" [{low:z{style}}, {high:z{style}}]"


def _env_by_env(first: str, second: str, results: RunSet) -> str:
    sides = []
    for members in by_task(results.groups).values():
        by_label = {group.label: group for group in members}
        if first in by_label and second in by_label:
            sides += [by_label[first], by_label[second]]
    pairs = as_indices([(place, place + 1) for place in range(0, len(sides), 2)])
    counts = Counter(results.judge.verdicts(sides, *pairs).verdict)
    if not counts["better"] and not counts["worse"]:
        return "On no single env can we tell the two apart."
    unclear = f"; on {counts[UNCLEAR]} we can't tell" if counts[UNCLEAR] else ""
    return f"Env by env, the first is better on {counts['better']} and worse on {counts['worse']}{unclear}."


def _improvement(first: str, second: str, normalized: Normalized) -> str:
    chance = improvement_interval(normalized.ranked[first], normalized.ranked[second])
    interval = _interval(chance.low, chance.high, ".0%")
    text = f"A run of the first beats one of the runner-up {chance.value:.0%} of the time{interval}"
    if not (chance.low > 0.5 or chance.high < 0.5):
        return f"{text}, so we can't tell which is better overall."
    if len(normalized.ranked) > 2:
        return f"{text}, which is not corrected for picking the two from {len(normalized.ranked)}."
    return f"{text}."
