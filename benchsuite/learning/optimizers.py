"""Optimizers on a flat vector, without the bookkeeping of `torch.optim`, which costs more than a small step."""

import math
from abc import ABC, abstractmethod

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from benchsuite.saving.state import Stateful


class Optimizer(Stateful, ABC):
    """The same steps as the `torch.optim` class of that name, after `clip_grad_norm_`."""

    def __init__(self, weights: Tensor, epsilon: float, max_norm: float | None) -> None:
        self.steps = 0
        self._weights, self._epsilon, self._max_norm = weights, epsilon, max_norm

    def step(self, gradient: NDArray[np.float32], rate: float) -> None:
        """It may change `gradient`."""
        self.steps += 1
        if self._max_norm is not None and (scale := self._max_norm / (math.sqrt(gradient.dot(gradient)) + 1e-6)) < 1:
            gradient *= scale
        self.descend(torch.from_numpy(gradient).to(self._weights.device), rate)

    @abstractmethod
    def descend(self, gradient: Tensor, rate: float) -> None: ...


class SGD(Optimizer):
    def descend(self, gradient: Tensor, rate: float) -> None:
        self._weights.sub_(gradient, alpha=rate)


class RMSprop(Optimizer):
    def __init__(self, weights: Tensor, epsilon: float, max_norm: float | None) -> None:
        super().__init__(weights, epsilon, max_norm)
        self.square = torch.zeros_like(weights)

    def descend(self, gradient: Tensor, rate: float) -> None:
        self.square.lerp_(gradient * gradient, 0.01)
        self._weights.addcdiv_(gradient, self.square.sqrt().add_(self._epsilon), value=-rate)


class Adam(Optimizer):
    """https://arxiv.org/abs/1412.6980, by the one-pass kernel behind `torch.optim.Adam(fused=True)`."""

    def __init__(self, weights: Tensor, epsilon: float, max_norm: float | None) -> None:
        super().__init__(weights, epsilon, max_norm)
        self.mean, self.square = torch.zeros_like(weights), torch.zeros_like(weights)
        self._count = weights.new_zeros(())

    def descend(self, gradient: Tensor, rate: float) -> None:
        torch._fused_adam_(
            [self._weights], [gradient], [self.mean], [self.square], [], [self._count.fill_(self.steps)],
            lr=rate, beta1=0.9, beta2=0.999, weight_decay=0.0, eps=self._epsilon, amsgrad=False, maximize=False,
        )  # fmt: skip


OPTIMIZERS: dict[str, type[Optimizer]] = {"adam": Adam, "rmsprop": RMSprop, "sgd": SGD}
