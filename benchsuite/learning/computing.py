"""Functions of a batch that train nothing, such as targets: compiled, and divided over chunks and ranks."""

from collections.abc import Hashable
from types import MethodType
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor

from benchsuite.compile import Live, is_recording, watch
from benchsuite.errors import BadInput
from benchsuite.learning.context import Context
from benchsuite.learning.sharing import PerSample, map_over, mean_over
from benchsuite.learning.table import Table
from benchsuite.nn.batch import Batch


class Computations(Live):
    def __init__(self, context: Context) -> None:
        self._context = context
        self._known: dict[Hashable, _Computation] = {}

    def __call__(self, function: PerSample, batch: Table) -> Tensor:
        if is_recording():
            return _per_sample(function, batch, self._context)
        # A lambda is a new object each time, but has the same code.
        key: Any = function if isinstance(function, MethodType) else getattr(function, "__code__", type(function))
        if key not in self._known:
            self._known[key] = _Computation(function, self._context)
        return self._known[key].result(function, batch)


class _Computation(Live):
    def __init__(self, function: PerSample, context: Context) -> None:
        self.function = function
        self.context = context
        self.step = context.step(f"the function {getattr(function, '__name__', type(function).__name__)}", self.run)

    def run(self, batch: Table) -> Tensor:
        watch(vars(self), "function")
        return _per_sample(self.function, batch, self.context)

    def result(self, function: PerSample, batch: Table) -> Tensor:
        if function != self.function:
            self.function = function
        result = self.step(batch)
        assert result is not None
        return result.clone()


class Average(Live):
    """Of a function that gives a mean over a batch, on these `rows`. `per_sample` is as in `mean_over`."""

    def __init__(
        self, function: PerSample, per_sample: PerSample, batch: Table, rows: Tensor, context: Context
    ) -> None:
        ranks = context.setup.ranks
        name = f"the function {function.__name__}"
        self._step = context.step(name, lambda: mean_over(batch.at(rows), function, per_sample, ranks))

    def __call__(self) -> NDArray[Any]:
        return self._step.array()


def _per_sample(function: PerSample, batch: Table, context: Context) -> Tensor:
    def checked(part: Batch) -> Tensor:
        with torch.no_grad():
            result = function(part)
        if not isinstance(result, Tensor) or result.shape[:1] != (len(part),):
            name = getattr(function, "__name__", function)
            found = f"the shape {tuple(result.shape)}" if isinstance(result, Tensor) else repr(result)
            raise BadInput(f"{name} must give a tensor with a row for each of {len(part)} samples, not {found}.")
        return result.detach()

    return map_over(batch.whole(), checked, context.setup.ranks)
