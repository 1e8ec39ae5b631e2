"""Make runs of what was found in other tools' files, once each can be seen beside its siblings."""

import math
from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from benchsuite.analysis.budgets import SHORT
from benchsuite.analysis.readers.columns import RETURN_OF, Outcome
from benchsuite.analysis.readers.configs import planned_steps
from benchsuite.analysis.readers.hints import EXAMPLE
from benchsuite.analysis.readers.identity import Identity
from benchsuite.analysis.run import Run
from benchsuite.errors import BadInput
from benchsuite.runs import digests

LOGGED_SETTINGS = ("loss/learning_rate", "loss/clip_range")  # Stable-Baselines3 saves no settings, but logs these


@dataclass
class Found:
    identity: Identity
    outcome: Outcome
    path: str


def to_runs(found: list[Found]) -> list[Run]:
    for siblings in _by_variant(found).values():
        _add_logged_settings(siblings)
    _refuse_mixed_measures(found)
    runs = []
    for (_, _, variant), siblings in _by_variant(found).items():
        if all(item.outcome.unread for item in siblings):
            raise BadInput(siblings[0].outcome.unread)
        _count_unscored(siblings)
        _number(siblings)
        runs += [_run(item, variant) for item in siblings]
    return runs


def digest(*things: object) -> str:
    return digests.digest(things)[:10]


def _by_variant(found: list[Found]) -> dict[tuple[str, str, str], list[Found]]:
    """A variant's name says where it lies, and is the same on every env if its settings are."""
    variants = defaultdict(list)
    for item in found:
        identity = item.identity
        overruled = [name for name in identity.overruled if name not in (None, identity.env, identity.alg)]
        words = [part for part in (*identity.place, identity.title[:80]) if part.strip("/")][-2:]
        mark = digest(identity.place, sorted(identity.settings.items()), overruled)
        name = f"{'/'.join(words)}-{mark}"
        variants[identity.env, identity.alg, name].append(item)
    return variants


def _add_logged_settings(siblings: list[Found]) -> None:
    for column in LOGGED_SETTINGS:
        constants = []
        for item in siblings:
            values = item.outcome.curve.get(column, np.zeros(0))
            distinct = np.unique(values[~np.isnan(values)]) if len(values) else values
            if len(distinct) == 1:
                constants.append((item, float(f"{distinct[0]:.6g}")))
        if len({value for _, value in constants}) > 1:
            for item, value in constants:
                item.identity.settings[column.removeprefix("loss/")] = value


def _refuse_mixed_measures(found: list[Found]) -> None:
    first: dict[str, Found] = {}
    for item in found:
        if item.outcome.status == "done":
            other = first.setdefault(item.identity.env, item)
            if ("success" in other.outcome.how.lower()) != ("success" in item.outcome.how.lower()):
                raise BadInput(
                    f"On {item.identity.env}, {other.path} gives {other.outcome.how} and {item.path} "
                    f"{item.outcome.how}, which can't be compared. Load them apart."
                )


def _count_unscored(siblings: list[Found]) -> None:
    """A seed that ended before its first score still counts against its variant, not as one of another kind."""
    scored = [item.outcome for item in siblings if item.outcome.status == "done"]
    if not scored:
        return
    kind = "evaluation" if any(outcome.kind == "evaluation" for outcome in scored) else "training"
    longest = max(outcome.steps or 0 for outcome in scored if outcome.kind == kind)
    for item in siblings:
        outcome = item.outcome
        if outcome.kind != kind and outcome.status == "done" and (outcome.steps or 0) < SHORT * longest:
            outcome.status = "short"
            outcome.score = math.nan
        if outcome.status != "done":
            outcome.kind = kind


def _number(siblings: list[Found]) -> None:
    number = max((item.identity.seed for item in siblings if item.identity.seed is not None), default=-1)
    for item in siblings:
        identity = item.identity
        if identity.seed is None and identity.is_replicate:
            number += 1
            identity.seed = number
        if identity.is_counted and len(siblings) > 1:
            identity.notes.append(
                "No file states their seeds or settings, so numbered folders were read as seeds. "
                f"Confirm or correct that with a pattern, such as {EXAMPLE}."
            )


def _run(item: Found, variant: str) -> Run:
    identity, outcome = item.identity, item.outcome
    notes = identity.notes + outcome.notes
    if outcome.status == "done" and outcome.steps and outcome.steps < SHORT * planned_steps(identity.settings):
        notes.append("The log ends well before the steps that its settings plan.")
    returns = outcome.curve.get(RETURN_OF[outcome.kind], np.zeros(0))
    details = {
        "steps": outcome.steps,
        "content": digest(outcome.score, returns.tobytes()),
        "read_as": f"{identity.how[0].upper()}{identity.how[1:]}. The score is {outcome.how}.",
        "experiment": identity.experiment,
        "windows": outcome.windows,
        "error": outcome.error,
        "notes": notes,
    }
    return Run(
        env=identity.env,
        alg=identity.alg,
        variant=variant,
        seed=identity.seed or 0,
        status=outcome.status,
        score=outcome.score,
        score_kind=outcome.kind,
        path=item.path,
        settings=identity.settings,
        details=details,
        curve=outcome.curve,
    )
