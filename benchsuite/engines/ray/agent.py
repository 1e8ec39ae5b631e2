"""A node's side of a job. One agent starts all of its runs, pinned, through the local scheduler's warm server."""

import os
import pickle
import shutil
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

from benchsuite.engines.ray.workspace import Copy, Workspace, run_in_copy, unpack
from benchsuite.experiment.inputs import Present
from benchsuite.scheduling import Task, limits
from benchsuite.scheduling.cores import CorePool
from benchsuite.scheduling.processes import Attempt, Processes
from benchsuite.scheduling.scheduler import TICK
from benchsuite.scheduling.worker import Ending

LONGEST_CALL = 0.2  # seconds, for which a run that Ray has just placed may have to wait


class Start(NamedTuple):
    task: Task
    payload: bytes
    gpu: str | None

    @classmethod
    def of(cls, task: Task, index: int, payload: bytes, gpu: str | None) -> "Start":
        """An agent loads none of the user's code. It knows a task by its index, and leaves the payload to a worker."""
        bare = Task(
            index,
            task.target_function,
            ranks=task.ranks,
            time_limit=task.time_limit,
            stall_limit=task.stall_limit,
            output=task.output,
        )
        return cls(bare, payload, gpu)


class News(NamedTuple):
    progress: list[tuple[int, dict[str, Any]]]
    endings: list[tuple[int, Ending]]


class Agent:
    """A Ray actor, which reserves nothing itself. If it is killed, the warm server kills its runs."""

    def __init__(self, workspace: Workspace, copy: Copy | None, preload: list[str]) -> None:
        self.folders = workspace.folders
        self.place = None
        if copy is not None:
            self.place = Path(tempfile.mkdtemp(prefix="benchsuite-")).resolve()
            unpack(copy, self.place)
            self.unpacked = _changes(self.place)
            preload = [*preload, run_in_copy.__module__]
        workspace.enter(self.place)
        os.environ["CUDA_VISIBLE_DEVICES"] = ""  # but for runs that Ray has given one
        self.pool = CorePool(limits.usable_cores())
        self.processes = Processes(preload, self._progressed)
        self.news = News([], [])

    def greet(self) -> tuple[int, dict[str, str]]:
        """Its cores, of which Ray may have been told more, and the digests of the variables that its runs get."""
        return self.pool.free, Present().variables

    def advance(self, starts: list[Start], is_stopping: bool) -> News:
        """Start these runs, and return as soon as any run ends."""
        for task, payload, gpu in starts:
            if self.place:
                payload = pickle.dumps((run_in_copy, {"payload": payload, "copy": self.place, "folders": self.folders}))
            self.processes.start(Attempt(task, self.pool.take(task.ranks), payload, gpu))
        for attempt in self.processes.attempts.values() if is_stopping else ():
            attempt.interrupt("stopped", None)
        self.news = News([], [])
        deadline = time.monotonic() + LONGEST_CALL
        while not self.news.endings and time.monotonic() < deadline:
            for attempt in self.processes.wait(TICK):
                self.pool.give_back(attempt.cores)
                self.news.endings.append((attempt.task.id, Ending(str(attempt.ending), attempt.detail, attempt.raised)))
        return self.news

    def _progressed(self, task: Task, progress: dict[str, Any]) -> None:
        if progress:
            self.news.progress.append((task.id, progress))

    def close(self, written_folder: Path) -> None:
        """What runs have written into the copy of the project is kept in `written_folder`."""
        self.processes.close()
        self.pool.close()
        if self.place:
            for path, _ in _changes(self.place) - self.unpacked:
                target = written_folder / path.relative_to(self.place)
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(path, target, follow_symlinks=False)
            shutil.rmtree(self.place, ignore_errors=True)


def _changes(place: Path) -> set[tuple[Path, int]]:
    """Each file, with the time of its last change."""
    paths = (Path(folder, name) for folder, _, names in os.walk(place) for name in names)
    return {(path, path.lstat().st_ctime_ns) for path in paths if path.parent.name != "__pycache__"}
