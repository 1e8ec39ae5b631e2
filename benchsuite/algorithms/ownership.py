"""Make sure that something trains each parameter that a user's loss depends on."""

import inspect
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any

import torch
from torch import Tensor, nn

from benchsuite.errors import BadInput
from benchsuite.learning.batches import RowMap, RowMean
from benchsuite.learning.losses import LossGradient
from benchsuite.nn.networks import Target, Weights
from benchsuite.saving.holdings.kinds import PLAIN, attributes_of, is_transparent


class Ownership:
    def __init__(self, algorithm: Any) -> None:
        self.algorithm = algorithm
        self.trained: list[Weights] = []
        self.cleared: dict[int, Tensor] = {}
        self.entrusted: dict[str, tuple[Tensor, Tensor]] = {}  # to a user's optimizer, with their first values

    def check(self, loss: Tensor) -> None:
        with torch._C._DisableTorchDispatch(), torch._C.DisableTorchFunction():  # this is no part of a recording
            places = {id(item): weights.vector for weights in self.trained for item in weights.parameters}
            frozen = [item for weights in self.trained for item in weights.parameters if not item.requires_grad]
            if frozen:
                name = _name(frozen[0], _held(self.algorithm))
                raise BadInput(
                    f"{name} was frozen, but a built-in optimizer can't skip one of its parameters. "
                    "Detach its output in the loss, or zero its gradient with a hook."
                )
            for leaf in _leaves(loss):
                vector = places.get(id(leaf))
                is_trained = vector is not None and 0 <= leaf.data_ptr() - vector.data_ptr() <= vector.nbytes
                if not is_trained and id(leaf) not in self.cleared:
                    self._clear(leaf)

    def _clear(self, leaf: Tensor) -> None:
        held = list(_held(self.algorithm))
        name = _name(leaf, held)
        if name is None and not isinstance(leaf, nn.Parameter):
            return  # made within the loss, as for a gradient penalty
        optimizers = [value for _, value in held if isinstance(value, torch.optim.Optimizer)]
        targets = [value for _, value in held if isinstance(value, Target)]
        groups = [group["params"] for optimizer in optimizers for group in optimizer.param_groups]
        if any(item is leaf for group in groups for item in group):
            self.entrusted[str(name)] = leaf, leaf.detach().clone()
        elif not any(item is leaf for target in targets for item in target.module.parameters()):
            raise BadInput(
                f"A loss depends on {name or f'a parameter of the shape {tuple(leaf.shape)}'}, which no optimizer "
                "trains: the built-in ones own only the tensors that they were made with, so change those in place. "
                "Train another with a torch optimizer of your own, or detach or freeze it if it should stay as it is."
            )
        self.cleared[id(leaf)] = leaf

    def doubts(self) -> list[str]:
        """At the end of a run."""
        for name, (now, first) in self.entrusted.items():
            if torch.equal(now, first):
                return [f"{name} never changed, though a loss uses it. Its optimizer needs a backward pass of its own."]
        return []


def _leaves(loss: Tensor) -> Iterator[Tensor]:
    """The tensors that its gradient would reach."""
    waiting: list[Any] = [loss.grad_fn]
    seen = {None}
    while waiting:
        node = waiting.pop()
        if node not in seen:
            seen.add(node)
            waiting += [earlier for earlier, _ in node.next_functions]
            if hasattr(node, "variable"):
                yield node.variable


def _held(algorithm: Any) -> Iterator[tuple[str, Any]]:
    """All that it holds, each by its shortest name."""
    waiting, seen = deque([("self", algorithm)]), set()
    for kind in type(algorithm).__mro__:
        methods = [member for member in vars(kind).values() if inspect.isfunction(member)]
        for namespace in (vars(kind), *(method.__globals__ for method in methods[:1])):
            trainable = Tensor | nn.Module | torch.optim.Optimizer
            waiting += [(name, value) for name, value in namespace.items() if isinstance(value, trainable)]
    while waiting:
        path, value = waiting.popleft()
        if id(value) not in seen:
            seen.add(id(value))
            yield path, value
            waiting += [(path + step, part) for step, part in _parts(value) if type(part) not in PLAIN]


def _name(tensor: Tensor, held: Iterable[tuple[str, Any]]) -> str | None:
    return next((path for path, value in held if value is tensor), None)


def _parts(value: Any) -> Iterable[tuple[str, Any]]:
    if isinstance(value, dict):
        return [(f"[{key!r}]", item) for key, item in value.items() if isinstance(key, str | int)]
    if isinstance(value, list | tuple | deque):
        return [(f"[{index}]", item) for index, item in enumerate(value)]
    if isinstance(value, Ownership | LossGradient | RowMap | RowMean | type) or not is_transparent(type(value)):
        return []
    parameters = value.named_parameters() if isinstance(value, nn.Module) else []
    return [(f".{name}", item) for name, item in (*parameters, *attributes_of(value).items())]
