"""A learner: some modules, the loss that trains them, and an optimizer."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any

import torch
from torch import Tensor, nn

from benchsuite.compile import Untraceable, is_recording, trusted
from benchsuite.compile.internals import next_node_number
from benchsuite.errors import BadInput, NotFinite
from benchsuite.experiment.settings import Network
from benchsuite.learning.context import Context
from benchsuite.learning.optimizers import OPTIMIZERS
from benchsuite.learning.sharing import PerSample, mean_over
from benchsuite.learning.table import Rows, Table
from benchsuite.nn.batch import Batch
from benchsuite.nn.modes import training
from benchsuite.saving.state import Stateful

Trainable = nn.Module | Tensor


class Learner(Stateful):
    """Make it with `Algorithm.add_learner`."""

    not_saved = ("_context", "_inspect", "_settings", "_step", "_gradient_step", "_totals", "_totals_array")

    def __init__(
        self,
        name: str,
        loss: PerSample,
        trained: Sequence[Trainable],
        settings: Network,
        context: Context,
        inspect: Callable[["Learner", Tensor, int], None] | None,
    ) -> None:
        """`inspect` sees each loss that torch computes, with the number of the first node made for it."""
        self._name = name
        self._loss = loss
        self._settings = settings
        self._context = context
        self._inspect = inspect
        self._modules: list[nn.Module] = []
        self._parameters: list[Tensor] = []
        self.include(*trained)
        self.rate = torch.tensor(settings.lr, dtype=torch.float64)
        self.gradients = torch.zeros((), dtype=torch.long)  # how many it has computed
        self._totals = torch.zeros(2, device=context.setup.settings.device)  # of losses and gradients; a NaN stays
        self._totals_array = self._totals.numpy() if self._totals.is_cpu else None
        self._step = context.step(f"the {name} loss", self._descend)
        self._gradient_step = context.step(f"the {name} loss's gradient", self._whole_gradient)

    @property
    def name(self) -> str:
        return self._name

    @property
    def parameters(self) -> list[Tensor]:
        return self._parameters

    @property
    def has_run(self) -> bool:
        return bool(self.gradients)

    def include(self, *trained: Trainable) -> None:
        """Train these too, by the same loss and settings. Call it in `__init__`."""
        if self._context.compiler.epoch:
            raise BadInput("Add learners and their modules in __init__, so that a resumed run has them too.")
        for item in trained:
            if not isinstance(item, Trainable):
                raise BadInput(f"The {self._name} learner can train torch modules and parameters, but not {item!r}.")
            if type(item) is Tensor and not item.requires_grad:
                raise BadInput(f"The {self._name} learner can't train a plain tensor. Make it a torch.nn.Parameter.")
            if isinstance(item, nn.Module):
                self._modules.append(item.to(self._context.setup.settings.device).eval())
            for parameter in item.parameters() if isinstance(item, nn.Module) else [item]:
                self._adopt(parameter)
        if not self._parameters:
            raise BadInput(f"The {self._name} learner has nothing to train: no parameter requires a gradient.")
        self.optimizer = OPTIMIZERS[self._settings.optimizer](self._parameters, self._settings)

    def _adopt(self, parameter: Tensor) -> None:
        if not parameter.requires_grad or any(parameter is other for other in self._parameters):
            return
        if nn.parameter.is_lazy(parameter) or parameter.dtype != torch.float32 or not parameter.is_leaf:
            raise BadInput(
                f"The {self._name} learner needs float32 parameters. Call a lazy module once before you add it."
            )
        parameter.data = parameter.data.to(self._context.setup.settings.device).contiguous()
        self._parameters.append(parameter)

    @trusted
    def step(self, batch: Table, mini_batches: Iterable[Rows] | None = None) -> None:
        """One gradient step on the whole batch, or one on each of its `mini_batches`."""
        if not isinstance(batch, Table):
            raise BadInput(f"A learner steps on self.batch, not on {batch!r}. To add a field, use self.batch.fill().")
        if mini_batches is None:
            self._step(batch, None)
            return
        if is_recording():
            raise Untraceable("it chooses mini-batches")
        for alike in _in_one_go(mini_batches, batch.rows):
            batch.queue(alike)
            self._step(batch, len(alike[0]), times=len(alike))

    def _descend(self, batch: Table, rows: int | None) -> None:
        gradient = self._logged_gradient(batch.whole() if rows is None else batch.next_mini_batch(rows))[:-1]
        rate = self._context.clock.schedule(self.rate, 0) if self._settings.anneal_lr else self.rate.float()
        self.optimizer.step(gradient, rate)

    @trusted
    def gradient(self, batch: Table) -> tuple[Tensor, Tensor]:
        """The flat gradient and the loss, without a step."""
        result = self._gradient_step(batch)
        assert result is not None
        return result[:-1].clone(), result[-1].clone()

    def _whole_gradient(self, batch: Table) -> Tensor:
        return self._logged_gradient(batch.whole())

    def _logged_gradient(self, batch: Batch) -> Tensor:
        """Over all ranks, followed by the loss."""
        with training(*self._modules):
            result = mean_over(batch, self._gradient_and_loss, self._loss, self._context.setup.ranks)
        self._context.metrics.log(f"loss/{self._name}", result[-1])
        gradient, loss = result[:-1], result[-1]
        size = gradient.dot(gradient) if self._settings.max_grad_norm else gradient.sum()  # clipping needs the former
        self._totals.add_(torch.stack([loss, loss + size]))
        self.gradients.add_(1)
        return result

    def _gradient_and_loss(self, batch: Batch) -> Tensor:
        with torch.enable_grad():
            first_node = next_node_number()
            losses = self._loss(batch)
            if not isinstance(losses, Tensor) or losses.numel() not in (1, len(batch)):
                found = f"has the shape {tuple(losses.shape)}" if isinstance(losses, Tensor) else f"is {losses!r}"
                raise BadInput(
                    f"A loss must be a tensor with a number per sample, or one in all. For {len(batch)} samples the "
                    f"{self._name} loss {found}."
                )
            if self._inspect:
                self._inspect(self, losses, first_node)
            loss = losses.mean()
            return torch.cat([self.slope(loss), loss.detach().float().reshape(1)])

    def slope(self, scalar: Tensor, create_graph: bool = False) -> Tensor:
        """The flat gradient of `scalar`, which is 0 for frozen parameters."""
        moving = [parameter for parameter in self._parameters if parameter.requires_grad]
        if moving and not scalar.requires_grad:
            raise BadInput(f"The {self._name} loss depends on no parameter. Is it detached, or under no_grad?")
        found = torch.autograd.grad(scalar, moving, create_graph=create_graph, materialize_grads=True) if moving else ()
        pieces = iter(found)
        return torch.cat(
            [(next(pieces) if item.requires_grad else torch.zeros_like(item)).reshape(-1) for item in self._parameters]
        )

    def weights(self) -> Tensor:
        """A flat copy."""
        return torch.cat([parameter.detach().reshape(-1) for parameter in self._parameters])

    def set_weights(self, weights: Tensor) -> None:
        pieces = weights.split([parameter.numel() for parameter in self._parameters])
        for parameter, piece in zip(self._parameters, pieces):
            parameter.detach().copy_(piece.view_as(parameter))

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"thawed": [parameter.requires_grad for parameter in self._parameters]}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict({name: value for name, value in state.items() if name != "thawed"})
        for parameter, is_thawed in zip(self._parameters, state.get("thawed", ())):
            parameter.requires_grad_(is_thawed)

    def check_finite(self, steps: int) -> None:
        totals = self._totals.numpy(force=True) if self._totals_array is None else self._totals_array
        if not math.isfinite(totals[1]):
            when = f"at step {steps}" if self._totals.is_cpu else f"by step {steps}"
            if math.isfinite(totals[0]):
                raise NotFinite(f"The gradient of the {self._name} loss is not finite {when}.")
            raise NotFinite(f"The {self._name} loss is not finite ({totals[0]}) {when}.")


def _in_one_go(mini_batches: Iterable[Rows], most: int) -> Iterator[list[Rows]]:
    """Stretches of one size that hold at most `most` rows. A generator may act between its items, so it gives one."""
    if not isinstance(mini_batches, Sequence):
        for rows in mini_batches:
            yield from _in_one_go([rows], most)
        return
    for size, stretch in groupby(mini_batches, len):
        if not 0 < size <= most:
            raise BadInput(f"A mini-batch must have from 1 to {most} rows, not {size}.")
        alike = list(stretch)
        for first in range(0, len(alike), most // size):
            yield alike[first : first + most // size]
