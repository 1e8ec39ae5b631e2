"""One run's folder: its paths, its status, and the claim that lets one process write there."""

import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from benchsuite.errors import BadInput
from benchsuite.runs.claims import Claim, is_claimed
from benchsuite.runs.files import append_line, read_json, read_lines, write_json

FORMAT = 1
QUEUED = {"status": "queued", "attempts": 0}


def check_format(content: dict[str, Any], path: str | Path) -> None:
    if content["format"] > FORMAT:
        raise BadInput(f"{path} has format {content['format']}, from a newer benchsuite. Upgrade to read it.")


def folder_name(text: str, limit: int = 80) -> str:
    """Any text as one harmless path component."""
    return re.sub(r"[^\w.,=+-]+", "_", text, flags=re.ASCII).strip("._-")[:limit] or "unnamed"


def hash_of(variant_folder: str | Path) -> str:
    return str(variant_folder).rpartition("-")[2]


def seed_folders(variant_folder: Path) -> list[str]:
    try:
        return [name for name in os.listdir(variant_folder) if name.startswith("seed_")]
    except (FileNotFoundError, NotADirectoryError):
        return []


class RunDirectory:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        self._claim: Claim | None = None

    @property
    def config_file(self) -> Path:
        return self.path / "config.json"

    @property
    def status_file(self) -> Path:
        return self.path / "status.json"

    @property
    def progress_file(self) -> Path:
        return self.path / "progress.csv"

    @property
    def evaluation_file(self) -> Path:
        return self.path / "evaluation.csv"

    @property
    def policy_file(self) -> Path:
        return self.path / "policy.safetensors"

    @property
    def output_file(self) -> Path:
        return self.path / "output.log"

    @property
    def checkpoint_folder(self) -> Path:
        return self.path / "checkpoints"

    @property
    def continuation_file(self) -> Path:
        return self.checkpoint_folder / "continuation.safetensors"

    @property
    def lock_file(self) -> Path:
        return self.path / ".claim"

    def checkpoint_files(self) -> list[Path]:
        """Newest first."""
        return sorted(self.checkpoint_folder.glob("epoch_[0-9]*.safetensors"), reverse=True)

    def config(self) -> dict[str, Any] | None:
        return read_json(f"{self.path}/config.json")

    def recorded_status(self) -> dict[str, Any]:
        return self.status_in(str(self.path))

    @staticmethod
    def status_in(folder: str) -> dict[str, Any]:
        """It spares making a Path, which costs as much as reading the file."""
        return QUEUED | (read_json(f"{folder}/status.json") or {})

    def status(self) -> dict[str, Any]:
        """The recorded status, except that a `running` run that nobody holds is `dead`."""
        status = self.recorded_status()
        if status["status"] == "running" and not self.is_claimed():
            status = self.recorded_status()  # it may have ended just now
            return {**status, "status": "dead"} if status["status"] == "running" else status
        return status

    def announce(self, config: dict[str, Any]) -> None:
        """Make a queued run visible. Without a status file, a run is queued."""
        self.path.mkdir(parents=True, exist_ok=True)
        if not self.config_file.exists():
            write_json(self.config_file, config, durable=False, replace=False)

    def update_status(self, **changes: Any) -> None:
        self.check_claim()
        status = self.recorded_status() | changes
        if status["status"] != "failed":
            status.pop("failure", None)
        write_json(self.status_file, status, durable=changes.get("status") == "done")

    def add_note(self, note: str) -> None:
        """Record a sentence that whoever reads this run's results is warned with."""
        notes = self.recorded_status().get("notes", [])
        if note not in notes:
            self.update_status(notes=[*notes, note])

    def note_input(self, rank: int, project: str, key: str, value: str | None) -> None:
        """Each rank keeps a journal of what it reads, for a run that is resumed. None takes an entry back."""
        append_line(self.path / f"inputs_{rank}.jsonl", {"project": project, "key": key, "value": value})

    def journal(self) -> dict[str, Any]:
        """What the attempts so far have read, in the form that a finished run's status has."""
        record: dict[str, Any] = {"inputs": {}}
        for path in self.journal_files():
            entries = {}
            for line in read_lines(path):
                entries[line["key"]] = line["value"]
                record["project"] = line["project"]
            record["inputs"] |= {key: value for key, value in entries.items() if value is not None}
        return record

    def journal_files(self) -> list[Path]:
        return sorted(self.path.glob("inputs_[0-9]*.jsonl"))

    def end_attempt(self, status: str, **details: Any) -> None:
        history = self.recorded_status().get("history", [])
        for attempt in history[-1:]:
            attempt.setdefault("ended", time.time())
        self.update_status(status=status, history=history, **details)

    def end_in_failure(self, error: str, diverged: bool = False) -> None:
        self.end_attempt("failed", error=error, failure="diverged" if diverged else "error")

    def has_diverged(self) -> bool:
        """Whether it failed by a NaN or an infinity, which another attempt would meet again."""
        status = self.recorded_status()
        return bool(status["status"] == "failed" and status.get("failure") == "diverged")

    @contextmanager
    def claim(self) -> Iterator[None]:
        """Hold the run, or raise Claimed."""
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            with Claim(self.lock_file) as self._claim:
                yield
        finally:
            self._claim = None

    def check_claim(self) -> None:
        if self._claim is None or not self._claim.holds():
            raise RuntimeError(f"{self.path} was removed or taken over while its run was being made")

    def is_claimed(self) -> bool:
        return is_claimed(self.lock_file)


def policy_path(source: str | os.PathLike[str]) -> Path:
    """The file that holds the policy of a run folder. A policy file or checkpoint stands for itself."""
    path = RunDirectory(source).policy_file if os.path.isdir(source) else Path(source)
    if not path.is_file():
        raise BadInput(
            f"There is no policy at {path}. Name a finished run's folder (it ends in seed_<n>) or a checkpoint file."
        )
    return path
