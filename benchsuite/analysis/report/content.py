"""What the page lists: variants, runs and the tables of settings."""

import json
import math
import unicodedata
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from benchsuite.analysis.groups import Group, hashable, sort_key, split, standing
from benchsuite.analysis.latex import latex_text
from benchsuite.analysis.measures import Measure
from benchsuite.analysis.report.packing import plain, records
from benchsuite.analysis.report.problems import error_of
from benchsuite.analysis.report.progress import last_logged, steps_of
from benchsuite.analysis.run import Run
from benchsuite.analysis.run_set import RunSet
from benchsuite.errors import BadInput
from benchsuite.experiment.trees import short


def score_title(groups: list[Group]) -> str:
    if groups and groups[0].measure != Measure():
        return groups[0].measure.title
    kinds = sorted({run.score_kind for group in groups for run in group.runs})
    return f"Final {' or '.join(kinds)} return" if kinds else "Final score"


def variants(groups: list[Group], results: RunSet) -> list[dict[str, Any]]:
    summary = results.summary()[["env", "alg", "label", "score", "low", "high", "median", "n", "steps", "note"]]
    rows = dict(zip(results.groups, records(summary)))
    keys = _varied(groups)
    return [
        rows[group]
        | {
            "seeds": list(map(plain, group.scores)),
            "count": group.count_text(),
            "lost": group.lost,
            "hasShortfalls": bool(group.shortfalls()),
            "runs": len(group.runs),
            "settings": [(key, short(value)) for key, value in _shared_settings(group, keys).items()],
        }
        for group in groups
    ]


def _varied(groups: list[Group]) -> list[str]:
    return sorted({key for group in groups for key in group.settings})


def _shared_settings(group: Group, keys: list[str]) -> dict[str, Any]:
    """Also those that vary only for another algorithm, so that the page's filter keeps what `filter` would."""
    first, *others = {id(run.settings): run.settings for run in group.runs}.values()
    return {key: first[key] for key in keys if key in first and all(other.get(key) == first[key] for other in others)}


def setting_values(groups: list[Group]) -> list[tuple[str, list[str]]]:
    """Each setting that varies, with its values in order."""
    keys = _varied(groups)
    settings = [_shared_settings(group, keys) for group in groups]
    found = []
    for key in keys:
        values = sorted({hashable(own[key]): own[key] for own in settings if key in own}.values(), key=sort_key)
        found.append((key, list(dict.fromkeys(map(short, values)))))
    return found


def run_list(groups: list[Group]) -> dict[str, Any]:
    """A column per fact. Seeds share their settings, which are listed once."""
    runs = [run for group in groups for run in group.runs]
    counted = {run for group in groups for run in group.counted}
    notes = [note for group in groups for note in _score_notes(group)]
    settings = {id(run.settings): run.settings for run in runs}
    places = {key: place for place, key in enumerate(settings)}
    columns = {
        "seed": [plain(run.seed) for run in runs],
        "status": [standing(run) if run in counted else "unmatched" for run in runs],
        "score": [plain(run.score) for run in runs],
        "note": notes,
        "steps": [plain(steps_of(run)) for run in runs],
        "seconds": [plain(last_logged(run, "wall_time")) for run in runs],
        "folder": [run.path for run in runs],
        "error": list(map(error_of, runs)),
        "ending": [run.details.get("stop_reason") for run in runs],
        "settings": [places[id(run.settings)] for run in runs],
    }
    texts = [[(key, _in_full(value)) for key, value in sorted(own.items())] for own in settings.values()]
    return {"runs": columns, "runSettings": texts}


def _score_notes(group: Group) -> Iterator[str]:
    """For each run, why its score is not what it seems."""
    scored = set(group.scored)
    for run in group.runs:
        if run not in scored:
            yield "" if math.isnan(run.score) else "not counted"
        else:
            yield "never reached it" if group.measure.is_duration and not run.details["reached"] else ""


def _in_full(value: Any) -> str:
    if isinstance(value, str) or (isinstance(value, float) and not math.isfinite(value)):
        return str(value)
    return json.dumps(plain(value), ensure_ascii=False, default=str)


def settings_tables(results: RunSet) -> dict[str, Any]:
    tables: dict[str, Any] = {"importance": [], "effects": []}
    with suppress(BadInput):  # nothing varies
        tables["importance"] = records(results.importance())
    with suppress(BadInput):
        effects = results.effect()
        effects = effects[effects.cells > 0]  # a search draws each value once, so it has no matched cells
        tables["effects"] = records(
            effects.assign(value=effects.value.map(short), baseline=effects.baseline.map(short))
        )
    return tables


def latex_characters(content: dict[str, Any]) -> dict[str, str]:
    """For the tables that the page saves: each of its characters that LaTeX needs written otherwise."""
    text = unicodedata.normalize("NFC", json.dumps(content, ensure_ascii=False))
    characters = sorted({*text, *map(chr, range(32, 127))})
    return {character: latex_text(character) for character in characters if latex_text(character) != character}


def provenance(runs: list[Run]) -> list[tuple[str, str]]:
    facts: Counter[tuple[str, str]] = Counter()
    for run in runs:
        facts.update(run.details.get("versions", {}).items())
        if "cpu" in run.details:
            facts["processor", run.details["cpu"]] += 1
        if git := run.details.get("git"):
            facts["git commit", git["commit"] + " with uncommitted changes" * git["dirty"]] += 1
    return [
        (name, "; ".join(f"{value} ({facts[name, value]:,} runs)" for _, value in pairs))
        for name, pairs in split(facts, lambda pair: pair[0]).items()
    ]
