"""Which settings matter: each one's share of the variance among the scores."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.linalg import lsqr

from benchsuite.analysis.grouping import families
from benchsuite.analysis.groups import Group, code_of, hashable, split
from benchsuite.analysis.significance import Indices
from benchsuite.analysis.statistics import Array, Samples, describe
from benchsuite.errors import BadInput

MOST_VALUES = 10
BINS = 5
"""A number with more values than the most is sorted into this many bins: alone, each value would explain itself."""
SEEDS, REST = "(seeds)", "(interactions and rest)"


def importance(variants: list[Group]) -> pd.DataFrame:
    """Per task and algorithm, a row for each setting from the greatest share down, then the seeds and the rest."""
    grids = [family for family in families(variants) if sum(bool(variant.scored) for variant in family) > 1]
    alike = split(grids, lambda family: (family[0].task, family[0].alg))
    rows = []
    for family in grids:
        task, alg = family[0].task, family[0].alg
        if len(alike[task, alg]) > 1:
            run = family[0].runs[0]
            alg += f" ({run.details.get('source') or f'code {code_of(run)}'})"
        rows += [(task, alg, *row) for row in _shares(family)]
    if not rows:
        raise BadInput("No setting varies among the scored runs of one algorithm, env and version of the code.")
    return pd.DataFrame(rows, columns=["env", "alg", "setting", "share", "values", "note"]).astype({"values": "Int64"})


def _shares(family: list[Group]) -> list[tuple[str, float, int | None, str]]:
    """A setting's share is what an additive model loses without it, less what noise alone would give it."""
    variants = [variant for variant in family if variant.scored]
    samples = describe([variant.scores for variant in variants])
    values = {
        key: [hashable(variant.settings.get(key)) for variant in variants]
        for key in sorted({key for variant in variants for key in variant.settings})
    }
    counts = {key: len(set(column)) for key, column in values.items()}
    factors = {key: _levels(column) for key, column in values.items() if counts[key] > 1}
    if not factors:
        return []
    freedoms = {key: len(np.unique(levels)) - 1 for key, levels in factors.items()}
    binned = {key for key in factors if freedoms[key] + 1 < counts[key]}

    runs = samples.size.sum()
    within = np.nansum((samples.size - 1) * samples.variance)
    total = within + _misfit(samples, []) or np.inf  # where all scores are equal, nothing has a share
    misfit = _misfit(samples, list(factors.values()))
    seed_variance = within / max(runs - len(variants), 1)
    misfit_freedom = len(variants) - 1 - sum(freedoms.values())
    has_seeds = runs > len(variants)
    noise = misfit / misfit_freedom if misfit_freedom > 0 and (binned or not has_seeds) else seed_variance

    lost = sum(variant.lost for variant in family)
    rows: list[tuple[str, float, int | None, str]] = []
    for key, levels in factors.items():
        others = [factors[other] for other in factors if other != key]
        explained = _misfit(samples, others) - misfit - freedoms[key] * noise
        notes = []
        if key in binned:
            notes.append(f"in {freedoms[key] + 1} bins")
        if twins := [other for other in factors if other != key and _determines(factors[other], levels)]:
            notes.append(f"can't be told from {', '.join(twins)}")
        if lost:
            notes.append(f"without {lost} lost runs")
        rows.append((key, max(0, round(explained / total, 10)), counts[key], "; ".join(notes)))
    rows.sort(key=lambda row: -row[1])
    left = max(0, 1 - sum(row[1] for row in rows)) if np.isfinite(total) else 0
    if has_seeds:
        seeds = min(left, seed_variance * (runs - 1) / total)
        rows.append((SEEDS, seeds, None, ""))
        left -= seeds
    return [*rows, (REST, round(left, 10), None, "" if has_seeds else "with the seeds' share")]


def _levels(values: Sequence[Any]) -> Indices:
    """A number for each value, or for its bin."""
    if len(set(values)) > MOST_VALUES and all(isinstance(value, int | float) for value in values):
        return np.searchsorted(np.quantile(values, np.arange(1, BINS) / BINS), values)
    numbers: dict[Any, int] = {}
    return np.array([numbers.setdefault(value, len(numbers)) for value in values], np.intp)


def _determines(first: Indices, second: Indices) -> bool:
    return len(set(zip(first.tolist(), second.tolist()))) == len(set(first.tolist()))


def _misfit(samples: Samples, factors: Sequence[Indices]) -> float:
    """The sum of squares, over runs, between the variants' means and the best sum of one number per factor's level."""
    weights = np.sqrt(samples.size)
    target: Array = weights * (samples.mean - np.average(samples.mean, weights=samples.size))
    if factors:
        places = np.arange(len(weights))
        design = sparse.hstack([sparse.csr_array((weights, (places, levels))) for levels in factors])
        target = target - design @ lsqr(design, target, atol=1e-12, btol=1e-12, iter_lim=1000)[0]
    return float(target @ target)
