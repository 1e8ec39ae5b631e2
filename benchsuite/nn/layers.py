"""Activations, normalisation, seeded layers and recurrent cells."""

import math
from collections.abc import Callable
from typing import TypeVar

import torch
from torch import Tensor, nn

from benchsuite.compile.internals import HAS_BFLOAT16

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


class BFloat16Linear(nn.Linear):
    """Its weights are float32, and its products, those of the backward pass too, are of bfloat16."""

    LEAST_INPUTS = 64  # a narrower layer would lose digits and gain no time

    def forward(self, values: Tensor) -> Tensor:
        values = values.bfloat16()
        weight = self.weight.bfloat16()
        if HAS_BFLOAT16 or not values.is_cpu:
            product = values @ weight.T
        else:  # the same rounding, many times faster than torch's stand-in for the instructions
            product = (values.float() @ weight.float().T).bfloat16()
        return product.float() + self.bias


class BatchRenorm(nn.Module):
    """Batch normalisation that, after a warm-up, corrects towards its running statistics.

    https://arxiv.org/abs/1702.03275, with the constants of CrossQ.
    """

    WARM_UP = 100_000  # calls in training mode
    running_mean: Tensor
    running_variance: Tensor
    calls: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(size))
        self.bias = nn.Parameter(torch.zeros(size))
        self.register_buffer("running_mean", torch.zeros(size))
        self.register_buffer("running_variance", torch.ones(size))
        self.register_buffer("calls", torch.zeros((), dtype=torch.long))

    def forward(self, values: Tensor) -> Tensor:
        running_deviation = (self.running_variance + 1e-3).sqrt()
        if not self.training:
            return (values - self.running_mean) * (self.weight / running_deviation) + self.bias
        mean = values.mean(0)
        centred = values - mean
        variance = centred.square().mean(0)
        deviation = (variance + 1e-3).sqrt()

        is_warm = self.calls >= self.WARM_UP
        stretch = torch.where(is_warm, (deviation.detach() / running_deviation).clamp(1 / 3, 3), 1)
        offset = torch.where(is_warm, ((mean.detach() - self.running_mean) / running_deviation).clamp(-5, 5), 0)
        self.running_mean.lerp_(mean.detach(), 0.01)
        self.running_variance.lerp_(variance.detach(), 0.01)
        self.calls.add_(1)
        return centred * (self.weight * stretch / deviation) + (self.weight * offset + self.bias)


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
            state = self.step(projected, state * kept)
            states.append(state)
        return torch.stack(states, 1)

    def step(self, projected: Tensor, state: Tensor) -> Tensor:
        if self.is_lstm:
            output, cell = state.split(self.size, 1)
            admit, keep, candidate, reveal = (projected + self.from_state(output)).split(self.size, 1)
            cell = keep.sigmoid() * cell + admit.sigmoid() * candidate.tanh()
            return torch.cat([reveal.sigmoid() * cell.tanh(), cell], 1)
        gates, new = projected.split(2 * self.size, 1)
        own_gates, own = self.from_state(state).split(2 * self.size, 1)
        reset, keep = (gates + own_gates).sigmoid().split(self.size, 1)
        proposal: Tensor = (new + reset * own).tanh()
        blended: Tensor = proposal + keep * (state - proposal)
        return blended
