"""Make sure that something trains each parameter that a user's loss depends on."""

import inspect
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from typing import Any

import torch
from torch import Tensor, nn

from benchsuite.compile import Live, outside
from benchsuite.compile.internals import node_number
from benchsuite.errors import BadInput
from benchsuite.learning.learner import Learner
from benchsuite.learning.targets import Target
from benchsuite.saving.holdings.kinds import PLAIN, attributes_of, is_transparent


class Ownership:
    def __init__(self, algorithm: Any, learners: list[Learner]) -> None:
        self.algorithm = algorithm
        self.learners = learners
        self.networks: dict[str, nn.Module] = {}
        self.reached: dict[str, set[int]] = defaultdict(set)  # the ids of the parameters that each loss depends on
        self.cleared: dict[int, Tensor] = {}
        self.entrusted: dict[str, tuple[Tensor, Tensor]] = {}  # to a user's optimizer, with their first values

    def check(self, learner: Learner, loss: Tensor, first_node: int) -> None:
        with outside():
            trained = {id(parameter) for other in self.learners for parameter in other.parameters}
            for leaf in _leaves(loss, first_node):
                if id(leaf) in trained:
                    self.reached[learner.name].add(id(leaf))
                elif id(leaf) not in self.cleared:
                    self._clear(leaf)

    def keep(self, *names: str) -> None:
        """These attributes hold networks to which other built-in parts refer."""
        self.networks |= {name: getattr(self.algorithm, name) for name in names}

    def check_networks(self) -> None:
        for name, network in self.networks.items():
            if getattr(self.algorithm, name) is not network:
                raise BadInput(
                    f"self.{name} was replaced, but acting, bootstrapping and targets keep to the first. Give your "
                    "network as the setting actor.module or critic.module or in make_critics(), or reset it in place."
                )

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
                "trains. Give it to a learner in __init__, with self.add_learner(...) or a learner's include(...), or "
                "detach or freeze it. A learner owns the tensors that it was given, so reset those in place."
            )
        self.cleared[id(leaf)] = leaf

    def doubts(self) -> list[str]:
        """At the end of a run."""
        for name, (now, first) in self.entrusted.items():
            if torch.equal(now, first):
                return [f"{name} never changed, though a loss uses it. Its optimizer needs a backward pass of its own."]
        idle = [learner.name for learner in self.learners if not learner.has_run]
        if self.algorithm.compiler.checked and 0 < len(idle) < len(self.learners):
            return [f"The {name} learner never took a step. Call its step(self.batch) in update()." for name in idle]
        used = set().union(*self.reached.values())
        for learner in self.learners:
            missed = used - self.reached.get(learner.name, used)
            for parameter in (parameter for parameter in learner.parameters if id(parameter) in missed):
                path = _name(parameter, _held(self.algorithm))
                return [
                    f"{path} belongs to the {learner.name} learner, but only another loss uses it. So it can't learn."
                ]
        return []


def _leaves(loss: Tensor, first_node: int) -> Iterator[Tensor]:
    """The tensors that its gradient would reach."""
    waiting: list[Any] = [loss.grad_fn]
    seen = {None}
    while waiting:
        node = waiting.pop()
        if node not in seen:
            seen.add(node)
            if node_number(node) < first_node:
                raise BadInput(
                    "A loss uses a tensor that was computed from parameters before the loss began, so it is out of "
                    "date after a step. Compute it inside the loss, or detach it."
                )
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
    if isinstance(value, Ownership | Learner | Live | type) or not is_transparent(type(value)):
        return []
    parameters = value.named_parameters() if isinstance(value, nn.Module) else []
    return [(f".{name}", item) for name, item in (*parameters, *attributes_of(value).items())]
