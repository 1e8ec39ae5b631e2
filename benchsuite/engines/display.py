"""What a sweep shows: a live table on a terminal, plain lines elsewhere."""

import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any, Self

from rich.console import Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Column, Table
from rich.text import Text

from benchsuite.errors import last_line
from benchsuite.scheduling import Observer, Outcome, Task
from benchsuite.worklist.tasks import RunTask
from benchsuite.worklist.words import count

PLAIN_INTERVAL = 30.0
MOST_ROWS = 24


@dataclass
class _Active:
    total: int  # steps
    values: dict[str, Any] = field(default_factory=dict)
    share: float = 0.0
    printed: float = field(default_factory=time.monotonic)

    def cells(self) -> list[str]:
        formats = {"steps": ",.0f", "train_return": ",.1f", "speed": ",.0f"}
        return [format(self.values[name], style) if name in self.values else "-" for name, style in formats.items()]


class Display(Observer):
    def __init__(self, total: int, todo: Sequence[Task], num_cores: int, quiet: bool, live: bool) -> None:
        self.total, self.done, self.failed, self.quiet = total, total - len(todo), 0, quiet
        self.active: dict[Task, _Active] = {}
        self.waiting: set[Task] = set()
        self.has_started = self.made_progress = False
        self.errors: set[str] = set()
        self.work_left, self.work_done, self.began = float(sum(map(_steps, todo))), 0.0, time.monotonic()
        self.live = (
            Live(get_renderable=self.render, transient=True)
            if live and todo and not quiet and sys.stdout.isatty()
            else None
        )
        skipping = f"Skipping {count(self.done, 'finished run')}. " if self.done else ""
        ranks = sorted({task.ranks for task in todo})
        sizes = f", with {' or '.join(map(str, ranks))} ranks each" if ranks != [1] else ""
        self.say(
            skipping
            + (
                f"Starting {count(len(todo), 'run')} on {count(num_cores, 'core')}{sizes}."
                if todo
                else "Nothing is left to do."
            )
        )

    def __enter__(self) -> Self:
        if self.live:
            self.live.start()
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: Any) -> None:
        if self.live:
            self.live.stop()
        if kind in (KeyboardInterrupt, SystemExit):
            self.say(f"Stopped with {self.done} of {self.total} runs done. Run the same again to resume.")

    def say(self, line: str) -> None:
        if self.live and self.live.is_started:
            self.live.console.print(Text(line), soft_wrap=True)
        elif not self.quiet:
            print(line, flush=True)

    def started(self, task: Task, cores: tuple[int, ...]) -> None:
        self.active[task], self.has_started = _Active(_steps(task)), True
        self.waiting.discard(task)

    def progressed(self, task: Task, progress: dict[str, Any]) -> None:
        active = self.active[task]
        if "note" in progress:
            self.say(f"{task.id}: {progress['note']}")
            self.advance(active, progress["steps"] / active.total, timed=False)
            return
        self.made_progress = True
        share = min(1.0, (progress.get("steps") or 0) / active.total)
        # A resumed run's first report includes the work of earlier attempts, which says nothing of the speed.
        resumed = not active.values and isinstance(task, RunTask) and task.recorded["attempts"]
        self.advance(active, share, timed=not resumed)
        active.values |= {name: value for name, value in progress.items() if value is not None}
        if not self.live and time.monotonic() > active.printed + PLAIN_INTERVAL:
            active.printed = time.monotonic()
            self.say(
                "{}: {:.0%}, {} steps, return {}, {} steps/s. {}".format(
                    task.id, share, *active.cells(), self.summary()
                )
            )

    def advance(self, active: _Active, share: float, timed: bool) -> None:
        work, active.share = (share - active.share) * active.total, share
        self.work_left, self.work_done = self.work_left - work, self.work_done + work * timed

    def requeued(self, task: Task, error: str | None) -> None:
        self.advance(self.active.pop(task, _Active(1)), 0, timed=True)
        if error:
            self.say(f"{task.id}: {last_line(error)} Trying again.")
        elif task not in self.waiting:
            self.waiting.add(task)
            self.say(f"{task.id}: another sweep is making this run. Waiting for it.")

    def ended(self, task: Task, outcome: Outcome) -> None:
        self.advance(self.active.pop(task, _Active(_steps(task))), 1, timed=outcome.status == "done")
        self.done, self.failed = self.done + (outcome.status == "done"), self.failed + (outcome.status == "failed")
        self.waiting.discard(task)
        if outcome.status == "done" and not outcome.attempts:  # made elsewhere
            return None
        detail = ""
        if outcome.error:
            error = last_line(outcome.error)
            detail = ", as above" if error in self.errors else f": {error}"
            self.errors.add(error)
        elif isinstance(task, RunTask) and task.pause_at and outcome.status == "done":
            return self.say(f"[{self.done + self.failed}/{self.total}] {task.id} paused after epoch {task.pause_at}")
        elif isinstance(task, RunTask) and outcome.status == "done":
            detail = "" if outcome.value is None else f", score {outcome.value:,.1f}"
            if task.run.policy_file.exists():
                return self.say(
                    f"[{self.done + self.failed}/{self.total}] done{detail}, policy saved to {_shortest(task)}"
                )
        return self.say(f"[{self.done + self.failed}/{self.total}] {task.id} {outcome.status}{detail}")

    def summary(self) -> str:
        seconds = self.work_left / self.work_done * (time.monotonic() - self.began) if self.work_done > 0 else None
        left = "time left unknown" if seconds is None else f"about {timedelta(seconds=round(seconds))} left"
        return f"{self.done} of {self.total} done, {f'{self.failed} failed, ' if self.failed else ''}{left}."

    def render(self) -> Group:
        numbers = [Column(name, justify="right", no_wrap=True) for name in ("", "steps", "return", "steps/s")]
        table = Table(Column("run", overflow="fold"), Column(width=12), *numbers, box=None)
        for task, active in list(self.active.items())[:MOST_ROWS]:
            table.add_row(Text(str(task.id)), ProgressBar(1, active.share), f"{active.share:.0%}", *active.cells())
        return Group(table, Text(self.summary()))


def _steps(task: Task) -> int:
    return task.steps if isinstance(task, RunTask) else 1


def _shortest(task: RunTask) -> str:
    path = task.run.policy_file
    return str(path.relative_to(path.cwd()) if path.is_relative_to(path.cwd()) else path)
