"""The steps of the `torch.optim` classes of these names, with all state in tensors so that they can be recorded."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from torch import Tensor

from benchsuite.compile.internals import fused_adam, fused_adamw
from benchsuite.experiment.settings import Network
from benchsuite.saving.state import Stateful


class Optimizer(Stateful, ABC):
    """Gradients and moments are flat vectors, in the order of `parameters`."""

    usual_decay = 0.0

    def __init__(self, parameters: Sequence[Tensor], settings: Network) -> None:
        self._parameters = parameters
        self._settings = settings
        self._sizes = [parameter.numel() for parameter in parameters]
        self.steps = parameters[0].new_zeros(len(parameters), requires_grad=False)

    def step(self, gradient: Tensor, rate: Tensor) -> None:
        """Clip the gradient, and move the parameters that are not frozen."""
        limit = self._settings.max_grad_norm
        if limit is not None:
            norm = gradient.dot(gradient).sqrt()
            gradient = gradient * (limit / (norm + 1e-6)).clamp(max=1)
        self.steps.add_(self.steps.new_tensor([parameter.requires_grad for parameter in self._parameters]))
        start = 0
        for index, (parameter, size) in enumerate(zip(self._parameters, self._sizes)):
            place = slice(start, start + size)
            start += size
            if parameter.requires_grad:
                weights = parameter.detach().view(-1)
                self.move(weights, gradient[place], rate, self.decay_of(parameter), place, self.steps[index])

    def decay_of(self, parameter: Tensor) -> float:
        if parameter.ndim == 0:  # a temperature or a multiplier, which is no weight
            return 0.0
        return self.usual_decay if self._settings.weight_decay is None else self._settings.weight_decay

    def new_moment(self) -> Tensor:
        return self.steps.new_zeros(sum(self._sizes))

    @abstractmethod
    def move(self, weights: Tensor, gradient: Tensor, rate: Tensor, decay: float, place: slice, steps: Tensor) -> None:
        """One parameter, whose moments lie at `place`."""


def _decayed(gradient: Tensor, weights: Tensor, decay: float) -> Tensor:
    return gradient + decay * weights if decay else gradient


class SGD(Optimizer):
    def move(self, weights: Tensor, gradient: Tensor, rate: Tensor, decay: float, place: slice, steps: Tensor) -> None:
        weights -= rate * _decayed(gradient, weights, decay)


class RMSprop(Optimizer):
    def __init__(self, parameters: Sequence[Tensor], settings: Network) -> None:
        super().__init__(parameters, settings)
        self.square = self.new_moment()

    def move(self, weights: Tensor, gradient: Tensor, rate: Tensor, decay: float, place: slice, steps: Tensor) -> None:
        gradient = _decayed(gradient, weights, decay)
        square = self.square[place].lerp_(gradient * gradient, 0.01)
        weights -= rate * gradient / (square.sqrt() + self._settings.epsilon)


class Adam(Optimizer):
    """https://arxiv.org/abs/1412.6980, by the one-pass kernel behind `torch.optim.Adam(fused=True)`."""

    kernel = staticmethod(fused_adam)

    def __init__(self, parameters: Sequence[Tensor], settings: Network) -> None:
        super().__init__(parameters, settings)
        self.mean = self.new_moment()
        self.square = self.new_moment()

    def move(self, weights: Tensor, gradient: Tensor, rate: Tensor, decay: float, place: slice, steps: Tensor) -> None:
        first, second = self._settings.betas
        self.kernel(
            [weights], [gradient], [self.mean[place]], [self.square[place]], [], [steps], lr=rate, beta1=first,
            beta2=second, weight_decay=decay, eps=self._settings.epsilon, amsgrad=False, maximize=False,
        )  # fmt: skip


class AdamW(Adam):
    """https://arxiv.org/abs/1711.05101."""

    kernel = staticmethod(fused_adamw)
    usual_decay = 0.01


OPTIMIZERS: dict[str, type[Optimizer]] = {"adam": Adam, "adamw": AdamW, "rmsprop": RMSprop, "sgd": SGD}
