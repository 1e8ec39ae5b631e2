"""The samples that losses see, as named columns. Each rank holds its own."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchsuite.ranks import Ranks
from benchsuite.saving.state import Stateful

Rows = NDArray[np.intp]


class Scrutiny(Stateful):
    """What the functions of an algorithm share if a user's code can enter them."""

    def __init__(self) -> None:
        self.epoch = 0
        self.whole: list[bool] = []  # for each function, whether it has left the fast path


@dataclass(eq=False)
class Table:
    """A row is one sample or, for recurrent networks, a sequence of `length`. Here they lie one after the other.

    It also says how functions of its rows are run: over which ranks, on which device, and whether traced.
    """

    ranks: Ranks
    traced: bool = True
    device: str = "cpu"
    length: int = 1
    columns: dict[str, NDArray[Any]] = field(default_factory=dict)
    filled: int = 0  # local rows
    scrutiny: Scrutiny | None = None
    _gathered: "Table | None" = field(default=None, init=False)

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self.columns[name]

    def fill(self, **columns: NDArray[Any]) -> None:
        """Replace columns. Floats become float32."""
        self._gathered = None
        self.columns.update(
            {
                name: values.astype(np.float32, copy=False) if values.dtype != np.uint8 else values
                for name, values in columns.items()
            }
        )

    def own(self, global_rows: Rows) -> Rows:
        """This rank's share of a mini-batch, which here is all that it holds."""
        return np.arange(self.filled)

    def samples(self, rows: Rows) -> Rows:
        return rows if self.length == 1 else (rows[:, None] * self.length + np.arange(self.length)).ravel()

    def stepwise(self) -> "Table":
        """The same columns, with each sample as a row."""
        return Table(self.ranks, self.traced, self.device, 1, self.columns, scrutiny=self.scrutiny)

    def of_all_ranks(self) -> "Table":
        """A table in which global rows are local. It is gathered once for each `fill`."""
        if self.ranks.size > 1 and self._gathered is None:
            self._gathered = self._gather()
        return self._gathered or self

    def _gather(self) -> "Table":
        count = self.filled * self.length
        return replace(
            self,
            columns={name: np.concatenate(self.ranks.all(column[:count])) for name, column in self.columns.items()},
        )


class RolloutTable(Table):
    """Samples lie step by step, then env by env.

    Global rows are numbered in the same way, however envs are spread over ranks.
    """

    def own(self, global_rows: Rows) -> Rows:
        ranks = self.ranks
        if ranks.size == 1:
            return global_rows
        shares, envs = np.divmod(global_rows, ranks.local_envs)
        steps, owners = np.divmod(shares, ranks.size)
        local: Rows = (steps * ranks.local_envs + envs)[owners == ranks.rank]
        return local

    def samples(self, rows: Rows) -> Rows:
        if self.length == 1:
            return rows
        stretches, envs = np.divmod(rows[:, None], self.ranks.local_envs)
        samples: Rows = (stretches * self.length + np.arange(self.length)) * self.ranks.local_envs + envs
        return samples.ravel()

    def _gather(self) -> Table:
        def joined(column: NDArray[Any]) -> NDArray[Any]:
            by_step = column.reshape(-1, self.ranks.local_envs, *column.shape[1:])
            return np.concatenate(self.ranks.all(by_step), axis=1).reshape(-1, *column.shape[1:])

        return replace(
            self,
            ranks=Ranks(1, self.ranks.num_envs),
            columns={name: joined(column) for name, column in self.columns.items()},
        )
