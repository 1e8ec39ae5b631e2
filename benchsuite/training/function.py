"""A user's training function in place of an algorithm."""

import math
import time
from collections.abc import Callable, Mapping
from contextlib import closing
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium.wrappers import TimeLimit

from benchsuite.envs.making import make_evaluation_simulator
from benchsuite.envs.statistics import install, moments_of
from benchsuite.envs.wrappers import Env, doubts_about_scores
from benchsuite.errors import BadInput, NotFinite
from benchsuite.experiment.budget import most_steps
from benchsuite.experiment.trees import dotted
from benchsuite.experiment.variant import Variant
from benchsuite.learning.randomness import seed_globals
from benchsuite.ranks import Ranks
from benchsuite.runs.directory import RunDirectory
from benchsuite.runs.progress import Progress
from benchsuite.scheduling import report
from benchsuite.training.evaluation import Array, evaluate, mean_return
from benchsuite.training.loop import Ending
from benchsuite.training.watching import CountedEnv, SettingsView, StepCount
from benchsuite.training.wrapper_statistics import FunctionStatistics

ENV_SETTINGS = ("env_kwargs", "max_episode_steps", "wrappers")
EVALUATION_SETTINGS = ("eval_env_kwargs", "eval_episodes", "eval_step_limit", "fast_envs")


class RunContext:
    """What a training function is given."""

    def __init__(self, variant: Variant, seed: int, ranks: Ranks, run: RunDirectory) -> None:
        self.seed, self.rank, self.ranks = seed, ranks.rank, ranks.size
        self._read: set[str] = set()
        self._taken = StepCount()
        self.settings = SettingsView(variant.values, self._read)
        self.directory: Path = run.path
        self._variant, self._started, self._rows = variant, time.perf_counter(), 0
        self._last: dict[str, Any] = {}
        self._run = run
        arguments = variant.settings.env_kwargs, variant.settings.max_episode_steps
        self._statistics = FunctionStatistics(lambda: variant.env.make_limited(*arguments))
        hyperparameters = dotted(variant.recorded) | {"seed": seed} if variant.settings.tensorboard else None
        self._progress = Progress(run, 0, hyperparameters) if ranks.rank == 0 else None

    def make_env(self) -> Env:
        """A new env, with `env_kwargs`, `wrappers` and its time limit."""
        self._use(*ENV_SETTINGS)
        settings = self._variant.settings
        env = self._variant.env.make_limited(settings.env_kwargs, settings.max_episode_steps)
        self._statistics.watch(env)
        # On anything else, a wrapper would hide attributes that the user's code may need.
        return CountedEnv(env, self._taken) if isinstance(env, TimeLimit) else env

    @cached_property
    def env(self) -> Env:
        """An env that has been seeded with the run's seed, as has its action space."""
        env = self.make_env()
        env.reset(seed=self.seed)
        env.action_space.seed(self.seed)
        return env

    def log(self, metrics: Mapping[str, Any] | None = None, /, **more: Any) -> None:
        """Add a row to `progress.csv`. Curves need `steps` and `train/return`."""
        self._rows += 1
        row: dict[str, Any] = {"epoch": self._rows, "wall_time": time.perf_counter() - self._started}
        for name, value in {**(metrics or {}), **more}.items():
            try:
                row[name] = value if value is None or type(value) is int else float(value)
            except (TypeError, ValueError):
                raise BadInput(f"log() takes numbers, but {name!r} is {value!r}.") from None
        self._last |= {name: value for name, value in row.items() if value is not None}
        if self._progress:
            self._progress.add(row)
            report(
                steps=row.get("steps"),
                train_return=row.get("train/return"),
                speed=(row.get("steps") or 0) / row["wall_time"],
            )

    def evaluate(self, policy: Callable[[Any], Any]) -> float:
        """A policy's mean return on the episodes that score this run. They don't count as training steps."""
        return mean_return(self._evaluate(policy))

    def _use(self, *names: str) -> None:
        """Count these settings as read, since we apply them for the function."""
        self._read.update(dotted({name: self._variant.values[name] for name in names}))

    def _evaluate(self, policy: Callable[[Any], Any], is_final: bool = False) -> list[dict[str, Any]]:
        self._use(*ENV_SETTINGS, *EVALUATION_SETTINGS)
        variant, settings = self._variant, self._variant.settings
        with closing(make_evaluation_simulator(variant.env, 1, variant.eval_env_kwargs, settings)) as simulator:
            self._carry_statistics(simulator.envs[0], is_final)

            def play(observations: Array, _: Array) -> Array:
                return np.asarray(policy(simulator.observations.unflatten(observations[0])))[None]

            return evaluate(
                simulator, lambda episodes: play, self.seed, range(settings.eval_episodes), settings.eval_step_limit
            )

    def _carry_statistics(self, env: Env, is_final: bool) -> None:
        statistics, doubts = self._statistics.gather(thorough=is_final)
        if any(statistics.get(name, {}).get("count", 0) < 1 for name in moments_of(env)):
            raise BadInput(
                "The env normalises observations, but the policy was not trained on one from run.env or "
                "run.make_env(), so its statistics are unknown. Use those, or return a score of your own."
            )
        install(statistics, env)
        for doubt in (*doubts, *doubts_about_scores(env)) if self.rank == 0 else ():
            self._run.add_note(doubt)


