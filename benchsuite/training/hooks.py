"""Call a run's callbacks."""

import copy
import math
from collections.abc import Iterable
from typing import Any

from benchsuite.errors import BadInput
from benchsuite.experiment.callbacks import Callback, RunView
from benchsuite.runs.progress import FIRST_COLUMNS
from benchsuite.training.users_state import UsersState, refuse_unsaved


class Hooks:
    def __init__(self, callbacks: Iterable[Callback], view: RunView) -> None:
        self.callbacks, self.view = copy.deepcopy(list(callbacks)), view
        self.logging: set[int] = set()  # the ids of those that have logged
        # By class and count, since watching callbacks may come and go between attempts.
        names = [type(callback).__name__ for callback in self.callbacks]
        self.states = {
            f"{name}{names[:index].count(name)}": UsersState(callback, foreign={"run": view, "settings": view.settings})
            for index, (name, callback) in enumerate(zip(names, self.callbacks))
        }

    def call(self, hook: str, *arguments: Any) -> None:
        for callback in self.callbacks:
            before, logged = self.view.stop_reason, sum(map(len, self.view.logged.values()))
            getattr(callback, hook)(self.view, *arguments)
            if sum(map(len, self.view.logged.values())) > logged:
                self.logging.add(id(callback))
            if self.view.stop_reason != before and not callback.affects_results:
                raise BadInput(f"{type(callback).__name__} stops runs, so its affects_results can't be False.")

    def take_metrics(self) -> dict[str, float]:
        if reserved := self.view.logged.keys() & set(FIRST_COLUMNS):
            raise BadInput(f"A callback can't log {min(reserved)!r}, which is the run's own. Choose another name.")
        metrics = {name: math.fsum(values) / len(values) for name, values in self.view.logged.items()}
        self.view.logged.clear()
        return metrics

    def start(self, checkpoint: dict[str, Any] | None) -> list[str]:
        """Restore the callbacks, and call `on_run_start`. Returns the lost state of those that log or stop."""
        lost = self._restore(checkpoint) if checkpoint else []
        states = list(self.states.values())
        values = [dict(vars(state.owner)) for state in states]
        checksums = [state.holdings.checksums() for state in states]
        self.call("on_run_start")
        if checkpoint:
            self.view.logged.clear()  # the first row already has it
        for state, earlier_values, earlier_checksums in zip(states, values, checksums):
            # What it makes and we can't save, such as a client, it will make again at the next start.
            remade = {name for name, value in vars(state.owner).items() if value is not earlier_values.get(name)}
            unsavable = state.capture()["unsaved"].keys()
            state.tended |= remade & unsavable
            if state.owner.affects_results and checkpoint is None:
                refuse_unsaved(state.unsaved())
            elif state.owner.affects_results:
                changed = [name for name in state.holdings.changed_since(earlier_checksums) if name not in unsavable]
                lost += [f"{state.holdings.name}.{name}, which on_run_start set again" for name in changed]
        return lost

    def _restore(self, checkpoint: dict[str, Any]) -> list[str]:
        lost = []
        for name, state in self.states.items():
            saved = checkpoint.get("held_by_callbacks", {}).get(name)
            if saved:
                state.tended |= set(saved["remade"])
                missing = state.restore(saved)
                if state.owner.affects_results or saved["logs"]:
                    lost += missing
            elif name in checkpoint.get("callbacks", {}):
                state.restore_public(checkpoint["callbacks"][name])
        return lost

    def capture(self) -> dict[str, Any]:
        return {
            name: state.capture() | {"remade": sorted(state.tended), "logs": id(state.owner) in self.logging}
            for name, state in self.states.items()
        }
