"""Sampling in proportion to priorities (https://arxiv.org/abs/1511.05952)."""

import torch
from torch import Tensor

from benchsuite.saving.state import Stateful

FAN = 32  # children per node: a wide tree takes few operators


class Priorities(Stateful):
    """A tree of sums. They are added up anew at each change, so no rounding error builds up."""

    def __init__(self, size: int, device: str = "cpu") -> None:
        sizes = [-(-size // FAN) * FAN]
        while sizes[-1] > FAN:
            sizes.append(-(-sizes[-1] // FAN**2) * FAN)
        self.highest = torch.ones((), dtype=torch.float64, device=device)
        self.sums = torch.zeros(sum(sizes), dtype=torch.float64, device=device)
        self._levels = self.sums.split(sizes)  # from the leaves up

    def set(self, places: Tensor, priorities: Tensor) -> None:
        priorities = priorities.double()
        self._levels[0].index_copy_(0, places, priorities)
        self.highest.copy_(self.highest.maximum(priorities.amax()))
        for children, parents in zip(self._levels, self._levels[1:]):
            places = places // FAN
            parents.index_copy_(0, places, children.view(-1, FAN).index_select(0, places).sum(1))

    def sample(self, fractions: Tensor) -> tuple[Tensor, Tensor]:
        """The places, and their priorities, at these fractions (from 0 to below 1) of the cumulative sum."""
        places = torch.zeros(len(fractions), dtype=torch.long, device=fractions.device)
        remaining = (fractions * self._levels[-1].sum())[:, None]
        for level in reversed(self._levels):
            children = level.view(-1, FAN).index_select(0, places)
            sums = children.cumsum(1)
            just_below_all = sums[:, -1:] * (1 - 2**-53)
            remaining = remaining.clamp(min=0).minimum(just_below_all)  # rounding must not lead to an empty child
            child = (sums <= remaining).sum(1, keepdim=True)
            remaining = remaining - (sums.gather(1, child) - children.gather(1, child))
            places = places * FAN + child[:, 0]
        return places, self._levels[0].index_select(0, places)
