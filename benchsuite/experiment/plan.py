"""Expand what the user asked for into checked variants and their seeds. Nothing is written."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from benchsuite.envs.source import export_registry, resolve_env
from benchsuite.errors import BadInput
from benchsuite.experiment.algorithms import resolve_algorithm
from benchsuite.experiment.defaults import default_layers, validate
from benchsuite.experiment.grid import MOST_RUNS, Grid
from benchsuite.experiment.settings import AlgorithmSettings
from benchsuite.experiment.trees import Tree, dotted, merge, nest
from benchsuite.experiment.variant import Code, Variant, file_digest
from benchsuite.runs.directory import policy_path


def whole_number(name: str, value: Any, least: int) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__") or value < least:
        raise BadInput(f"{name} must be a whole number from {least}, not {value!r}.")
    return int(value)


def expand(
    grid: Grid, num_runs: int, overrides: Mapping[str, Any], name: str | None, use_yaml: bool, depends_on: Iterable[str | Path]
) -> list[tuple[Variant, int]]:
    """Each run as its variant and seed. Seeds are the outer loop, so a half-done sweep covers every variant."""
    if (size := grid.size() * num_runs) > MOST_RUNS:
        raise BadInput(f"That is {size:,} runs, and the limit is {MOST_RUNS:,}. Use a smaller grid or fewer seeds, or a search.")
    files = tuple(Path(path).absolute() for path in depends_on)
    overrides = nest(overrides)
    pairs: dict[Any, tuple[Code, Tree]] = {}
    variants: dict[str, Variant] = {}
    points = []
    for point in grid:
        alg, env, seed = point.pop("alg"), point.pop("env"), whole_number("seed", point.pop("seed"), 0)
        key = tuple(item if isinstance(item, str) else id(item) for item in (alg, env))
        if key not in pairs:
            code = Code(resolve_algorithm(alg), resolve_env(env), files)
            pairs[key] = code, merge(*default_layers(code.algorithm, code.env, use_yaml).values(), overrides)
        code, base = pairs[key]
        chosen = nest(point)
        values = merge(base, chosen)
        start = policy_path(values["init_from"]).absolute() if isinstance(values.get("init_from"), str | os.PathLike) else None
        settings = validate(code.algorithm, values | {"init_from": str(start)} if start else values)
        variant = Variant(code, settings, name, tuple(dotted(chosen) or dotted(overrides)), file_digest(start) if start else None)
        points.append((variants.setdefault(variant.hash, variant), seed))

    codes = [code for code, _ in pairs.values()]
    _refuse_namesakes("algorithms", [(code.algorithm.name, code.algorithm.target) for code in codes])
    _refuse_namesakes("envs", [(code.env.name, getattr(code.env.maker, "id", code.env.maker)) for code in codes])
    if users := [code for code in codes if not (code.env.entry_point and isinstance(code.algorithm.target, str))]:
        registry = export_registry()
        for code in users:
            code.registry = registry
    return list(dict.fromkeys((variant, seed + run) for run in range(num_runs) for variant, seed in points))


def _refuse_namesakes(kind: str, named: list[tuple[str, Any]]) -> None:
    first: dict[str, Any] = {}
    for name, thing in named:
        if first.setdefault(name, thing) != thing:
            raise BadInput(f"Two different {kind} are both called {name!r}, so results could not tell them apart. Give each its own __name__.")


def choose_ranks(variant: Variant, runs: int, num_cores: int | None, cores_per_run: int | None) -> int:
    """It depends on what the user named, never on the machine."""
    settings = variant.settings
    if not isinstance(settings, AlgorithmSettings):
        return cores_per_run or 1
    if cores_per_run is None:
        return max(ranks for ranks in range(1, max(1, (num_cores or 1) // runs) + 1) if settings.num_envs % ranks == 0)
    if settings.num_envs % cores_per_run:
        raise BadInput(f"num_envs is {settings.num_envs}, which does not divide over {cores_per_run} ranks. Make it a multiple of cores_per_run.")
    return cores_per_run
