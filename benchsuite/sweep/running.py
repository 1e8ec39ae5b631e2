"""Run a list of tasks as a sweep: skip what is done, show progress, and record what a dead worker could not."""

import re
import time
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any, TypeVar

from benchsuite.errors import BadInput, last_line
from benchsuite.runs.claims import Claim, Claimed
from benchsuite.runs.directory import hash_of
from benchsuite.runs.ledgers import log_alias, log_fit, read_fits
from benchsuite.runs.secrets import scrub, scrub_file
from benchsuite.scheduling import Outcome, Scheduler, Task
from benchsuite.sweep import adoption
from benchsuite.sweep.display import Display
from benchsuite.sweep.doubts import doubts_about, fit_record, restless_value
from benchsuite.sweep.locating import Locator
from benchsuite.sweep.tasks import RunTask

GIVE_UP_AFTER = 4
AnyTask = TypeVar("AnyTask", bound=Task)


def make_scheduler(num_cores: int | None, tasks: Iterable[Task], in_process: bool = False) -> Scheduler:
    try:
        return Scheduler(num_cores, in_process=in_process).fill(tasks)
    except ValueError as error:
        raise BadInput(str(error)) from None


def announce(tasks: Iterable[Task], quiet: bool = True) -> None:
    """Give every run its folder, so that `status` and results show the queued ones too."""
    by_folder = defaultdict(list)
    for task in tasks:
        if isinstance(task, RunTask):
            by_folder[task.log_dir].append(task)
    for log_dir, runs in by_folder.items():
        locator = Locator()
        try:
            log_dir.mkdir(parents=True, exist_ok=True)
            with Claim(log_dir / ".lock", wait=True):  # else two sweeps could give one variant two labels
                _make_folders(runs, locator)
                surprises = _log_fits(runs)
        except OSError as error:
            raise BadInput(f"The log folder {log_dir} can't be written: {error}.") from None
        for change in () if quiet else dict.fromkeys(locator.changes.values()):
            print(f"Earlier runs read another version of {change}. They are kept, and not reused.", flush=True)
        for doubt in (*surprises, *doubts_about(runs)):
            warnings.warn(doubt, stacklevel=6)


def _make_folders(runs: list[RunTask], locator: Locator) -> None:
    now, folders = time.time(), {}
    for task in runs:
        task.locate(locator)
        task.announced = True
        folders[task.variant] = task.run.path
        if not task.recorded["attempts"]:
            task.run.announce(task.config() | {"created": now})
    for variant, path in folders.items():
        folder, parent = path.parent, path.parent.parent
        if variant in locator.adopted:  # so that its own hash finds it from now on, also after a move
            log_alias(variant.parent_folder(runs[0].log_dir), variant.hash, folder)
        if (variant in locator.adopted or variant.hides_settings) and hash_of(folder) not in locator.renewals(parent):
            adoption.renew(folder, variant)


def _log_fits(runs: list[RunTask]) -> list[str]:
    """Returns warnings of code that differs from the last fit's with no edit."""
    fitted, surprises = defaultdict(list), []
    for variant, path in {task.variant: task.run.path for task in runs}.items():
        fitted[path.parent.parent, variant.code].append(hash_of(path.parent))
    for (parent, code), hashes in fitted.items():
        fits = read_fits(parent)
        surprises.append(restless_value(code, fits))
        log_fit(parent, fit_record(code, fits), hashes)
    return list(filter(None, surprises))


def distinct(tasks: Iterable[Task]) -> list[Task]:
    """Several models may ask for the same run."""
    keyed: dict[Any, Task] = {}
    for task in tasks:
        keyed.setdefault((task.log_dir, task.variant.hash, task.seed) if isinstance(task, RunTask) else id(task), task)
    return list(keyed.values())


def unfinished(tasks: Iterable[AnyTask]) -> list[AnyTask]:
    """Runs that failed before go last, so that they can't hold up the others again."""
    left = [task for task in tasks if not (isinstance(task, RunTask) and task.is_settled(task.recorded))]
    return sorted(left, key=lambda task: isinstance(task, RunTask) and task.recorded["status"] == "failed")


def run_sweep(
    tasks: Iterable[Task], num_cores: int | None = None, in_process: bool = False, quiet: bool = False
) -> str | None:
    """Returns what went wrong, if anything did."""
    tasks = distinct(tasks)
    make_scheduler(num_cores, unfinished(tasks), in_process)  # refuse before anything is written
    announce(tasks, quiet)
    todo = unfinished(tasks)
    scheduler = make_scheduler(num_cores, todo, in_process)
    with Sweep(scheduler, tasks, todo, quiet) as sweep:
        outcomes = scheduler.run(sweep)
    return describe_failures(outcomes, len(tasks))


def kind_of(error: str) -> str:
    """An error's last line, without what differs between runs of one fault."""
    return re.sub(r"'/[^']*'|0x[0-9a-f]+", "", last_line(error))


def describe_failures(outcomes: list[Outcome], total: int) -> str | None:
    """Each kind of error once."""
    kinds = defaultdict(list)
    for outcome in outcomes:
        if outcome.error:
            kinds[re.sub(r"\d+", "", kind_of(outcome.error))].append(outcome)
    if not kinds:
        return None
    failed, skipped = sum(map(len, kinds.values())), sum(outcome.status == "stopped" for outcome in outcomes)
    lines = [f"{failed} of {total} runs failed."]
    if skipped:
        lines[0] += (
            f" {skipped} more were not started, because the first {GIVE_UP_AFTER} of their algorithm and env all "
            "failed in the same way."
        )
    for first, *others in list(kinds.values())[:10]:
        lines += [f"\n{first.id}{f' and {len(others)} more' if others else ''}:", str(first.error).rstrip()]
    return "\n".join(lines)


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
