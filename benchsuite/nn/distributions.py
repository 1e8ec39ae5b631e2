"""Action distributions over a batch of rows.

`torch.distributions` checks its arguments in ways that can't be traced, and draws its own noise.
Here noise is an input: zero noise gives the most likely action.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import softplus


class Distribution(ABC):
    """Actions have shape (rows, action size). `log_prob`, `entropy` and `kl` give one number per row."""

    @staticmethod
    @abstractmethod
    def noise(generator: np.random.Generator, shape: tuple[int, ...]) -> NDArray[Any]:
        """The noise that `sample` needs: one number per network output."""

    @abstractmethod
    def sample(self, noise: Tensor) -> Tensor: ...

    @abstractmethod
    def log_prob(self, actions: Tensor) -> Tensor: ...

    @abstractmethod
    def entropy(self) -> Tensor: ...

    @abstractmethod
    def kl(self, other: Self) -> Tensor:
        """KL(self || other)."""


class Gaussian(Distribution):
    """For Box actions. `log_std` is the same for all rows."""

    def __init__(self, mean: Tensor, log_std: Tensor) -> None:
        self.mean, self.log_std = mean, log_std

    @staticmethod
    def noise(generator: np.random.Generator, shape: tuple[int, ...]) -> NDArray[Any]:
        return generator.standard_normal(shape, np.float32)

    def sample(self, noise: Tensor) -> Tensor:
        return self.mean + self.log_std.exp() * noise

    def log_prob(self, actions: Tensor) -> Tensor:
        distance = (actions - self.mean) * (-self.log_std).exp()
        return distance.square().sum(-1) * -0.5 - (self.log_std + 0.5 * math.log(2 * math.pi)).sum()

    def entropy(self) -> Tensor:
        return (self.log_std + 0.5 * math.log(2 * math.pi * math.e)).sum().expand(len(self.mean))

    def kl(self, other: Self) -> Tensor:
        distance = (self.mean - other.mean) * (-other.log_std).exp()
        log_ratio = self.log_std - other.log_std
        return 0.5 * distance.square().sum(-1) + (0.5 * (2 * log_ratio).exp() - 0.5 - log_ratio).sum()


class Categorical(Distribution):
    """For Discrete and MultiDiscrete actions: an independent choice among each of `sizes`."""

    def __init__(self, logits: Tensor, sizes: Sequence[int]) -> None:
        self.logits, self.sizes = logits, list(sizes)
        self.log_probs = self._join([part.log_softmax(-1) for part in self._split(logits, self.sizes)])

    @staticmethod
    def _split(values: Tensor, sizes: list[int]) -> Sequence[Tensor]:
        return values.split(sizes, -1) if len(sizes) > 1 else [values]

    @staticmethod
    def _join(parts: list[Tensor]) -> Tensor:
        return torch.cat(parts, -1) if len(parts) > 1 else parts[0]

    @staticmethod
    def noise(generator: np.random.Generator, shape: tuple[int, ...]) -> NDArray[Any]:
        return generator.gumbel(size=shape)

    def sample(self, noise: Tensor) -> Tensor:
        return self._join([part.argmax(-1, keepdim=True) for part in self._split(self.logits + noise, self.sizes)])

    def log_prob(self, actions: Tensor) -> Tensor:
        choices = self._split(actions, [1] * len(self.sizes))
        chosen = self._join(
            [
                choice == torch.arange(size, dtype=choice.dtype, device=choice.device)
                for choice, size in zip(choices, self.sizes)
            ]
        )
        return (self.log_probs * chosen.to(self.log_probs.dtype)).sum(-1)

    def entropy(self) -> Tensor:
        return -(self.log_probs.exp() * self.log_probs).sum(-1)

    def kl(self, other: Self) -> Tensor:
        return (self.log_probs.exp() * (self.log_probs - other.log_probs)).sum(-1)


class Bernoulli(Distribution):
    """For MultiBinary actions."""

    def __init__(self, logits: Tensor) -> None:
        self.logits = logits

    @staticmethod
    def noise(generator: np.random.Generator, shape: tuple[int, ...]) -> NDArray[Any]:
        return generator.logistic(size=shape)

    def sample(self, noise: Tensor) -> Tensor:
        return (self.logits + noise > 0).to(self.logits.dtype)

    def log_prob(self, actions: Tensor) -> Tensor:
        return (actions * self.logits - softplus(self.logits)).sum(-1)

    def entropy(self) -> Tensor:
        return -self.log_prob(self.logits.sigmoid())

    def kl(self, other: Self) -> Tensor:
        probabilities = self.logits.sigmoid()
        return self.log_prob(probabilities) - other.log_prob(probabilities)
