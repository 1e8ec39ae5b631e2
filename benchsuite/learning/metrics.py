"""The means that an epoch's row gets. They are summed in tensors, so logging needs no way out of a program."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from benchsuite.compile import Live, is_recording, outside
from benchsuite.errors import BadInput
from benchsuite.runs.progress import FIRST_COLUMNS


class Metrics(Live):
    def __init__(self, device: str = "cpu") -> None:
        self._device = device
        self._tensors: dict[str, Tensor] = {}  # a sum and a count each
        self._arrays: dict[str, NDArray[np.float64]] = {}  # on the same memory, if that is the host's

    def log(self, name: str, value: Any) -> None:
        if name not in self._tensors:
            self._add(name)
        if isinstance(value, Tensor):
            value = value.detach().double().mean().to(self._device)
        elif isinstance(value, np.ndarray):
            value = value.mean()
        if is_recording() or not self._arrays:
            self._tensors[name][0].add_(value)
            self._tensors[name][1].add_(1)
        else:
            self._arrays[name] += (float(value), 1)

    def _add(self, name: str) -> None:
        if not isinstance(name, str) or name in FIRST_COLUMNS:
            raise BadInput(f"An algorithm can't log under the name {name!r}. Choose another.")
        with outside():
            self._tensors[name] = totals = torch.zeros(2, dtype=torch.float64, device=self._device)
            if totals.is_cpu:
                self._arrays[name] = totals.numpy()

    def take(self) -> dict[str, float]:
        """The means since the last call."""
        means = {}
        for name, totals in self._tensors.items():
            total, count = totals.tolist()
            totals.zero_()
            if count:
                means[name] = total / count
        return means
