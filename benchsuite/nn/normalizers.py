"""Running statistics over all ranks, and the normaliser of observations."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from benchsuite.ranks import Ranks
from benchsuite.saving.state import Stateful

# Normalised values are clipped, because early statistics can be far off.
LIMIT = 10
EPSILON = 1e-8
UNCHANGED = np.array([[0], [1], [-np.inf], [np.inf]], np.float32)


def moments(rows: NDArray[Any], ranks: Ranks) -> tuple[int, NDArray[np.float64], NDArray[np.float64]]:
    """The count, mean and variance of the rows of all ranks, which hold equally many."""
    count = len(rows) * ranks.size
    mean = ranks.sum(np.atleast_1d(np.add.reduce(rows, 0, np.float64))) / count
    variance = ranks.sum(np.atleast_1d(np.add.reduce(np.square(rows - mean), 0))) / count
    return count, mean, variance


class RunningMoments(Stateful):
    def __init__(self, size: int) -> None:
        self.count = 0
        self.mean = np.zeros(size)
        self.variance = np.ones(size)

    def update(self, rows: NDArray[Any], ranks: Ranks) -> None:
        count, mean, variance = moments(rows, ranks)
        self.count += count
        share = count / self.count
        shift = mean - self.mean
        self.variance[:] = (1 - share) * (self.variance + share * shift**2) + share * variance
        self.mean += share * shift


class ObservationNormalizer(RunningMoments):
    """Leaves observations as they are until its first update. With `columns`, only those ever change."""

    def __init__(self, size: int, columns: NDArray[np.intp] | None = None) -> None:
        super().__init__(size if columns is None else len(columns))
        self._columns = slice(None) if columns is None else columns
        self._rule = torch.zeros(4, size)  # for every column: shift, scale, lowest and highest
        self._set_rule()

    def update(self, rows: NDArray[Any], ranks: Ranks) -> None:
        if len(self.mean):
            super().update(rows[:, self._columns], ranks)
            self._set_rule()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict({name: state[name] for name in ("count", "mean", "variance")})
        self._set_rule()

    def _set_rule(self) -> None:
        rule = self._rule.numpy()
        rule[:] = UNCHANGED
        if self.count:
            shift, scale, lowest, highest = rule
            shift[self._columns] = self.mean
            scale[self._columns] = (self.variance + EPSILON) ** -0.5
            lowest[self._columns] = -LIMIT
            highest[self._columns] = LIMIT

    def undo(self, normalized: NDArray[Any]) -> NDArray[Any]:
        shift, scale, _, _ = self._rule.numpy()
        observations: NDArray[Any] = normalized / scale + shift
        return observations

    def of_fields(self, fields: dict[str, Tensor]) -> dict[str, Tensor]:
        """A batch's fields, with the observations among them normalised."""
        return fields | {name: self(fields[name]) for name in ("observations", "next_observations") if name in fields}

    def __call__(self, observations: Tensor) -> Tensor:
        if observations.dtype == torch.uint8:  # images alone
            return observations
        shift, scale, lowest, highest = self._rule.to(observations.device)
        return torch.clamp((observations - shift) * scale, lowest, highest)
