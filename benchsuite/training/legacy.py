"""What a run leaves, so that a longer run can continue it and another evaluation needs no training.

A continuation is the state before the last epoch, with the outcome of that epoch. So it holds nothing of the final
evaluation, and whoever continues from it must first repeat an epoch and get the same.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from benchsuite.envs.installed import is_installed
from benchsuite.errors import BadInput
from benchsuite.experiment import reliance
from benchsuite.experiment.callbacks import Callback
from benchsuite.experiment.precedents import KEPT_BUFFER_BYTES
from benchsuite.experiment.settings import AlgorithmSettings
from benchsuite.experiment.variant import Variant
from benchsuite.learning.randomness import global_states
from benchsuite.runs import archive
from benchsuite.saving.holdings import Surroundings
from benchsuite.training.checkpoints import Checkpoints
from benchsuite.training.resuming import RunState


class Legacy:
    """Every rank has one, and calls its methods in step with the others."""

    def __init__(self, variant: Variant, state: RunState, checkpoints: Checkpoints) -> None:
        assert isinstance(variant.settings, AlgorithmSettings)
        self.variant, self.settings = variant, variant.settings
        self.state, self.checkpoints, self.ranks = state, checkpoints, state.ranks
        self.continuation: dict[str, Any] | None = None
        self.before_evaluation: list[Any] | None = None
        """For each rank, the global generators as the last evaluation found them. None if that won't repeat it."""
        self.watchers = reliance.logging_watchers(variant.code.callbacks, variant.code.root)
        """The hash leaves them out, but only a run with the same ones would have the same rows."""
        maker = variant.code.env.maker
        makers = [getattr(maker, "entry_point", maker), getattr(maker, "func", None)]
        makers += [wrapper.func for wrapper in self.settings.wrappers]
        self.makers = Surroundings(makers, lambda module: not is_installed(module))

    def wants_continuation(self, epoch: int) -> bool:
        """Asked before each epoch."""
        if epoch != self.settings.epochs or epoch == 1 or self.settings.follows_budget:
            return False
        return self.ranks.first(self.ranks.rank == 0 and self._can_be_continued(epoch - 1))

    def _can_be_continued(self, epoch: int) -> bool:
        if not self.state.envs.simulator.steps_apart:  # no checkpoint holds what a vector env keeps across episodes
            return False
        try:
            is_small = self.checkpoints.segment_bytes(epoch, self.ranks.size) <= KEPT_BUFFER_BYTES
        except FileNotFoundError:  # another node's file may not show yet
            return False
        return is_small and not reliance.may_read_budget(self.variant, self._telling_callbacks())

    def begin_continuation(self, snapshot: dict[str, Any]) -> None:
        self.continuation = snapshot | {"best_policy": None, "watchers": self.watchers}
        if self.ranks.rank == 0:
            self.continuation["notes"] = self.state.run.recorded_status().get("notes", [])
            if snapshot["best"] is not None:
                with suppress(BadInput, FileNotFoundError):
                    self.continuation["best_policy"] = self.checkpoints.best()

    def followed_by(self, outcome: int) -> None:
        if self.continuation:
            self.continuation["next_outcome"] = outcome

    def save_continuation(self, stop_reason: str | None) -> None:
        content, self.continuation = self.continuation, None
        if not content or stop_reason != "total_steps" or self._has_state_outside() or self.ranks.rank:
            return
        best = content["best_policy"]
        if content["best"] != (best and best["score"]):  # an attempt that got further has replaced it
            return
        epochs = self.checkpoints.needed_epochs(content["epoch"])
        with suppress(BadInput, OSError):  # the run itself is no worse without it
            content["segments"] = [
                dict(zip(epochs, self.checkpoints.segments(content["epoch"], rank))) for rank in range(self.ranks.size)
            ]
            self.checkpoints.save_continuation(content)

    @contextmanager
    def evaluating(self) -> Iterator[None]:
        """Around the run's first evaluation. Only if that is also its last can another take its place."""
        if not self.state.needs_proof:  # built-in algorithms and stock envs leave the global generators alone
            yield
            self.before_evaluation = []
            return
        generators = self.ranks.all(global_states())
        before = archive.checksum(self.state.algorithm_state.capture())
        yield
        is_unchanged = all(self.ranks.all(before == archive.checksum(self.state.algorithm_state.capture())))
        self.before_evaluation = generators if is_unchanged and not self._has_state_outside() else None

    def for_last_checkpoint(self) -> dict[str, Any]:
        telling = self._telling_callbacks()
        was_seen = any(map(reliance.sees_evaluations, telling))
        if was_seen or (telling and reliance.may_read_evaluation_settings(self.variant, telling)):
            return {"before_evaluation": None, "watchers": self.watchers}
        return {"before_evaluation": self.before_evaluation, "watchers": self.watchers}

    def _telling_callbacks(self) -> list[Callback]:
        """Those that may have left a mark on the results or on progress.csv."""
        hooks = self.state.hooks
        pairs = zip(self.variant.code.callbacks, hooks.callbacks)
        return [given for given, own in pairs if own.affects_results or id(own) in hooks.logging]

    def _has_state_outside(self) -> bool:
        """In classes, globals or closures, where no checkpoint holds it."""
        return any(self.ranks.all(self.state.surroundings.changed() + self.makers.changed()))
