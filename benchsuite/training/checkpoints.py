"""A run's checkpoints: the newest few, which resume it, and the best policy by evaluation score.

A replay buffer is saved apart, as a segment per epoch and rank that never changes. A checkpoint needs the last few of
them.
"""

import os
import shutil
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from benchsuite.compile import note
from benchsuite.errors import BadInput
from benchsuite.runs import archive
from benchsuite.runs.directory import RunDirectory
from benchsuite.runs.progress import read_rows
from benchsuite.runs.secrets import conceal, reveal

# Read without knowing the run's secrets, so none are taken out. Segments hold only numbers.
PUBLIC = ("policy", "networks", "best_policy", "segments")


def epoch_of(path: Path) -> int:
    return int(path.stem.split("_")[1])


def _private(checkpoint: dict[str, Any]) -> dict[str, Any]:
    return {name: part for name, part in checkpoint.items() if name not in PUBLIC}


class Checkpoints:
    def __init__(self, run: RunDirectory, keep: int, segment_epochs: int, secrets: Collection[str]) -> None:
        self.run, self.keep, self.segment_epochs, self.secrets = run, keep, segment_epochs, secrets
        self.folder, self.segment_folder = run.checkpoint_folder, run.checkpoint_folder / "replay"
        self.synced = 0  # the epoch up to which segments are on the disk

    def newest(self) -> dict[str, Any] | None:
        """The newest one that is whole, with its segments, and that `progress.csv` reaches. Newer ones are removed."""
        for path in self.run.checkpoint_files():
            try:
                checkpoint: dict[str, Any] = archive.load(path)
                if len(read_rows(self.run.progress_file)) < checkpoint["epoch"]:
                    raise BadInput(f"progress.csv ends before {path.name}")
                for rank in range(0 if checkpoint["stop_reason"] else len(checkpoint["ranks"])):
                    for _ in self.segments(checkpoint["epoch"], rank):
                        pass
                self.synced = checkpoint["epoch"]
                return self._revealed(checkpoint)
            except (BadInput, FileNotFoundError) as error:
                note(f"{error}. Going back further.")
            path.unlink()
        return None

    def read(self, path: Path) -> dict[str, Any]:
        """Any run's checkpoint, which stays as it is."""
        return self._revealed(archive.load(path))

    def _revealed(self, checkpoint: dict[str, Any]) -> dict[str, Any]:
        return checkpoint | dict(reveal(_private(checkpoint), self.secrets))

    def _concealed(self, checkpoint: dict[str, Any]) -> dict[str, Any]:
        return checkpoint | dict(conceal(_private(checkpoint), self.secrets))

    def save(self, checkpoint: dict[str, Any]) -> None:
        segments = list(self.segment_folder.glob("epoch_*"))
        for path in (path for path in segments if self.synced < epoch_of(path) <= checkpoint["epoch"]):
            with open(path, "ab") as file:
                os.fsync(file.fileno())
        self._write(f"epoch_{checkpoint['epoch']:09}", self._concealed(checkpoint))
        self.synced, paths = checkpoint["epoch"], self.run.checkpoint_files()
        unneeded = epoch_of(paths[: self.keep][-1]) - self.segment_epochs
        for path in (*paths[self.keep :], *(path for path in segments if epoch_of(path) <= unneeded)):
            path.unlink()

    def save_best(self, content: dict[str, Any]) -> None:
        self._write("best", content)

    def best(self) -> dict[str, Any]:
        return dict(archive.load(self.folder / "best.safetensors"))

    def save_continuation(self, content: dict[str, Any]) -> None:
        """Nothing counts on it, so it does not wait for the disk."""
        self._write(self.run.continuation_file.stem, self._concealed(content), durable=False)

    def _write(self, name: str, content: dict[str, Any], durable: bool = True) -> None:
        self.run.check_claim()
        self.folder.mkdir(exist_ok=True)
        archive.save(self.folder / f"{name}.safetensors", content, durable)

    def _segment_path(self, epoch: int, rank: int) -> Path:
        return self.segment_folder / f"epoch_{epoch:09}_rank_{rank}.safetensors"

    def save_segment(self, epoch: int, rank: int, segment: dict[str, Any]) -> None:
        self.segment_folder.mkdir(parents=True, exist_ok=True)
        archive.save(self._segment_path(epoch, rank), segment, durable=False)

    def segments(self, epoch: int, rank: int) -> Iterator[dict[str, Any]]:
        """Those that the checkpoint of `epoch` needs, oldest first."""
        return (archive.load(self._segment_path(earlier, rank)) for earlier in self.needed_epochs(epoch))

    def needed_epochs(self, epoch: int) -> range:
        return range(max(0, epoch - self.segment_epochs) + 1, epoch + 1)

    def segment_bytes(self, epoch: int, ranks: int) -> int:
        paths = (self._segment_path(earlier, rank) for earlier in self.needed_epochs(epoch) for rank in range(ranks))
        return sum(path.stat().st_size for path in paths)

    def drop_segments(self) -> None:
        """A replay buffer can be gigabytes. What a longer run could use of a small one is in the continuation."""
        shutil.rmtree(self.segment_folder, ignore_errors=True)
