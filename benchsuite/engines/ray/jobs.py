"""A job's folder. `status` and `cancel` reach a job through it, from any machine and without Ray."""

import os
import shutil
import uuid
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from benchsuite.runs.claims import is_claimed

FOLDER = ".ray"  # in the log folder


@dataclass(frozen=True)
class Job:
    folders: tuple[Path, ...]
    """One in each log folder of its runs. The first has its logs."""

    @classmethod
    def create(cls, log_dirs: Iterable[Path]) -> Self:
        name = f"benchsuite-{uuid.uuid4().hex[:12]}"
        folders = tuple(log_dir / FOLDER / name for log_dir in dict.fromkeys(log_dirs))
        for folder in folders:
            folder.mkdir(parents=True)
        return cls(folders)

    @property
    def id(self) -> str:
        return self.folders[0].name

    @property
    def log_dirs(self) -> list[Path]:
        return [folder.parents[1] for folder in self.folders]

    @property
    def lock_files(self) -> list[Path]:
        """Its driver claims them while it lives."""
        return [folder / ".claim" for folder in self.folders]

    @property
    def output_file(self) -> Path:
        return self.folders[0] / "output.log"

    @property
    def error_file(self) -> Path:
        return self.folders[0] / "ray.log"

    @property
    def state_file(self) -> Path:
        """It is there once the nodes are checked. In the end it has `refusal` or `failures`."""
        return self.folders[0] / "state.json"

    @property
    def written_folder(self) -> Path:
        """For what runs wrote into a node's copy of the project."""
        return self.folders[0] / "written"

    def cancel(self) -> None:
        with suppress(FileNotFoundError):  # it has just ended
            (self.folders[0] / "cancel").touch()

    def is_cancelled(self) -> bool:
        try:
            return any("cancel" in os.listdir(folder) for folder in self.folders)  # NFS remembers a failed look-up
        except FileNotFoundError:
            return True  # with its log folder

    def remove(self) -> None:
        if not self.written_folder.exists():
            for folder in self.folders:
                shutil.rmtree(folder, ignore_errors=True)


def live_jobs(log_dir: Path) -> list[Job]:
    places = log_dir / FOLDER, log_dir / "confirmation" / FOLDER
    jobs = {folder.name: Job((folder,)) for place in places for folder in place.glob("benchsuite-*")}
    return [job for job in jobs.values() if is_claimed(job.lock_files[0])]
