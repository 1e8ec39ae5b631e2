"""What each value of a setting does to the score, with all else equal."""

import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from benchsuite.analysis.grouping import cells_of, families, match
from benchsuite.analysis.groups import Cells, Group, hashable, sort_key, split
from benchsuite.analysis.tasks import published_scale, suite_scale
from benchsuite.analysis.verdicts import Judge
from benchsuite.errors import BadInput


class Contrast(NamedTuple):
    value: Any
    baseline: Any
    sides: tuple[Group, Group]
    """The value's runs, and the baseline's."""
    obstacle: str
    """Why the two have no cell in common, if so."""


def effects(
    variants: list[Group],
    settings: list[str],
    baselines: Mapping[str, Any],
    matched: bool,
    judge_by: Callable[[str], Judge],
) -> pd.DataFrame:
    """Each value of each setting against its baseline or lowest, per task and algorithm."""
    algorithms = split(variants, lambda group: (group.task, group.alg))
    tables = []
    for setting in settings:
        found = [
            contrast for members in algorithms.values() for contrast in _contrasts(members, setting, baselines, matched)
        ]
        if found:
            tables.append(_table(setting, found, judge_by(setting)))
    if not tables:
        subject = f"{' or '.join(settings)} does not vary" if settings else "No setting varies"
        raise BadInput(f"{subject} within an algorithm and env.")
    return pd.concat(tables).sort_values(["env", "alg"], kind="stable", ignore_index=True)


def _contrasts(variants: list[Group], setting: str, baselines: Mapping[str, Any], matched: bool) -> Iterator[Contrast]:
    first = variants[0]
    others = sorted({key for variant in variants for key in variant.settings} - {setting})
    levels: dict[Any, Cells] = {}
    for number, family in enumerate(families(variants)):
        having = (variant for variant in family if setting in variant.runs[0].settings)
        for value, members in split(having, lambda variant: hashable(variant.runs[0].settings[setting])).items():
            cells: Cells = {(number, key): runs for key, runs in cells_of(members, others).items()}
            levels.setdefault(value, {}).update(cells)
    if not levels:
        return
    values = sorted(levels, key=sort_key)
    baseline = hashable(baselines.get(setting, values[0]))
    if baseline not in levels:
        raise BadInput(f"No run of {first.alg} on {first.task} has {setting}={baseline!r}.")

    def side(cells: Cells) -> Group:
        runs = [run for cell in cells.values() for run in cell]
        return Group(first.task, "", {}, runs or first.runs, first.measure, cells)

    whole_baseline = side(levels[baseline])
    baseline_families = _families_in(levels[baseline])
    for value in values:
        if value == baseline:
            continue
        level = levels[value]
        shared = [key for key in level if key in levels[baseline]]
        if not matched:
            yield Contrast(value, baseline, (side(level), whole_baseline), "")
        elif shared:
            own, base = match([{key: cells[key] for key in shared} for cells in (level, levels[baseline])])
            yield Contrast(value, baseline, (side(own), side(base)), "")
        else:
            cause = "in other settings too" if _families_in(level) & baseline_families else "in their code too"
            yield Contrast(value, baseline, (side({}), side({})), f"no matched cells: the runs differ {cause}")


def _families_in(cells: Cells) -> set[int]:
    return {key[0] for key in cells if isinstance(key, tuple)}


def _table(setting: str, contrasts: list[Contrast], judge: Judge) -> pd.DataFrame:
    sides = [side for contrast in contrasts for side in contrast.sides]
    own, base = sides[::2], sides[1::2]
    verdicts = judge.verdicts(sides, np.arange(0, len(sides), 2), np.arange(1, len(sides), 2))
    verdicts["note"] = [contrast.obstacle or note for contrast, note in zip(contrasts, verdicts.note)]
    verdicts.insert(3, "relative", verdicts.difference / [_lead_on_random(side) for side in base])
    names = {
        "env": [side.task for side in own],
        "alg": [side.alg for side in own],
        "setting": setting,
        "value": pd.Series([contrast.value for contrast in contrasts], dtype=object),
        "baseline": pd.Series([contrast.baseline for contrast in contrasts], dtype=object),
        "cells": [len({run.key for run in side.scored}) for side in own],
        "score": [side.mean for side in own],
        "baseline_score": [side.mean for side in base],
    }
    return pd.concat([pd.DataFrame(names), verdicts], axis=1)


def _lead_on_random(group: Group) -> float:
    scale = suite_scale(group.runs[:1], group.measure) or published_scale(group.task, group.runs[0], group.measure)
    return group.mean - scale[0] if scale and group.mean > scale[0] else math.nan
