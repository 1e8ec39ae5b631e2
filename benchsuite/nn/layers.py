"""Activations, seeded layers and recurrent cells, in elementary operators so that they and their derivatives are
traced.
"""

import math
from collections.abc import Callable
from typing import TypeVar

import torch
from torch import Tensor, nn

Made = TypeVar("Made")


class LeakyReLU(nn.Module):
    def forward(self, values: Tensor) -> Tensor:
        return 0.99 * values.relu() + 0.01 * values


class ELU(nn.Module):
    def forward(self, values: Tensor) -> Tensor:
        positive = values.relu()
        return positive + (values - positive).exp() - 1


class SiLU(nn.Module):
    def forward(self, values: Tensor) -> Tensor:
        return values * values.sigmoid()


ACTIVATIONS: dict[str, type[nn.Module]] = {
    "tanh": nn.Tanh,
    "relu": nn.ReLU,
    "leaky_relu": LeakyReLU,
    "elu": ELU,
    "silu": SiLU,
}


class Initializer:
    """Makes layers whose weights depend on `seed` and their order alone."""

    def __init__(self, kind: str = "kaiming", seed: int = 0) -> None:
        self.kind, self.generator = kind, torch.Generator().manual_seed(seed)

    def seeded(self, make: Callable[[], Made]) -> Made:
        """A module with its own initialisation. For torch's layers that is Kaiming-uniform, within 1 / sqrt(inputs)."""
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(int(torch.randint(2**62, (), generator=self.generator)))
            return make()

    def layer(self, make: Callable[[], nn.Linear | nn.Conv2d], gain: float = math.sqrt(2)) -> nn.Linear | nn.Conv2d:
        """Only orthogonal weights use `gain`."""
        layer = self.seeded(make)
        if self.kind == "orthogonal":
            nn.init.orthogonal_(layer.weight, gain, generator=self.generator)
        elif self.kind == "glorot":
            nn.init.xavier_uniform_(layer.weight, generator=self.generator)
        if self.kind != "kaiming" and layer.bias is not None:
            nn.init.zeros_(layer.bias)
        return layer

    def linear(self, inputs: int, outputs: int, gain: float = math.sqrt(2)) -> nn.Module:
        return self.layer(lambda: nn.Linear(inputs, outputs), gain)


class Recurrent(nn.Module):
    """An LSTM or GRU, as torch defines them. A state is the output, followed for an LSTM by its cell."""

    def __init__(self, kind: str, inputs: int, size: int, initializer: Initializer) -> None:
        super().__init__()
        self.is_lstm, self.size = kind == "lstm", size
        self.state_size, gates = (2 * size, 4 * size) if self.is_lstm else (size, 3 * size)
        self.from_input, self.from_state = initializer.linear(inputs, gates, 1), initializer.linear(size, gates, 1)
        # Begin by keeping the state: the second gate is the forget gate of an LSTM, and the update gate of a GRU.
        self.from_input.get_parameter("bias").detach()[size : 2 * size] += 1

    def forward(self, inputs: Tensor, starts: Tensor, state: Tensor) -> Tensor:
        """From (sequences, steps, features), flags (sequences, steps, 1) where episodes start, and the first state, to
        the state after each step.
        """
        states = []
        for projected, kept in zip(self.from_input(inputs).unbind(1), (1 - starts).unbind(1)):
            states.append(state := self.step(projected, state * kept))
        return torch.stack(states, 1)

    def step(self, projected: Tensor, state: Tensor) -> Tensor:
        if self.is_lstm:
            output, cell = state.split(self.size, 1)
            admit, keep, candidate, reveal = (projected + self.from_state(output)).split(self.size, 1)
            cell = keep.sigmoid() * cell + admit.sigmoid() * candidate.tanh()
            return torch.cat([reveal.sigmoid() * cell.tanh(), cell], 1)
        (gates, new), (own_gates, own) = (part.split(2 * self.size, 1) for part in (projected, self.from_state(state)))
        reset, keep = (gates + own_gates).sigmoid().split(self.size, 1)
        proposal: Tensor = (new + reset * own).tanh()
        blended: Tensor = proposal + keep * (state - proposal)
        return blended
