"""Suites: envs with a budget each, a way of evaluating, and the scores that put the envs on one scale."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.resources import files
from importlib.util import find_spec
from numbers import Real
from pathlib import Path
from typing import Any

from benchsuite.errors import BadInput, suggest
from benchsuite.experiment.documents import checked_section, load_document
from benchsuite.experiment.trees import Tree, merge, nest

PREFIX = "suite:"
FILE_KINDS = (".yaml", ".yml", ".json")
FOLDER = Path(str(files("benchsuite.defaults"))) / "suites"
TASK = ("env_kwargs", "eval_env_kwargs", "max_episode_steps")
"""The settings that change what a score on an env means."""
PROTOCOL = ("eval_episodes", "eval_sample", "eval_epsilon", "eval_step_limit")
FIXABLE = (*TASK, *PROTOCOL, "eval_every", "wrappers", "action_masks")


@dataclass(frozen=True, eq=False)
class Member:
    """An env as a suite has it."""

    suite: str
    env: Any
    settings: Tree
    scores: tuple[float, float] | None  # random and reference

    def settings_for(self, known: Mapping[str, Any]) -> Tree:
        """Those that an algorithm has. Only some have `eval_epsilon`, for one."""
        return {name: value for name, value in self.settings.items() if name in known}

    def record(self, values: Tree, earlier: Tree | None) -> Tree:
        """What the analysis needs to know of runs with these settings, for which an `earlier` suite may have asked."""
        is_altered = any((values.get(name) or None) != (self.settings.get(name) or None) for name in TASK)
        scores = None if is_altered else self.scores
        if not earlier or not earlier["scores"]:
            return {"name": self.suite, "scores": scores}
        if scores not in (None, earlier["scores"]):
            raise BadInput(f"The suites {earlier['name']} and {self.suite} give {self.env} different scores. Keep one.")
        return earlier


class Suite:
    """`envs` maps each env to its `total_steps` and, if you like, its `random` and `reference` scores and `settings`.

    `settings` hold for all envs. They may say how an env is made and evaluated, but not how an algorithm learns.
    """

    def __init__(self, name: str, envs: Mapping[Any, Any], settings: Mapping[str, Any] | None = None) -> None:
        if not isinstance(name, str) or not name:
            raise BadInput(f"A suite's name must be text, not {name!r}.")
        if not isinstance(envs, Mapping) or not envs:
            raise BadInput(f"The suite {name} must map envs to budgets, as in CartPole-v1: {{total_steps: 1e5}}.")
        self.name = name
        shared = _fixed_settings(settings, f"The suite {name}")
        self.members = [self._member(env, entry, shared) for env, entry in envs.items()]

    def _member(self, env: Any, given: Any, shared: Tree) -> Member:
        where = f"The suite {self.name}: {getattr(env, '__name__', env)}"
        entry = checked_section(given, where, ("total_steps", "random", "reference", "settings"))
        if entry.get("total_steps") is None:
            raise BadInput(f"{where} needs total_steps, its budget for every algorithm.")
        own = _fixed_settings(entry.get("settings"), where)
        settings = merge(shared, own, {"total_steps": entry["total_steps"]})
        return Member(self.name, env.strip() if isinstance(env, str) else env, settings, _scores(entry, where))

    def __repr__(self) -> str:
        return f"Suite({self.name!r}, {len(self.members)} envs)"


def _fixed_settings(given: Any, where: str) -> Tree:
    settings = nest(checked_section(given, f"{where}: settings"))
    for name in settings:
        if name not in FIXABLE:
            raise BadInput(f"{where}: a suite can't fix {name!r}. It can fix {', '.join(FIXABLE)}.")
    return settings


def _scores(entry: Tree, where: str) -> tuple[float, float] | None:
    scores: tuple[Any, Any] = entry.get("random"), entry.get("reference")
    if scores == (None, None):
        return None
    random, reference = scores
    are_numbers = all(isinstance(score, Real) and not isinstance(score, bool) for score in scores)
    if not are_numbers or not -math.inf < random < reference < math.inf:
        raise BadInput(
            f"{where}: random and reference must be two numbers, the second higher, not {random!r} and {reference!r}."
        )
    return float(random), float(reference)


def built_in_suites() -> list[str]:
    return sorted(path.stem for path in FOLDER.glob("*.yaml"))


def suite_file(env: str) -> Path | None:
    """The user's file that `env` names, if it does."""
    name = env.removeprefix(PREFIX)
    return Path(name).expanduser() if name != env and name.lower().endswith(FILE_KINDS) else None


def find_suite(env: Any) -> Suite | None:
    """What the user named as `env`, if that is a suite."""
    if isinstance(env, Suite):
        return env
    if not isinstance(env, str) or not env.startswith(PREFIX):
        return None
    name = env.removeprefix(PREFIX)
    if path := suite_file(env):
        return _read(path)
    if name.lower() in built_in_suites():
        return _read(FOLDER / f"{name.lower()}.yaml")
    if find_spec("suite"):  # as in "module:Id"
        return None
    raise BadInput(f"Unknown suite {name!r}. {suggest(name, built_in_suites())} Yours is suite:FILE.yaml.")


def _read(path: Path) -> Suite:
    document = checked_section(load_document(path), str(path), ("name", "envs", "settings"))
    try:
        return Suite(document.get("name") or path.stem, document.get("envs") or {}, document.get("settings"))
    except BadInput as error:
        raise BadInput(f"{path}: {error}") from None
