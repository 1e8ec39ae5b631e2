"""Expand what the user asked for into checked variants and their seeds. Nothing is written."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from benchsuite.datasets.source import DatasetSource, locate
from benchsuite.envs.source import export_registry, resolve_env
from benchsuite.errors import BadInput
from benchsuite.experiment.algorithms import resolve_algorithm
from benchsuite.experiment.callbacks import check_callbacks
from benchsuite.experiment.defaults import default_layers, validate
from benchsuite.experiment.grid import MOST_RUNS, Grid
from benchsuite.experiment.parents import Parents
from benchsuite.experiment.settings import AlgorithmSettings, OffPolicySettings
from benchsuite.experiment.suites import Member, find_suite
from benchsuite.experiment.trees import Tree, dotted, merge, nest
from benchsuite.experiment.variant import Code, Variant, file_digest
from benchsuite.runs.directory import policy_path
from benchsuite.runs.secrets import environment_secrets, scrub, secrets_in


def whole_number(name: str, value: Any, least: int) -> int:
    value = int(value) if isinstance(value, float) and value.is_integer() else value  # such as 1e3
    if isinstance(value, bool) or not hasattr(value, "__index__") or value < least:
        raise BadInput(f"{name} must be a whole number from {least}, not {value!r}.")
    return int(value)


class Planner:
    """Turns grid points into variants, all with the same overrides."""

    def __init__(
        self, overrides: Mapping[str, Any], name: str | None, use_yaml: bool, depends_on: Any, callbacks: Any
    ) -> None:
        self.overrides = nest(overrides)
        self.name = name
        self.use_yaml = use_yaml
        self.callbacks = check_callbacks(callbacks)
        self.files = tuple(
            Path(path).absolute()
            for path in ([depends_on] if isinstance(depends_on, str | os.PathLike) else depends_on)
        )
        self.pairs: dict[Any, tuple[Code, Tree]] = {}
        self.variants: dict[str, Variant] = {}
        self.parents_at = cache(Parents.at)
        self.dataset_at = cache(DatasetSource.at)
        self.expanded: dict[Any, list[Any]] = {}

    @contextmanager
    def hiding_secrets(self, points: Any) -> Iterator[None]:
        """Errors may quote a setting, or the arguments of an env that could not be made."""
        try:
            yield
        except BadInput as error:
            secrets = secrets_in([self.overrides, points]) | environment_secrets()
            secrets.update(*(code.reach.secrets for code, _ in self.pairs.values()))
            secrets.update(*(variant.secrets for variant in self.variants.values()))
            error.args = (scrub(str(error), secrets),)
            raise

    def runs(self, grid: Grid, num_runs: int) -> list[tuple[Variant, int]]:
        """Each run as its variant and seed. Seeds are the outer loop, so a half-done sweep covers every variant."""
        _check_size(grid.size() * num_runs)
        _check_size(sum(len(self._envs_of(point["env"])) for point in grid) * num_runs)
        points = []
        for point in grid:
            seed = whole_number("seed", point.pop("seed"), 0)
            alg, envs = point.pop("alg"), self._envs_of(point.pop("env"))
            points += [(self.variant(alg, env, point), seed) for env in envs]
        codes = [code for code, _ in self.pairs.values()]
        _refuse_namesakes("algorithms", [(code.algorithm.name, code.algorithm.target) for code in codes])
        _refuse_namesakes("envs", [(code.env.name, getattr(code.env.maker, "id", code.env.maker)) for code in codes])
        return list(dict.fromkeys((variant, seed + run) for run in range(num_runs) for variant, seed in points))

    def _envs_of(self, env: Any) -> list[Any]:
        """The members of a suite, or else the env itself."""
        if _key(env) not in self.expanded:
            suite = find_suite(env)
            self.expanded[_key(env)] = suite.members if suite else [env]
        return self.expanded[_key(env)]

    def variant(self, alg: Any, env: Any, point: Mapping[str, Any]) -> Variant:
        member = env if isinstance(env, Member) else None
        if (key := (_key(alg), _key(env))) not in self.pairs:
            code = Code(resolve_algorithm(alg), resolve_env(member.env if member else env), self.files, self.callbacks)
            if self.callbacks and code.algorithm.is_function:
                raise BadInput(
                    f"Callbacks are for algorithms, but {code.algorithm.name} is a training function with a loop of "
                    "its own."
                )
            if self.callbacks or code.algorithm.is_users or not code.env.entry_point:
                code.registry = export_registry()  # the user's code may make other envs by id
            defaults = default_layers(code.algorithm, code.env, self.use_yaml).values()
            fixed = member.settings_for(code.algorithm.settings_class.model_fields) if member else {}
            self.pairs[key] = code, merge(*defaults, fixed, self.overrides)
        (code, base), chosen = self.pairs[key], nest(point)
        values = merge(base, chosen)
        start_digest = parents = None
        if isinstance(values.get("init_from"), str | os.PathLike):
            source = Path(values["init_from"]).absolute()
            parents = self.parents_at(source)
            start = parents.folder if parents else policy_path(source)
            start_digest = parents.digest if parents else file_digest(start)
            values["init_from"] = str(start)
        dataset = None
        if issubclass(code.algorithm.settings_class, OffPolicySettings) and values.get("dataset") is not None:
            dataset = self.dataset_at(locate(values["dataset"]))
            values["dataset"] = dataset.setting
        settings = validate(code.algorithm, values)
        if isinstance(settings, OffPolicySettings) and settings.is_offline and dataset is None:
            raise BadInput(
                f"{code.algorithm.name} learns from recorded steps. Set dataset to a file that "
                "`benchsuite eval --trajectories` wrote, or to a local Minari dataset."
            )
        if settings.wrappers and not code.registry:
            code.registry = export_registry()
        label_keys = tuple(dotted(chosen) or dotted(self.overrides))
        variant = Variant(code, settings, self.name, label_keys, start_digest, parents=parents, dataset=dataset)
        first = self.variants.setdefault(variant.hash, variant)
        if member:
            first.suite = member.record(values, first.suite)
        if parents and first.parents and not parents.folder.samefile(first.parents.folder):
            raise BadInput(
                f"init_from names both {first.parents.folder} and {parents.folder}, which hold the same variant, so "
                "results could not tell their children apart. Give each its own log_dir."
            )
        return first


def _key(named: Any) -> Any:
    return named if isinstance(named, str) else id(named)


def _check_size(runs: int) -> None:
    if runs > MOST_RUNS:
        raise BadInput(
            f"That is {runs:,} runs, and the limit is {MOST_RUNS:,}. Use a smaller grid or fewer seeds, or a search."
        )


def _refuse_namesakes(kind: str, named: list[tuple[str, Any]]) -> None:
    first: dict[str, Any] = {}
    for name, thing in named:
        if first.setdefault(name, thing) != thing:
            raise BadInput(
                f"Two different {kind} are both called {name!r}, so results could not tell them apart. "
                "Give each its own __name__."
            )


def choose_ranks(variant: Variant, runs: int, num_cores: int | None, cores_per_run: int | None) -> int:
    """It depends on what the user named, never on the machine."""
    settings = variant.settings
    if not isinstance(settings, AlgorithmSettings):
        return cores_per_run or 1
    if cores_per_run is None and settings.device != "cpu":  # ranks would exchange through the host, without graphs
        return 1
    if cores_per_run is None:
        return max(ranks for ranks in range(1, max(1, (num_cores or 1) // runs) + 1) if settings.num_envs % ranks == 0)
    if settings.num_envs % cores_per_run:
        raise BadInput(
            f"num_envs is {settings.num_envs}, which does not divide over {cores_per_run} ranks. "
            "Make it a multiple of cores_per_run."
        )
    return cores_per_run
