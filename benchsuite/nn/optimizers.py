"""Optimizers on a flat vector. Whatever changes between steps is a tensor, so one trace serves all steps."""

import math
from abc import ABC, abstractmethod
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor

from benchsuite.data.state import Stateful
from benchsuite.nn.tracing import make_program


class Optimizer(Stateful, ABC):
    """The same steps as the `torch.optim` class of that name, after `clip_grad_norm_`."""

    def __init__(self, weights: Tensor, epsilon: float, max_norm: float | None, traced: bool = True) -> None:
        self.steps = 0
        self.mean, self.square = torch.zeros_like(weights), torch.zeros_like(weights)
        self._weights, self._epsilon, self._max_norm = weights, epsilon, max_norm
        self._gradient, self._scalars = torch.zeros(len(weights)), torch.ones(2)
        self._inputs = self._gradient.numpy(), self._scalars.numpy()
        self._program = make_program(self._descend, traced)

    def step(self, gradient: NDArray[Any], rate: float) -> None:
        self.steps += 1
        self._inputs[0][:] = gradient
        self._inputs[1][0], self._inputs[1][1] = self.scalars(rate)
        self._program()

    def _descend(self) -> Tensor:
        gradient, (rate, epsilon) = self._gradient.to(self._weights.device), self._scalars.to(self._weights.device)
        if self._max_norm is not None:
            gradient = gradient * (self._max_norm / (gradient.dot(gradient).sqrt() + 1e-6)).clamp(max=1)
        return self._weights.sub_(rate * self.direction(gradient, epsilon))[
            :1
        ]  # nobody reads it, and from a GPU it is copied

    def scalars(self, rate: float) -> tuple[float, float]:
        """This step's rate and epsilon."""
        return rate, self._epsilon

    @abstractmethod
    def direction(self, gradient: Tensor, epsilon: Tensor) -> Tensor: ...


class SGD(Optimizer):
    def direction(self, gradient: Tensor, epsilon: Tensor) -> Tensor:
        return gradient


class RMSprop(Optimizer):
    def direction(self, gradient: Tensor, epsilon: Tensor) -> Tensor:
        self.square.mul_(0.99).add_(gradient.square(), alpha=0.01)
        return gradient / (self.square.sqrt() + epsilon)


class Adam(Optimizer):
    """https://arxiv.org/abs/1412.6980"""

    def scalars(self, rate: float) -> tuple[float, float]:
        # Both bias corrections fold into the two scalars, which spares two passes over the vector.
        correction = math.sqrt(1 - 0.999**self.steps)
        return rate * correction / (1 - 0.9**self.steps), self._epsilon * correction

    def direction(self, gradient: Tensor, epsilon: Tensor) -> Tensor:
        self.mean.mul_(0.9).add_(gradient, alpha=0.1)
        self.square.mul_(0.999).add_(gradient.square(), alpha=0.001)
        return self.mean / (self.square.sqrt() + epsilon)


OPTIMIZERS: dict[str, type[Optimizer]] = {"adam": Adam, "rmsprop": RMSprop, "sgd": SGD}
