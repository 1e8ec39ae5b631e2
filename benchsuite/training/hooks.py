"""Call a run's callbacks."""

import copy
import math
from collections.abc import Iterable
from typing import Any

from benchsuite.errors import BadInput
from benchsuite.experiment.callbacks import Callback, RunView
from benchsuite.runs.progress import FIRST_COLUMNS


class Hooks:
    def __init__(self, callbacks: Iterable[Callback], view: RunView) -> None:
        self.callbacks, self.view = copy.deepcopy(list(callbacks)), view

    def call(self, hook: str, *arguments: Any) -> None:
        for callback in self.callbacks:
            before = self.view.stop_reason
            getattr(callback, hook)(self.view, *arguments)
            if self.view.stop_reason != before and not callback.affects_results:
                raise BadInput(f"{type(callback).__name__} stops runs, so its affects_results can't be False.")

    def take_metrics(self) -> dict[str, float]:
        if reserved := self.view.logged.keys() & set(FIRST_COLUMNS):
            raise BadInput(f"A callback can't log {min(reserved)!r}, which is the run's own. Choose another name.")
        metrics = {name: math.fsum(values) / len(values) for name, values in self.view.logged.items()}
        self.view.logged.clear()
        return metrics

    def state_dict(self) -> dict[str, Any]:
        return {name: callback.state_dict() for name, callback in self._named().items()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, callback in self._named().items():
            callback.load_state_dict(state.get(name, {}))

    def _named(self) -> dict[str, Callback]:
        """By class and count, since watching callbacks may come and go between attempts."""
        names = [type(callback).__name__ for callback in self.callbacks]
        return {f"{name}{names[:index].count(name)}": self.callbacks[index] for index, name in enumerate(names)}
