"""Search for settings with Optuna, and stop poor trials early by successive halving.

Rungs are synchronous and the sampler is seeded, so a search is a pure function of its runs. Running it again asks the
same questions, finds the answers in the run folders, and goes on where it was.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from benchsuite.analysis.failure import RunsFailed
from benchsuite.errors import BadInput
from benchsuite.experiment.plan import whole_number
from benchsuite.extras import needs_extra
from benchsuite.runs.progress import read_rows
from benchsuite.worklist import RunTask

if TYPE_CHECKING:
    from pandas import DataFrame

    from benchsuite.analysis.results import Results

Point = dict[str, Any]


@dataclass(frozen=True)
class Range:
    """From `low` to `high`, both included. Two whole numbers give whole numbers."""

    low: float
    high: float
    log: bool = False

    def __post_init__(self) -> None:
        numbers = all(type(end) in (int, float) and math.isfinite(end) for end in (self.low, self.high))
        if not numbers or self.low >= self.high or (self.log and self.low <= 0):
            raise BadInput(f"{self} needs two numbers with low below high, and above 0 on a log scale.")


@dataclass
class Found:
    best: Point
    """The winner's settings."""
    trials: "DataFrame"
    """A row per trial, best first: its settings, the last `rung` that it reached, and its `value` there."""
    results: "Results"
    """The runs of all trials. Those that were stopped early are `stopped`."""
    confirmed: "Results | None"
    """The winner on fresh seeds. This is the score to report."""
    steps: int
    """Env steps of all trials."""


@dataclass(eq=False)
class Trial:
    point: Point
    handle: Any  # Optuna's
    tasks: list[RunTask] = field(default_factory=list)
    values: list[float] = field(default_factory=list)  # by rung

    @property
    def is_sound(self) -> bool:
        return math.isfinite(self.values[-1])


