"""Try out users' modules without changing them, and find those that mix the rows of a batch."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from benchsuite.errors import BadInput
from benchsuite.nn.networks import Network
from benchsuite.saving.state import restore_values, save_values

TOLERANCE = 1e-3  # of the largest output


@contextmanager
def unchanged(module: nn.Module) -> Iterator[None]:
    """A user's module may learn from what it sees, as running statistics do. This takes that back."""
    values = {"module": module}
    state = save_values(values)
    try:
        yield
    finally:
        restore_values(values, state)


@torch.no_grad()
def check_rows_are_independent(network: Network, observations: Tensor) -> None:
    """The first and last row must give the same among copies of themselves. One batch size keeps rounding alike."""

    def outputs(rows: Tensor) -> Tensor:
        with unchanged(network):
            hidden = network.hidden(rows.clone())
            return hidden if network.cell else network.read(hidden)

    together = outputs(observations)
    if not torch.equal(together, outputs(observations)):
        return  # it is random, so a difference shows nothing
    for row in (0, -1):
        alone = outputs(observations[[row] * len(observations)])
        if (alone[row] - together[row]).abs().max() > TOLERANCE * together[row].abs().max():
            raise BadInput(
                "A module of yours mixes the rows of a batch, so an action would depend on the other observations. "
                "Look for statistics over axis 0, or a recurrent or attention layer that takes it for a sequence."
            )
