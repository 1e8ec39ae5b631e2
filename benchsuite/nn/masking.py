"""How an actor's outputs say that an action is illegal."""

import torch
from torch import Tensor, nn

ILLEGAL = -(2.0**30)
"""As a logit it has a probability of exactly 0. It is finite, so that 0 times it is 0 in entropies and gradients."""
LOWEST = ILLEGAL / 2  # of legal outputs, which huge observations could otherwise push below the illegal ones


class Masking(nn.Module):
    """The first outputs are `each` for every action. Those of illegal actions become ILLEGAL, and get no gradient."""

    def __init__(self, columns: slice, each: int) -> None:
        super().__init__()
        self.first_column = columns.start
        self.each = each
        self.width = (columns.stop - columns.start) * each

    def forward(self, outputs: Tensor, observations: Tensor) -> Tensor:
        illegal = observations[:, self.first_column :].float() == 0
        if self.each > 1:
            illegal = illegal[:, :, None].expand(-1, -1, self.each).flatten(1)
        masked = outputs[:, : self.width].clamp(min=LOWEST).masked_fill(illegal, ILLEGAL)
        return torch.cat([masked, outputs[:, self.width :]], 1)