class Halving:
    """`make_tasks` gives a point's runs, and `run` makes runs, as far as their `pause_at` says."""

    def __init__(
        self,
        space: Mapping[str, Any],
        make_tasks: Callable[[list[Point]], list[list[RunTask]]],
        run: Callable[[list[RunTask]], str | None],
        sampler: str,
        rungs: int,
        reduction: int,
        seed: int,
    ) -> None:
        try:
            import optuna
        except ImportError:
            raise BadInput(f"Search needs {needs_extra('search')}") from None
        if not isinstance(space, Mapping) or not space:
            raise BadInput(
                "The search space must be a dict such as {'actor.lr': Range(1e-5, 1e-2, log=True), 'gamma': "
                "[0.9, 0.99]}."
            )
        for key, axis in space.items():
            if not isinstance(axis, Range) and not (isinstance(axis, list) and axis):
                raise BadInput(f"{key!r} must be a Range or a list of choices, not {axis!r}.")
        if sampler not in ("tpe", "random"):
            raise BadInput(f"sampler must be 'tpe' or 'random', not {sampler!r}.")
        self.space, self.make_tasks, self.run, self.optuna = dict(space), make_tasks, run, optuna
        self.rungs, self.reduction = whole_number("rungs", rungs, 1), whole_number("reduction", reduction, 2)
        # TPE learns between brackets. Random search has nothing to learn, and halves best when it sees all trials at
        # once.
        self.bracket = max(self.reduction ** (self.rungs - 1), 4) if sampler == "tpe" else math.inf
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        chosen = (
            optuna.samplers.TPESampler(n_startup_trials=int(self.bracket), seed=seed)
            if sampler == "tpe"
            else optuna.samplers.RandomSampler(seed)
        )
        self.study = optuna.create_study(direction="maximize", sampler=chosen)
        self.trials: list[Trial] = []
        self.failures: str | None = None

    def search(self, count: int) -> list[Trial]:
        """All trials, best first."""
        ends = {key: (axis.low, axis.high) if isinstance(axis, Range) else axis for key, axis in self.space.items()}
        first = {key: values[0] for key, values in ends.items()}
        self.make_tasks(
            [first | {key: value} for key, values in ends.items() for value in values]
        )  # refuse a bad space now
        while bracket := self.ask(min(self.bracket, count - len(self.trials))):
            for trial, tasks in zip(bracket, self.make_tasks([trial.point for trial in bracket])):
                trial.tasks = tasks
            self.climb(bracket)
        while True:
            # Final scores often tie at a task's maximum. Then the one that got there sooner wins.
            ranked = sorted(
                self.trials, key=lambda trial: (trial.is_sound, len(trial.values), trial.values[::-1]), reverse=True
            )
            if not ranked[0].is_sound:
                raise RunsFailed(
                    self.failures
                    or (
                        "No episode ended before the first rung, so trials can't be ranked. "
                        "Use fewer rungs or more steps."
                    )
                )
            if len(ranked[0].values) == self.rungs:
                return ranked
            self.advance(ranked[:1])  # all that went further diverged

    def ask(self, count: float) -> list[Trial]:
        """New, distinct points. There are fewer if the space has no more."""
        new: list[Trial] = []
        repeats = 0
        while len(new) < count and repeats < 100 + 20 * len(self.trials):
            handle = self.study.ask()
            point = {key: self.suggest(handle, key, axis) for key, axis in self.space.items()}
            if any(trial.point == point for trial in self.trials):
                self.study.tell(handle, state=self.optuna.trial.TrialState.FAIL)
                repeats += 1
            else:
                new.append(Trial(point, handle))
                self.trials.append(new[-1])
                repeats = 0
        return new

    @staticmethod
    def suggest(handle: Any, key: str, axis: Range | list[Any]) -> Any:
        if isinstance(axis, list):
            return axis[handle.suggest_categorical(key, list(range(len(axis))))]
        if isinstance(axis.low, int) and isinstance(axis.high, int):
            return handle.suggest_int(key, axis.low, axis.high, log=axis.log)
        return min(
            max(float(f"{handle.suggest_float(key, axis.low, axis.high, log=axis.log):.4g}"), axis.low), axis.high
        )  # short enough to quote

    def advance(self, trials: list[Trial]) -> None:
        """Take trials to their next rung."""
        tasks = []
        for trial in trials:
            for task in trial.tasks:
                task.pause_after(self.reduction ** (len(trial.values) + 1 - self.rungs))
                tasks.append(task)
        self.failures = self.run(tasks) or self.failures
        for trial in trials:
            trial.values.append(math.fsum(map(value_of, trial.tasks)) / len(trial.tasks))

    def climb(self, bracket: list[Trial]) -> None:
        alive = bracket
        while alive and len(alive[0].values) < self.rungs:
            self.advance(alive)
            ranked = sorted(alive, key=lambda trial: trial.values[-1], reverse=True)
            alive = [trial for trial in ranked[: -(-len(ranked) // self.reduction)] if trial.is_sound]
        for trial in bracket:
            if len(trial.values) == self.rungs:
                self.study.tell(trial.handle, trial.values[-1])
            else:
                trial.handle.report(trial.values[-1], len(trial.values))
                self.study.tell(trial.handle, state=self.optuna.trial.TrialState.PRUNED)


def value_of(task: RunTask) -> float:
    """The final score or, at a pause, the mean training return of the last quarter of the epochs so far.

    An offline run has none, so its evaluations count.
    It reads the same however far the run has got since. A run that diverged before that point is worst.
    """
    status = task.run.recorded_status()
    rows = read_rows(task.run.progress_file)[: task.pause_at]
    if status["status"] != "done" and (task.pause_at is None or len(rows) < task.pause_at):
        if task.run.has_diverged():
            return -math.inf
        # Anything else may not happen again, and the outcome must not depend on it.
        raise RunsFailed(
            f"The search stopped, because {task.id} did not finish. "
            f"Run it again to resume.\n{status.get('error') or ''}"
        )
    if task.pause_at is None:
        return -math.inf if status["score"] is None else float(status["score"])
    is_offline = getattr(task.variant.settings, "is_offline", False)
    column = "eval/return" if is_offline else "train/return"
    returns = [float(row[column]) for row in rows if row.get(column)]
    if is_offline and not returns:
        raise BadInput(f"Offline trials are ranked by evaluations, so set eval_every to between 1 and {task.pause_at}.")
    recent = returns[len(returns) * 3 // 4 :]
    return math.fsum(recent) / len(recent) if recent else -math.inf
