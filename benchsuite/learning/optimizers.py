"""The steps of the `torch.optim` classes of these names, with all state in tensors so that they can be recorded."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

from torch import Tensor

from benchsuite.compile.internals import fused_adam, fused_adamw
from benchsuite.experiment.settings import Network
from benchsuite.saving.state import Stateful


@dataclass(frozen=True)
class Part:
    """One parameter, flat, with what its step needs."""

    weights: Tensor
    gradient: Tensor
    place: slice  # of its moments
    steps: Tensor
    decay: float

    def slope(self, excess: Tensor | None) -> Tensor:
        """The gradient, clipped and with weight decay."""
        gradient = self.gradient if excess is None else self.gradient / excess
        return gradient + self.decay * self.weights if self.decay else gradient


class Optimizer(Stateful, ABC):
    """Gradients and moments are flat vectors, in the order of `parameters`."""

    usual_decay = 0.0

    def __init__(self, parameters: Sequence[Tensor], settings: Network) -> None:
        self._parameters = parameters
        self._settings = settings
        self._sizes = [parameter.numel() for parameter in parameters]
        self.steps = parameters[0].new_zeros(len(parameters), requires_grad=False)

    def step(self, gradient: Tensor, rate: Tensor) -> None:
        """Clip the gradient, which it may change, and move the parameters that are not frozen."""
        limit = self._settings.max_grad_norm
        excess = None if limit is None else ((gradient.dot(gradient).sqrt() + 1e-6) / limit).clamp(min=1)
        self.steps.add_(self.steps.new_tensor([parameter.requires_grad for parameter in self._parameters]))
        parts = []
        start = 0
        for parameter, size, steps in zip(self._parameters, self._sizes, self.steps):
            place = slice(start, start + size)
            start += size
            if parameter.requires_grad:
                parts.append(Part(parameter.detach().view(-1), gradient[place], place, steps, self.decay_of(parameter)))
        self.move_all(parts, rate, excess)

    def move_all(self, parts: list[Part], rate: Tensor, excess: Tensor | None) -> None:
        for part in parts:
            self.move(part, rate, excess)

    def decay_of(self, parameter: Tensor) -> float:
        if parameter.ndim == 0:  # a temperature or a multiplier, which is no weight
            return 0.0
        return self.usual_decay if self._settings.weight_decay is None else self._settings.weight_decay

    def new_moment(self) -> Tensor:
        return self.steps.new_zeros(sum(self._sizes))

    @abstractmethod
    def move(self, part: Part, rate: Tensor, excess: Tensor | None) -> None:
        """Clipping divides the gradient by `excess`."""


class SGD(Optimizer):
    def move(self, part: Part, rate: Tensor, excess: Tensor | None) -> None:
        part.weights.sub_(rate * part.slope(excess))


class RMSprop(Optimizer):
    def __init__(self, parameters: Sequence[Tensor], settings: Network) -> None:
        super().__init__(parameters, settings)
        self.square = self.new_moment()

    def move(self, part: Part, rate: Tensor, excess: Tensor | None) -> None:
        slope = part.slope(excess)
        square = self.square[part.place].lerp_(slope * slope, 0.01)
        part.weights.sub_(rate * slope / (square.sqrt() + self._settings.epsilon))


class Adam(Optimizer):
    """https://arxiv.org/abs/1412.6980, by the one-pass kernel behind `torch.optim.Adam(fused=True)`."""

    kernel = staticmethod(fused_adam)

    def __init__(self, parameters: Sequence[Tensor], settings: Network) -> None:
        super().__init__(parameters, settings)
        self.mean = self.new_moment()
        self.square = self.new_moment()

    def move(self, part: Part, rate: Tensor, excess: Tensor | None) -> None:
        self._move_together([part], rate, excess)

    def move_all(self, parts: list[Part], rate: Tensor, excess: Tensor | None) -> None:
        if self.steps.is_cpu:
            super().move_all(parts, rate, excess)
            return
        for decay in dict.fromkeys(part.decay for part in parts):  # one parameter would keep a GPU nearly idle
            self._move_together([part for part in parts if part.decay == decay], rate, excess)

    def _move_together(self, parts: list[Part], rate: Tensor, excess: Tensor | None) -> None:
        first, second = self._settings.betas
        self.kernel(
            [part.weights for part in parts], [part.gradient for part in parts],
            [self.mean[part.place] for part in parts], [self.square[part.place] for part in parts],
            [], [part.steps for part in parts],
            lr=rate, beta1=first, beta2=second, weight_decay=parts[0].decay, eps=self._settings.epsilon,
            amsgrad=False, maximize=False, grad_scale=excess,
        )  # fmt: skip


class AdamW(Adam):
    """https://arxiv.org/abs/1711.05101."""

    kernel = staticmethod(fused_adamw)
    usual_decay = 0.01


OPTIMIZERS: dict[str, type[Optimizer]] = {"adam": Adam, "adamw": AdamW, "rmsprop": RMSprop, "sgd": SGD}
