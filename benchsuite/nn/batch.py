"""Samples as named tensors: what networks and losses are given."""

import math
from collections.abc import Mapping

import torch
from torch import Tensor

from benchsuite.compile import Live, outside


class Batch(Live):
    """Each field is an attribute, with a sample per row. For recurrent networks they form sequences of `length`.

    A field is copied on first use, so a function pays only for what it reads, and can't harm the next.
    """

    def __init__(self, fields: Mapping[str, Tensor], samples: range | Tensor, length: int) -> None:
        self._fields = fields
        self._samples = samples
        self.length = length

    def __len__(self) -> int:
        return len(self._samples)

    def __getattr__(self, name: str) -> Tensor:
        if name.startswith("_"):
            raise AttributeError(name)
        if name not in self._fields:
            raise AttributeError(f"the batch has no field {name!r}; it has {', '.join(self._fields)}")
        vars(self)[name] = values = self._take(self._fields[name])
        return values

    def _take(self, field: Tensor) -> Tensor:
        if isinstance(self._samples, range):
            return field[self._samples.start : self._samples.stop].clone()
        return field.index_select(0, self._samples)

    @property
    def rows(self) -> int:
        """Its sequences, or else its samples."""
        return len(self) // self.length

    def width(self) -> int:
        """The numbers per sample of its widest field."""
        return max(math.prod(field.shape[1:]) for field in self._fields.values())

    def is_on_gpu(self) -> bool:
        return not all(field.is_cpu for field in self._fields.values())

    def part(self, rows: range) -> "Batch":
        return Batch(self._fields, self._samples[rows.start * self.length : rows.stop * self.length], self.length)

    def stand_in(self, rows: int) -> "Batch":
        """One of another size, for finding out what a function does."""
        with outside():
            samples = torch.zeros(rows * self.length, dtype=torch.long)
        return Batch(self._fields, samples, self.length)
