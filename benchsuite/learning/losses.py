"""The gradient of a mean per-sample loss."""

from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from benchsuite.errors import BadInput
from benchsuite.learning.batches import Batch, RowMean
from benchsuite.learning.tables import Rows, Table
from benchsuite.nn.networks import Weights
from benchsuite.saving.state import Stateful


class LossGradient(Stateful):
    """Call it with the global rows of a mini-batch. It returns the flat gradient, followed by the loss."""

    def __init__(
        self, loss: Callable[[Batch], Tensor], weights: Weights, table: Table, inspect: Callable[[Tensor], None] | None
    ) -> None:
        """`inspect` sees each loss that torch computes, before its gradient."""
        self._loss, self._weights, self._inspect = loss, weights, inspect
        self._mean = RowMean(self._with_gradient, table, loss)
        self.check = self._mean.check

    def __call__(self, rows: Rows) -> NDArray[np.float32]:
        return self._mean(rows)

    def _with_gradient(self, batch: Batch, row_weights: Tensor) -> Tensor:
        losses = self._loss(batch)
        if losses.numel() not in (1, len(batch)):
            raise BadInput(
                "A loss must be a number per sample, or one in all. "
                f"For {len(batch)} samples it has the shape {tuple(losses.shape)}."
            )
        if self._inspect:
            self._inspect(losses)
        loss = losses.mean() if self.check.whole else losses.reshape(-1).dot(row_weights)
        return torch.cat([*self._weights.gradient(loss), loss.detach().reshape(1)])
