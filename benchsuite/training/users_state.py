"""The state of a user's algorithm or callback."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

from torch import nn

from benchsuite.algorithms.base import Algorithm
from benchsuite.errors import BadInput
from benchsuite.nn.extras import Extras
from benchsuite.saving.holdings import Holdings
from benchsuite.saving.holdings.kinds import PLAIN
from benchsuite.saving.state import built_in_attributes, is_built_in, restore_values, save_values
from benchsuite.training.migrations import upgraded_state


def refuse_unsaved(reasons: list[str]) -> None:
    if reasons:
        raise BadInput(
            f"A checkpoint can't hold {reasons[0]}, so this run could not resume. If it holds nothing that changes "
            "results, name the attribute in its class: not_saved = ('name',). Otherwise keep its state as data, or "
            "save it in state_dict and set it in load_state_dict."
        )


class UsersState:
    """An object's attributes, and what its own `state_dict` adds."""

    def __init__(self, owner: Any, skipped: Collection[str] = (), foreign: Mapping[str, Any] | None = None) -> None:
        self.owner = owner
        self.holdings = Holdings(owner, skipped, foreign)
        loaders = [
            vars(kind)["load_state_dict"]
            for kind in type(owner).__mro__
            if "load_state_dict" in vars(kind) and not is_built_in(kind)
        ]
        self.is_extended = bool(loaders)
        self.tended = {name for loader in loaders for name in loader.__code__.co_names}
        """Attributes that the user's code brings back, so that they need not be savable."""

    def capture(self) -> dict[str, Any]:
        return self.holdings.capture(**{"state_dict()": self.owner.state_dict()} if self.is_extended else {})

    def unsaved(self) -> list[str]:
        return [reason for name, reason in self.capture()["unsaved"].items() if name not in self.tended]

    def restore(self, state: dict[str, Any]) -> list[str]:
        """Returns what is lost."""
        tended = [reason for name, reason in state["unsaved"].items() if name in self.tended]
        lost, more = self.holdings.restore(state)
        if more:
            self.owner.load_state_dict(more["state_dict()"])
        return [reason for reason in lost if reason not in tended]

    def restore_public(self, state: dict[str, Any]) -> None:
        """From a checkpoint that has only public plain attributes, and what `state_dict` added."""
        own = vars(self.owner)
        is_plain = {name: name not in own or bool(save_values({name: own[name]})) for name in state}
        restore_values(own, {name: saved for name, saved in state.items() if is_plain[name]})
        self.owner.load_state_dict(state)


class AlgorithmState:
    """The built-in state, with that of a user's subclass and what the networks hold beyond their weights."""

    def __init__(self, algorithm: Algorithm) -> None:
        self.algorithm = algorithm
        self.own: UsersState | None = None
        self.modules = Extras({}, {})
        if algorithm.compiler.checked:
            built_in = built_in_attributes(type(algorithm))
            seen = {id(algorithm)}
            held = {name: value for name, value in vars(algorithm).items() if name in built_in}
            parts = dict(part for name, value in held.items() for part in _parts(value, name, seen))
            self.own = UsersState(algorithm, built_in - {"settings"}, parts)
            self.modules = Extras({path: part for path, part in parts.items() if isinstance(part, nn.Module)}, parts)

    def holdings(self) -> list[Holdings]:
        return [self.own.holdings, *self.modules.holdings.values()] if self.own else []

    def capture(self) -> dict[str, Any]:
        state = {"algorithm": Algorithm.state_dict(self.algorithm)}
        if self.own:
            state["own"] = self.own.capture()
            state["modules"] = self.modules.capture()
        return state

    def restore(self, state: dict[str, Any]) -> list[str]:
        """Returns what is lost."""
        built_in = upgraded_state(state["algorithm"])
        Algorithm.load_state_dict(self.algorithm, built_in)
        if self.own is None:
            return []
        if "own" not in state:
            self.own.restore_public(built_in)
            return []
        return self.own.restore(state["own"]) + self.modules.restore(state["modules"])


def _parts(value: Any, path: str, seen: set[int]) -> Iterator[tuple[str, Any]]:
    """A built-in object and all that is in it, which a user's attributes may refer to."""
    if type(value) in PLAIN or id(value) in seen:
        return
    seen.add(id(value))
    yield path, value
    inner: list[tuple[str, Any]] = []
    if isinstance(value, nn.Module):
        inner = [*value.named_children(), *value.named_parameters(recurse=False), *value.named_buffers(recurse=False)]
    elif is_built_in(type(value)) and not isinstance(value, type):
        inner = list(getattr(value, "__dict__", {}).items())
    for name, part in inner:
        yield from _parts(part, f"{path}.{name}", seen)
