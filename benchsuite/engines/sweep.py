"""Follow one machine's scheduler through a sweep, and record what a dead worker could not."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from benchsuite.engines.display import Display
from benchsuite.engines.failures import GIVE_UP_AFTER, kind_of
from benchsuite.runs.claims import Claimed
from benchsuite.runs.secrets import scrub, scrub_file
from benchsuite.scheduling import Outcome, Scheduler, Task
from benchsuite.worklist import RunTask


class Sweep(Display):
    """Follows the scheduler. When all that is left is being made elsewhere, `keep_waiting` says whether to stay."""

    def __init__(
        self,
        scheduler: Scheduler,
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
            with suppress(Claimed, OSError), task.run.claim():  # if it is claimed, another sweep has taken over
                recorded = task.run.recorded_status()["status"]
                if recorded != "done" and (outcome.error or recorded == "running"):
                    task.run.end_attempt(outcome.status, error=outcome.error)
        errors = self.first_errors[_family(task)]
        # Settings that diverge say nothing about the others.
        errors.append(kind_of(outcome.error) if outcome.error and " loss is not finite" not in outcome.error else None)
        if len(errors) == GIVE_UP_AFTER and errors[0] and len(set(errors)) == 1:
            self.scheduler.cancel(other for other in self.todo if _family(other) == _family(task))
        super().ended(task, outcome)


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
