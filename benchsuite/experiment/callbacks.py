"""Hooks into a run."""

from collections import defaultdict
from pathlib import Path
from typing import Any

from benchsuite.envs.vector import Episode
from benchsuite.errors import BadInput


class RunView:
    """What a callback sees of its run."""

    def __init__(self, directory: Path, seed: int, settings: dict[str, Any]) -> None:
        self.directory, self.seed = directory, seed
        self.settings = settings
        """By dotted key."""
        self.logged: dict[str, list[float]] = defaultdict(list)
        self.stop_reason: str | None = None

    def log(self, name: str, value: float) -> None:
        """The epoch's row gets the mean of the values logged under each name."""
        self.logged[name].append(float(value))

    def stop(self, reason: str = "callback") -> None:
        """Finish the run after this epoch, with its final evaluation."""
        self.stop_reason = str(reason) or "callback"


class Callback:
    """Override any of these. Each run has its own copy, on rank 0, whose attributes are checkpointed."""

    affects_results = True
    """Whether its code is part of a run's identity.

    Set it to False in one that only watches, and adding it reruns nothing.
    """

    def on_run_start(self, run: RunView) -> None:
        """Also called when a run resumes."""

    def on_episode_end(self, run: RunView, episode: Episode) -> None:
        """Called at the end of an epoch for each of its episodes, of all ranks, in the order in which they ended."""

    def on_epoch_end(self, run: RunView, row: dict[str, Any]) -> None:
        """`row` is about to be written to `progress.csv`."""

    def on_run_end(self, run: RunView, score: float) -> None: ...

    def state_dict(self) -> dict[str, Any]:
        """State that its attributes don't hold, or that they hold in a form that can't be saved."""
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None: ...


def check_callbacks(callbacks: Any) -> tuple[Callback, ...]:
    listed = tuple(callbacks) if isinstance(callbacks, list | tuple) else (callbacks,)
    if wrong := [item for item in listed if not isinstance(item, Callback)]:
        raise BadInput(f"callbacks must be instances of subclasses of benchsuite.Callback, not {wrong[0]!r}.")
    return listed