def call_function(variant: Variant, seed: int, ranks: Ranks, run: RunDirectory) -> Ending:
    """The function may return a score, the returns of evaluation episodes, or a policy for us to evaluate."""
    seed_globals(seed, ranks.rank, 0)
    context = RunContext(variant, seed, ranks, run)
    result = variant.code.algorithm.target(context)
    watched = ranks.gather((context._taken.steps, context._read))
    if context._progress is None:
        return Ending(None, "returned", [])
    context._progress.sync()
    result = context._last.get("eval/return", []) if result is None else result
    if callable(result):
        evaluation = context._evaluate(result, is_final=True)
    else:
        try:
            evaluation = [
                {"episode": index, "return": value}
                for index, value in enumerate(np.asarray(result, float).ravel().tolist())
            ]
        except (TypeError, ValueError):
            raise BadInput(
                f"A training function may return a score, a list of returns, a policy or None, not {result!r}."
            ) from None
    if not all(math.isfinite(row["return"]) for row in evaluation):
        raise NotFinite(f"The score of the training function is not finite ({result}).")

    if variant.settings.wrappers:
        _note_own_returns(run, variant, has_own_score=not callable(result))
    taken = sum(steps for steps, _ in watched)
    _note_overrun(run, variant, context._last.get("steps") or 0, taken)
    read = context._read.union(*(names for _, names in watched))
    run.update_status(unread_settings=[key for key in dotted(variant.values) if key not in read])
    return Ending(context._last.get("steps", taken or None), "returned", evaluation)


def _note_own_returns(run: RunDirectory, variant: Variant, has_own_score: bool) -> None:
    algorithm = variant.code.algorithm
    if not getattr(algorithm.target, "logs_raw_returns", False):
        measured = "its score and its curves" if has_own_score else "its curves"
        run.add_note(f"{algorithm.name} measured {measured} itself, so they may hold what wrappers do to returns.")


def _note_overrun(run: RunDirectory, variant: Variant, logged: float, taken: int) -> None:
    budget = variant.settings.total_steps
    allowed = most_steps(variant.values)
    name = variant.code.algorithm.name
    if logged > allowed:
        run.add_note(f"{name} overran total_steps ({budget:,}), so it had more experience than its budget.")
    elif taken > allowed:
        run.add_note(
            f"{name} overran total_steps ({budget:,}) on its envs. "
            "If the further steps were for evaluation, use run.evaluate(policy) for that."
        )
