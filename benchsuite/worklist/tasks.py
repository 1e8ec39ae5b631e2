"""The task that makes one run, and the folder that it goes to."""

import math
import os
import tempfile
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from benchsuite.errors import BadInput
from benchsuite.experiment.inputs import MADE_OTHERWISE
from benchsuite.experiment.variant import Variant
from benchsuite.runs.directory import RunDirectory, hash_of
from benchsuite.scheduling import Deferred, Outcome, Task, TryLater
from benchsuite.worklist.locating import Locator
from benchsuite.worklist.packing import objection_to_packs

ENTRY = Deferred("benchsuite.training.run:make_run")
PRELOAD = ("benchsuite.training.run", "benchsuite.algorithms")
AnyTask = TypeVar("AnyTask", bound=Task)


class RunTask(Task):
    """It works under a plain Scheduler too, where it also skips or resumes its run."""

    pause_at: int | None = None
    cluster: Any = None  # where its model wants it to run
    relatives: tuple[Path, ...] = ()  # the folders of variants whose runs it may take over from
    announced = False  # by a sweep, for which `recorded` is then the state at its start

    def __init__(
        self, variant: Variant, seed: int, log_dir: Path, locator: Locator, ranks: int, git: Any, **limits: Any
    ) -> None:
        if variant.parents:
            variant.parents.check(seed)
        self.variant, self.seed, self.log_dir, self.limits = variant, seed, log_dir, limits
        kwargs = {"variant": variant, "seed": seed, "ranks": ranks, "git": git}
        super().__init__("", ENTRY, kwargs, ranks, gpu=variant.settings.device != "cpu", preload=PRELOAD, **limits)
        self.locate(locator)
        self.kin = variant
        self.objection_to_packs = objection_to_packs(variant, self.ranks) if self.pack > 1 else None
        if self.objection_to_packs:
            self.pack = 1

    def locate(self, locator: Locator) -> None:
        folder = locator.find(self.log_dir, self.variant)
        self.run = RunDirectory(folder / f"seed_{self.seed}")
        self.id, self.output = "/".join(self.run.path.parts[-4:]), self.run.output_file
        self.recorded, self.present = locator.status(folder, f"seed_{self.seed}"), locator.present
        if self.recorded["attempts"] and self.recorded["status"] != "done":  # a run keeps the ranks of its first start
            self.ranks = (self.run.config() or {}).get("ranks", self.ranks)
        self.kwargs = {**self.kwargs, "ranks": self.ranks, "folder": self.run.path, "present": self.present}

    def take_relatives(self, folders: tuple[Path, ...]) -> None:
        self.relatives = folders
        self.kwargs = {**self.kwargs, "relatives": folders}

    def config(self) -> dict[str, Any]:
        return self.variant.config(self.seed, self.ranks, hash_of(self.run.path.parent))

    def pause_after(self, share: float) -> None:
        """Stop the run, to be resumed, after this share of its epochs."""
        self.pause_at = math.ceil(share * self.variant.settings.epochs - 1e-9) if share < 1 else None  # type: ignore[attr-defined]
        self.kwargs = {**self.kwargs, "pause_at": self.pause_at}

    def is_settled(self, status: dict[str, Any]) -> bool:
        return status["status"] == "done" or (self.pause_at is not None and status.get("paused_at", 0) >= self.pause_at)

    def look(self) -> Outcome | None:
        """Spare a fork, and a second making, if another sweep or node has got there first."""
        status = self.run.recorded_status()
        if self.is_settled(status):
            change = self.variant.first_change(status, self.present)
            if change:
                return Outcome(self.id, "failed", error=MADE_OTHERWISE.format(change))
            return Outcome(self.id, "done", status.get("score"))
        if status["status"] == "failed" and status["attempts"] > self.recorded["attempts"] and self.announced:
            return Outcome(self.id, "failed", error=status["error"])
        if self.run.is_claimed():
            raise TryLater
        return None

    def confirmation(self, seed: int, locator: Locator) -> "RunTask":
        """The same on another seed, kept apart from the runs by which this variant was picked."""
        variant = replace(self.variant, confirms=True)
        return RunTask(
            variant, seed, self.log_dir / "confirmation", locator, self.ranks, self.kwargs["git"], **self.limits
        )

    @property
    def steps(self) -> int:
        settings: Any = self.variant.settings
        return int(
            settings.epochs * settings.epoch_steps if hasattr(type(settings), "epochs") else settings.total_steps
        )


def distinct(tasks: Iterable[Task]) -> list[Task]:
    """Several models may ask for the same run."""
    keyed: dict[Any, Task] = {}
    for task in tasks:
        key = (task.log_dir, task.variant.hash, task.variant.parents, task.seed) if isinstance(task, RunTask) else task
        keyed.setdefault(key, task)
    return list(keyed.values())


def unfinished(tasks: Iterable[AnyTask]) -> list[AnyTask]:
    """Runs that failed before go last, so that they can't hold up the others again."""
    left = [task for task in tasks if not (isinstance(task, RunTask) and task.is_settled(task.recorded))]
    return sorted(left, key=lambda task: isinstance(task, RunTask) and task.recorded["status"] == "failed")


def check_writable(log_dir: Path) -> None:
    existing = next(folder for folder in (log_dir, *log_dir.parents) if os.path.lexists(folder))
    try:
        tempfile.TemporaryFile(dir=existing).close()
    except OSError as error:
        raise BadInput(
            f"The log folder {log_dir} can't be written ({existing}: {error.strerror}). Choose another log_dir."
        ) from None
