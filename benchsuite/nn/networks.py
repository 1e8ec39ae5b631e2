"""Multilayer perceptrons, their initialisation, and the actor that ends in a distribution."""

import math
from collections.abc import Iterable, Sequence
from itertools import pairwise

import torch
from gymnasium import spaces
from torch import Tensor, nn

from benchsuite.nn.distributions import Bernoulli, Categorical, Distribution, Gaussian


# Written in elementary operators, so that their first and second derivatives are traced too.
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


ACTIVATIONS: dict[str, type[nn.Module]] = {"tanh": nn.Tanh, "relu": nn.ReLU, "leaky_relu": LeakyReLU, "elu": ELU, "silu": SiLU}


def linear(inputs: int, outputs: int, gain: float, initialization: str, generator: torch.Generator) -> nn.Linear:
    """A layer whose weights come from `generator` alone. Only orthogonal weights use `gain`."""
    with torch.random.fork_rng(devices=[]):
        layer = nn.Linear(inputs, outputs)
    nn.init.zeros_(layer.bias)
    if initialization == "orthogonal":
        nn.init.orthogonal_(layer.weight, gain, generator=generator)  # type: ignore[arg-type]
    elif initialization == "glorot":
        nn.init.xavier_uniform_(layer.weight, generator=generator)
    else:  # Kaiming-uniform as torch's own layers have it: weights and biases within 1 / sqrt(inputs)
        for parameter in layer.parameters():
            nn.init.uniform_(parameter, -(inputs**-0.5), inputs**-0.5, generator=generator)
    return layer


class Perceptron(nn.Module):
    """Hidden layers (`body`, which may be another network's) and a linear `head`."""

    def __init__(
        self,
        sizes: Sequence[int],
        activation: str,
        initialization: str,
        generator: torch.Generator,
        head_gain: float = 1.0,
        body: nn.Sequential | None = None,
    ) -> None:
        super().__init__()
        if body is None:
            layers = [linear(*pair, math.sqrt(2), initialization, generator) for pair in pairwise(sizes[:-1])]
            body = nn.Sequential(*(part for layer in layers for part in (layer, ACTIVATIONS[activation]())))
        self.body = body
        self.head = linear(sizes[-2], sizes[-1], head_gain, initialization, generator)

    def forward(self, inputs: Tensor) -> Tensor:
        outputs: Tensor = self.head(self.body(inputs))
        return outputs


class Actor(nn.Module):
    """Normalised observations in, a distribution over actions out."""

    def __init__(
        self,
        observation_size: int,
        action_space: spaces.Space[object],
        hidden_sizes: Sequence[int],
        activation: str,
        initialization: str = "kaiming",
        generator: torch.Generator | None = None,
    ) -> None:
        super().__init__()
        self.action_space = action_space
        self.output_size = spaces.flatdim(action_space)
        sizes = [observation_size, *hidden_sizes, self.output_size]
        self.network = Perceptron(sizes, activation, initialization, generator or torch.Generator(), head_gain=0.01)
        self.log_std = nn.Parameter(torch.zeros(self.output_size), requires_grad=isinstance(action_space, spaces.Box))
        self.kind = type(self.distribution(self.log_std.detach(), self.log_std))

    def distribution(self, outputs: Tensor, log_std: Tensor) -> Distribution:
        space = self.action_space
        if isinstance(space, spaces.Discrete):
            return Categorical(outputs, [int(space.n)])
        if isinstance(space, spaces.MultiDiscrete):
            return Categorical(outputs, space.nvec.ravel().tolist())
        return Bernoulli(outputs) if isinstance(space, spaces.MultiBinary) else Gaussian(outputs, log_std)

    def forward(self, observations: Tensor) -> Distribution:
        return self.distribution(self.network(observations), self.log_std)


class Weights:
    """The trainable parameters of a network, as views of one flat vector."""

    def __init__(self, parameters: Iterable[Tensor], vector: Tensor) -> None:
        self.parameters, self.vector = list(parameters), vector

    def gradient(self, scalar: Tensor, create_graph: bool = False) -> list[Tensor]:
        """The gradient of `scalar`, as flat pieces in the order of `vector`."""
        pieces = torch.autograd.grad(scalar, self.parameters, create_graph=create_graph, materialize_grads=True)
        return [piece.reshape(-1) for piece in pieces]


def flatten(first: nn.Module, second: nn.Module) -> tuple[Weights, Weights]:
    """Move two networks into one vector. Shared layers lie in the middle, so each network is one slice."""
    firsts, seconds = ({item: None for item in module.parameters() if item.requires_grad} for module in (first, second))
    ordered = sorted(firsts | seconds, key=lambda parameter: (parameter in seconds) - (parameter in firsts))
    vector = torch.cat([parameter.detach().reshape(-1) for parameter in ordered])
    for parameter, piece in zip(ordered, vector.split([parameter.numel() for parameter in ordered])):
        parameter.data = piece.view_as(parameter)
    first_size, second_size = (sum(parameter.numel() for parameter in group) for group in (firsts, seconds))
    return (
        Weights(ordered[: len(firsts)], vector[:first_size]),
        Weights(ordered[-len(seconds) :], vector[-second_size:]),
    )
