"""Follow a scheduler through a sweep, and record what a dead worker could not."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any, Protocol

from benchsuite.engines.display import Display
from benchsuite.engines.failures import GIVE_UP_AFTER, gist_of
from benchsuite.errors import NotFinite
from benchsuite.runs.claims import Claimed
from benchsuite.runs.secrets import scrub, scrub_file
from benchsuite.scheduling import Outcome, Task
from benchsuite.worklist import RunTask

DYING_SECONDS = 2.0  # for which a killed rank may outlast its launcher, and hold its claim


class AnyScheduler(Protocol):
    """This machine's, or a cluster's."""

    num_cores: int
    in_process: bool

    def cancel(self, tasks: Iterable[Task]) -> None: ...


class Sweep(Display):
    """Follows the scheduler. When all that is left is being made elsewhere, `keep_waiting` says whether to stay."""

    def __init__(
        self,
        scheduler: AnyScheduler,
        tasks: Sequence[Task],
        todo: Sequence[Task],
        quiet: bool,
        keep_waiting: Callable[[], bool] = lambda: True,
    ) -> None:
        super().__init__(len(tasks), todo, scheduler.num_cores, quiet, live=not scheduler.in_process)
        self.scheduler, self.todo, self.keep_waiting = scheduler, todo, keep_waiting
        self.first_errors: dict[Any, list[str | None]] = defaultdict(list)
        for task in set(tasks) - set(todo):  # a finished run shows that its algorithm and env can work
            self.first_errors[_family(task)] = [None]

    @property
    def is_useful(self) -> bool:
        """Whether it has got anything done, or is only standing by."""
        return self.made_progress or not self.has_started

    def requeued(self, task: Task, error: str | None) -> None:
        super().requeued(task, _without_secrets(task, error) if error else None)
        if self.done + self.failed + len(self.waiting) == self.total and not self.keep_waiting():
            self.scheduler.cancel(self.todo)

    def ended(self, task: Task, outcome: Outcome) -> None:
        if outcome.attempts:
            outcome.error = _without_secrets(task, outcome.error)
        if isinstance(task, RunTask) and outcome.status != "done" and outcome.attempts:
            _record(task, outcome)
        errors = self.first_errors[_family(task)]
        # Settings that diverge say nothing about the others.
        diverged = outcome.error and isinstance(task, RunTask) and task.run.has_diverged()
        errors.append(gist_of(outcome.error) if outcome.error and not diverged else None)
        if len(errors) == GIVE_UP_AFTER and errors[0] and len(set(errors)) == 1:
            self.scheduler.cancel(other for other in self.todo if _family(other) == _family(task))
        super().ended(task, outcome)


def _record(task: RunTask, outcome: Outcome) -> None:
    deadline = time.monotonic() + DYING_SECONDS
    with suppress(Claimed, OSError):  # if it stays claimed, another sweep has taken over
        while task.ranks > 1 and task.run.is_claimed() and time.monotonic() < deadline:
            time.sleep(0.02)
        with task.run.claim():
            recorded = task.run.recorded_status()["status"]
            if recorded != "done" and outcome.error:
                task.run.end_in_failure(outcome.error, diverged=outcome.ended_by(NotFinite))
            elif recorded == "running":
                task.run.end_attempt(outcome.status, error=None)


def _without_secrets(task: Task, error: str | None) -> str | None:
    """A worker can't clean the output that is flushed as it ends, nor the error of its own death."""
    if not isinstance(task, RunTask):
        return error
    secrets = task.variant.secrets
    scrub_file(task.run.output_file, secrets)
    return error and scrub(error, secrets)


def _family(task: Task) -> Any:
    return (
        (task.variant.code.algorithm.name, task.variant.code.env.name)
        if isinstance(task, RunTask)
        else id(task.target_function)
    )
