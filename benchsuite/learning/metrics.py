"""The means that an epoch's row gets. They are summed in tensors, so logging needs no way out of a program."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from benchsuite.compile import Live, is_recording, live
from benchsuite.errors import BadInput
from benchsuite.runs.progress import FIRST_COLUMNS


class Metrics(Live):
    def __init__(self) -> None:
        self._totals: dict[str, NDArray[np.float64]] = {}  # a sum and a count each
        self._tensors: dict[str, Tensor] = {}  # on the same memory

    def log(self, name: str, value: Any) -> None:
        if name not in self._totals:
            self._add(name)
        if isinstance(value, Tensor):
            value = value.detach().double().mean().cpu()
        elif isinstance(value, np.ndarray):
            value = value.mean()
        if is_recording():
            self._tensors[name][0].add_(value)
            self._tensors[name][1].add_(1)
        else:
            self._totals[name] += (float(value), 1)

    def _add(self, name: str) -> None:
        if not isinstance(name, str) or name in FIRST_COLUMNS:
            raise BadInput(f"An algorithm can't log under the name {name!r}. Choose another.")
        self._totals[name] = np.zeros(2)
        self._tensors[name] = live(self._totals[name])

    def take(self) -> dict[str, float]:
        """The means since the last call."""
        means = {name: float(total / count) for name, (total, count) in self._totals.items() if count}
        for totals in self._totals.values():
            totals[:] = 0
        return means
