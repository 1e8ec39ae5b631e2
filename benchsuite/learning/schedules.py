"""What changes over a run, in forms that a program can follow without being recorded again."""

import torch
from torch import Tensor

from benchsuite.compile import Live, condition


class Clock(Live):
    def __init__(self) -> None:
        self._progress = torch.zeros((), dtype=torch.float64)
        self._progress_array = self._progress.numpy()
        self._updates = 0
        self._has_started = False

    def set_progress(self, progress: float) -> None:
        self._progress_array[...] = progress
        self._has_started = True

    def set_update(self, number: int) -> None:
        self._updates = number

    def has_started(self) -> bool:
        return self._has_started

    def schedule(self, start: float | Tensor, end: float, share: float = 1.0) -> Tensor:
        passed = self._progress if share == 1 else (self._progress / share).clamp(max=1)
        return (start + (end - start) * passed).float()

    def every(self, updates: int) -> bool:
        return updates == 1 or condition(lambda: self._updates % updates == 0)
