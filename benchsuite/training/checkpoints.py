"""A run's checkpoints: the newest few, which resume it, and the best policy by evaluation score."""

from pathlib import Path
from typing import Any

from benchsuite.errors import BadInput
from benchsuite.nn.tracing import note
from benchsuite.runs import archive
from benchsuite.runs.directory import RunDirectory
from benchsuite.runs.progress import read_rows


class Checkpoints:
    def __init__(self, run: RunDirectory, keep: int) -> None:
        self.run, self.keep, self.folder = run, keep, run.checkpoint_folder

    def paths(self) -> list[Path]:
        """Newest first."""
        return sorted(self.folder.glob("epoch_*.safetensors"), reverse=True)

    def newest(self) -> dict[str, Any] | None:
        """The newest one that is whole and that `progress.csv` reaches. Newer ones are removed."""
        for path in self.paths():
            try:
                checkpoint: dict[str, Any] = archive.load(path)
                if len(read_rows(self.run.progress_file)) >= checkpoint["epoch"]:
                    return checkpoint
                note(f"progress.csv ends before {path.name}. Going back further.")
            except BadInput as error:
                note(f"{error}. Going back further.")
            path.unlink()
        return None

    def save(self, checkpoint: dict[str, Any]) -> None:
        self._write(f"epoch_{checkpoint['epoch']:09}", checkpoint)
        for path in self.paths()[self.keep :]:
            path.unlink()

    def save_best(self, content: dict[str, Any]) -> None:
        self._write("best", content)

    def _write(self, name: str, content: dict[str, Any]) -> None:
        self.run.check_claim()
        self.folder.mkdir(exist_ok=True)
        archive.save(self.folder / f"{name}.safetensors", content)
