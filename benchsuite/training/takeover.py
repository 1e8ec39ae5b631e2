"""Make a run from what a finished relative left, if that can be shown to give a fresh run's bits.

The relative's folder is only read.
"""

from abc import ABC, abstractmethod
from typing import Any

from benchsuite.compile import note
from benchsuite.envs.vector import Episode
from benchsuite.errors import BadInput
from benchsuite.experiment.precedents import Precedent
from benchsuite.experiment.variant import Variant
from benchsuite.learning.randomness import global_states, set_global_states
from benchsuite.ranks import Ranks
from benchsuite.runs import archive
from benchsuite.runs.directory import RunDirectory
from benchsuite.runs.files import write_whole
from benchsuite.runs.progress import read_rows, to_csv
from benchsuite.scheduling import report
from benchsuite.training.loop import Ending, Trainer


class NotShown(Exception):
    """All ranks raise it together, before the run has a checkpoint."""


def train(
    variant: Variant, seed: int, ranks: Ranks, run: RunDirectory, precedents: list[Precedent], pause_at: int | None
) -> Ending:
    """From the first precedent that serves, or else from the run's own checkpoint or start."""
    for precedent in precedents:
        kind = Evaluator if precedent.is_whole else Continuer
        try:
            return kind(variant, seed, ranks, run, precedent).train(pause_at)
        except NotShown as reason:
            if ranks.rank == 0:
                text = f"takes nothing over from {precedent.name}, because {reason}."
                note(f"This run {text}")
                report(note=text, steps=0)
    return Trainer(variant, seed, ranks, run).train(pause_at)


class Successor(Trainer, ABC):
    """Where a resume would flag its run as inexact, this gives up."""

    def __init__(self, variant: Variant, seed: int, ranks: Ranks, run: RunDirectory, precedent: Precedent) -> None:
        super().__init__(variant, seed, ranks, run)
        self.precedent = precedent
        self.state.objections = []
        self.last_row: dict[str, str] = {}

    @abstractmethod
    def read_checkpoint(self) -> dict[str, Any]:
        """On rank 0. It raises NotShown if there is none that serves."""

    def find_checkpoint(self) -> dict[str, Any]:
        found: dict[str, Any] | str = ""
        if self.leads:
            try:
                found = self.read_checkpoint()
                if found.get("watchers", []) != self.legacy.watchers:
                    raise NotShown("other callbacks logged to its rows")
                self.copy_rows()
            except (BadInput, FileNotFoundError):
                found = "its files are missing or damaged"
            except NotShown as reason:
                found = str(reason)
        found = self.ranks.first(found)
        if isinstance(found, str):
            raise NotShown(found)
        return found

    def copy_rows(self) -> None:
        """All but the last, which holds the final evaluation."""
        rows = read_rows(self.precedent.run.progress_file)
        if len(rows) * self.settings.epoch_steps != self.precedent.steps:
            raise NotShown("its progress.csv is not whole")
        self.last_row = rows.pop()
        write_whole(self.run.progress_file, to_csv(rows, self.last_row))

    def raise_objections(self) -> None:
        objections = [reason for part in self.ranks.all(self.state.objections or []) for reason in part]
        if objections:
            raise NotShown(objections[0])

    def accept(self, notes: list[str], text: str) -> None:
        """From here on it is an ordinary run, which has read all that its precedent read."""
        self.state.objections = None
        if self.leads:
            status = self.precedent.status
            for key, value in status.get("inputs", {}).items():
                self.run.note_input(0, status.get("project", self.variant.code.original_root), key, value)
            self.add_notes(notes)
            self.run.update_status(continues={"run": self.precedent.name, "steps": self.precedent.steps})
            report(note=text, steps=self.precedent.steps)


class Continuer(Successor):
    """Repeats the precedent's last epoch, and goes on if that came out the same."""

    def read_checkpoint(self) -> dict[str, Any]:
        checkpoint = self.checkpoints.read(self.precedent.run.continuation_file)
        if checkpoint["segments"][0].keys() < set(self.checkpoints.needed_epochs(checkpoint["epoch"])):
            raise NotShown("its replay buffer has lost steps that this run would hold")
        return checkpoint

    def find_checkpoint(self) -> dict[str, Any]:
        checkpoint = super().find_checkpoint()
        for epoch, segment in checkpoint.pop("segments")[self.ranks.rank].items():
            self.checkpoints.save_segment(epoch, self.ranks.rank, segment)
        if self.leads and checkpoint["best_policy"]:
            self.checkpoints.save_best(checkpoint["best_policy"])
        self.notes = checkpoint["notes"]
        return checkpoint

    def resume(self) -> None:
        super().resume()
        self.raise_objections()

    def check_outcome(self, episodes: list[Episode]) -> None:
        super().check_outcome(episodes)
        if self.state.objections is not None:
            self.raise_objections()
            self.accept(self.notes, f"continues {self.precedent.name} from {self.precedent.steps:,} steps.")


class Evaluator(Successor):
    """Trains nothing, and ends the precedent's last epoch with another evaluation."""

    def read_checkpoint(self) -> dict[str, Any]:
        for path in self.precedent.run.checkpoint_files()[:1]:
            checkpoint = self.checkpoints.read(path)
            # A checkpoint that does not say is taken only from a run without code of the user's.
            if checkpoint.setdefault("before_evaluation", None if self.state.needs_proof else []) is None:
                raise NotShown("its evaluation and its training may have depended on each other")
            reads_files = any(key.startswith(("file", "listing")) for key in self.run.journal()["inputs"])
            if reads_files and "inputs" not in self.precedent.status:
                raise NotShown("it has no record of the files that it read")
            if checkpoint["stop_reason"]:
                return checkpoint
        raise NotShown("its last checkpoint is missing")

    def find_checkpoint(self) -> dict[str, Any]:
        self.checkpoint = super().find_checkpoint()
        return self.checkpoint

    def resume(self) -> None:
        super().resume()
        self.raise_objections()
        earlier = self.record["evaluation"]
        outdated = self.scorer.columns(earlier)
        row = {name: _number(cell) for name, cell in self.last_row.items() if cell and name not in outdated}
        row["epoch"] = self.record["epoch"]
        self.record["best"] = None
        self.record["evaluation"] = self.score_as_at_the_end(row)

        notes = [text for text in self.precedent.status.get("notes", ()) if text not in self.scorer.doubts(earlier)]
        self.accept(notes, f"takes the policy of {self.precedent.name}, and only evaluates it.")
        if self.leads:
            self.progress.add(row)
            self.snapshots.keep(self.checkpoint | self.record | self.weights())
            self.save_checkpoint()

    def score_as_at_the_end(self, row: dict[str, Any]) -> list[dict[str, Any]]:
        generators = self.checkpoint["before_evaluation"]
        if generators:
            set_global_states(*generators[self.ranks.rank])
            return self.score(row)
        before = archive.checksum(global_states())
        episodes = self.score(row)
        if any(self.ranks.all(before != archive.checksum(global_states()))):
            raise NotShown("the evaluation draws from global generators, whose state it did not keep")
        return episodes


def _number(cell: str) -> Any:
    """One that is written as this text again."""
    return int(cell) if cell.lstrip("-").isdecimal() else float(cell)
