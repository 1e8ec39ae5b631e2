"""Sort runs into groups that may be averaged, and groups into tasks within which they may be ranked."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchsuite.analysis.run import Run
from benchsuite.experiment.settings import RunSettings
from benchsuite.experiment.trees import short


@dataclass(eq=False)
class Group:
    """The seeds of one variant or, on request, of several pooled ones."""

    task: str
    """The env, with whatever makes its scores a different thing from other scores on that env."""
    label: str
    """Only what varies. It is the same on every env."""
    settings: dict[str, Any]
    runs: list[Run]

    @cached_property
    def finished(self) -> list[Run]:
        return [run for run in self.runs if run.status == "done"]

    @cached_property
    def by_seed(self) -> list[list[Run]]:
        """Finished runs in independent units. Pooled variants share their seeds, so those count as one."""
        if len({run.key for run in self.runs}) == 1:
            return [[run] for run in self.finished]
        return list(split(self.finished, lambda run: run.seed).values())

    @cached_property
    def scores(self) -> NDArray[np.float64]:
        means = (math.fsum(run.score for run in runs) / len(runs) for runs in self.by_seed)
        return np.array([score for score in means if not math.isnan(score)])

    @cached_property
    def mean(self) -> float:
        return float(self.scores.mean()) if len(self.scores) else math.nan

    @cached_property
    def missing(self) -> Counter[str]:
        """How many runs have no part in the score, by status."""
        return Counter(
            "unscored" if run.status == "done" else run.status
            for run in self.runs
            if run.status != "done" or math.isnan(run.score)
        )

    @property
    def has_losses(self) -> bool:
        """Runs that failed or ended early may be the bad ones, so the rest flatter the variant."""
        return bool(self.missing["failed"] or self.missing["short"])

    @property
    def merit(self) -> tuple[bool, bool, float]:
        """To choose the best by."""
        return len(self.scores) > 0, not self.has_losses, np.nan_to_num(self.mean)

    def count_text(self) -> str:
        return ", ".join(
            [
                f"n={len(self.scores) or len(self.by_seed)}",
                *(f"{number} {status}" for status, number in self.missing.items()),
            ]
        )


def split(items: Iterable[Any], key: Any) -> dict[Any, list[Any]]:
    parts = defaultdict(list)
    for item in items:
        parts[key(item)].append(item)
    return dict(parts)


def hashable(value: Any) -> Any:
    return (
        tuple(map(hashable, value))
        if isinstance(value, list | tuple)
        else repr(value)
        if isinstance(value, dict)
        else value
    )


def sort_key(value: Any) -> tuple[Any, ...]:
    """Orders values of mixed types, and numbers by size."""
    if isinstance(value, list | tuple):
        return 3, [sort_key(item) for item in value]
    return (0, 0) if value is None else (1, value) if isinstance(value, int | float) else (2, str(value))


def varying(settings: Iterable[dict[str, Any]]) -> list[str]:
    first, *others = list(settings) or [{}]
    keys: dict[str, None] = {}
    for other in others:
        if other != first:
            keys.update({key: None for key in first | other if first.get(key) != other.get(key)})
    return sorted(key for key in keys if key not in RunSettings.LOGGING)


def evaluation_env(run: Run) -> dict[str, Any]:
    """What decides the env on which a run was scored."""
    prefixes = ("env_kwargs.", "eval_env_kwargs.") if run.score_kind == "evaluation" else ("env_kwargs.",)
    facts = {
        key.removeprefix(prefix): value
        for prefix in prefixes
        for key, value in run.settings.items()
        if key.startswith(prefix)
    }
    return facts | {"max_episode_steps": run.settings.get("max_episode_steps")}


def name_tasks(firsts: list[Run]) -> dict[Run, str]:
    tasks = {}
    for env, runs in split(firsts, lambda run: run.env).items():
        facts = [evaluation_env(run) for run in runs]
        keys, codes = varying(facts), {run.details.get("env_code") for run in runs} - {None}
        for run, fact in zip(runs, facts):
            marks = [f"{key}={short(fact[key])}" for key in keys if fact.get(key) is not None]
            marks += [f"code {run.details['env_code'][:6]}"] if len(codes) > 1 and "env_code" in run.details else []
            marks += ["training return"] if run.score_kind == "training" else []
            tasks[run] = f"{env} ({', '.join(marks)})" if marks else env
    return tasks


def make_groups(runs: list[Run], pooled: Mapping[str, Collection[str]]) -> list[Group]:
    """`pooled` names, by algorithm, the settings to disregard."""
    variants = {members[0]: members for members in split(runs, lambda run: run.key).values()}
    tasks = name_tasks(list(variants))
    keys: dict[str, set[str]] = defaultdict(set)  # per algorithm, since defaults differ between algorithms and envs
    for (_, alg), firsts in split(variants, lambda run: (tasks[run], run.alg)).items():
        keys[alg].update(key for key in varying(run.settings for run in firsts) if key not in pooled.get(alg, ()))
    several_algs = len(keys) > 1
    names = Counter((tasks[run], run.name) for run in variants)
    several_names = len({run.name for run in variants}) > 1

    def shown(run: Run) -> dict[str, Any]:
        return {key: run.settings[key] for key in sorted(keys[run.alg]) if key in run.settings}

    def label(run: Run) -> str:
        name = run.name if several_names and "name" not in pooled.get(run.alg, ()) else None
        if name and names[tasks[run], name] == 1:
            return name
        pairs = [f"{key}={short(value)}" for key, value in shown(run).items()]
        return ", ".join(
            [*([name] if name else []), *([run.alg] if several_algs or not (pairs or name) else []), *pairs]
        )

    groups = []
    ordered = sorted(
        variants, key=lambda run: (tasks[run], run.alg, [(key, sort_key(value)) for key, value in shown(run).items()])
    )
    for (task, text, confirms), firsts in split(
        ordered, lambda run: (tasks[run], label(run), run.details.get("confirms"))
    ).items():
        text += " (fresh seeds)" if confirms else ""
        if firsts[0].alg in pooled or len(firsts) == 1:
            groups.append(Group(task, text, shown(firsts[0]), [run for first in firsts for run in variants[first]]))
        else:  # they differ in something that no setting shows
            groups += [Group(task, f"{text}, {first.variant}", shown(first), variants[first]) for first in firsts]
    return groups
