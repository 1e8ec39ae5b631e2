"""The batch that an update works on. Its fields keep their memory, so programs can be replayed on it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from benchsuite.compile import Live, condition, outside
from benchsuite.errors import BadInput
from benchsuite.nn.batch import Batch

Rows = NDArray[np.intp]
KEPT_TYPES = (torch.uint8, torch.int64, torch.bool)  # images, indices and masks; all else becomes float32


class Table(Live):
    """`rows` samples or, for recurrent networks, sequences of `length` that lie one after the other."""

    rows: int
    length: int
    _device: str
    _fields: dict[str, Tensor]
    _order: Tensor
    _cursor: Tensor

    def __init__(self, rows: int, length: int = 1, device: str = "cpu") -> None:
        vars(self).update(
            rows=rows,
            length=length,
            _device=device,
            _fields={},
            _order=torch.zeros(rows, dtype=torch.long),
            _cursor=torch.zeros((), dtype=torch.long),
        )

    def __len__(self) -> int:
        return self.rows * self.length

    def __getattr__(self, name: str) -> Tensor:
        if name.startswith("_"):
            raise AttributeError(name)
        if name not in self._fields:
            condition(lambda: name in self._fields)  # for code that goes on without it
            raise AttributeError(f"the batch has no field {name!r}; it has {', '.join(self._fields)}")
        return self._fields[name]

    def __setattr__(self, name: str, values: Any) -> None:
        self.fill(**{name: values})

    def fill(self, **fields: Any) -> None:
        """Add fields, or overwrite them in place. Each has a row per sample."""
        for name, values in fields.items():
            values = values.detach() if isinstance(values, Tensor) else torch.as_tensor(values)
            field = self._fields[name] if name in self._fields else self._add(name, values)
            if values.shape != field.shape or (field.dtype in KEPT_TYPES and values.dtype != field.dtype):
                raise BadInput(
                    f"The batch's {name} holds {field.dtype} of the shape {tuple(field.shape)}, "
                    f"so it can't take {values.dtype} of the shape {tuple(values.shape)}."
                )
            field.copy_(values)

    def _add(self, name: str, values: Tensor) -> Tensor:
        if name.startswith("_") or name in vars(self) or hasattr(Table, name) or hasattr(Batch, name):
            raise BadInput(f"A batch can't have a field called {name!r}. Choose another name.")
        if values.shape[:1] != (len(self),):
            raise BadInput(
                f"The field {name} needs a row for each of {len(self)} samples, but has the shape "
                f"{tuple(values.shape)}."
            )
        dtype = values.dtype if values.dtype in KEPT_TYPES else torch.float32
        with outside():
            self._fields[name] = torch.zeros(values.shape, dtype=dtype, device=self._device)
        return self._fields[name]

    def whole(self) -> Batch:
        return Batch(self._fields, range(len(self)), self.length)

    def queue(self, mini_batches: Sequence[Rows]) -> None:
        """Say what the coming calls of `next_mini_batch` give."""
        rows = np.concatenate(mini_batches)
        if rows.dtype.kind not in "iu":
            raise BadInput(f"A mini-batch must list the numbers of its rows, but this one holds {rows.dtype}.")
        self._order.numpy()[: len(rows)] = rows
        self._cursor.numpy()[...] = 0

    def next_mini_batch(self, rows: int) -> Batch:
        chosen = self._order.index_select(0, self._cursor + torch.arange(rows))
        self._cursor.add_(rows)
        return self.at(chosen)

    def at(self, rows: Tensor) -> Batch:
        samples = rows if self.length == 1 else (rows[:, None] * self.length + torch.arange(self.length)).flatten()
        return Batch(self._fields, samples.to(self._device), self.length)
