"""Run a function as a program where that is shown to give the same."""

import sys
from collections.abc import Callable
from typing import Any

from numpy.typing import NDArray
from torch import Tensor

from benchsuite.compile.guards import Guards
from benchsuite.compile.program import replay
from benchsuite.compile.purity import record_pure
from benchsuite.compile.recording import Untraceable, record

Program = Callable[[], NDArray[Any]]


def make_program(function: Callable[[], Tensor], traced: bool = True, checked: bool | Guards = True) -> Program:
    """`function` as a replayed graph where that is possible, else run eagerly.

    Only a function that no code of a user's can enter or alter may go without being `checked`. Given guards, it adds
    its own to them, and the caller must drop the program when they fail.
    """
    if not traced:
        return lambda: function().detach().cpu().numpy()
    try:
        if isinstance(checked, Guards):
            return replay(record_pure(function, checked))
        return _Guarded(function) if checked else replay(record(function))
    except Untraceable as reason:
        return _untraced(function, reason)


def _untraced(function: Callable[[], Tensor], reason: Untraceable) -> Program:
    note(f"A part of this run is not traced, because {reason}. It runs eagerly.", topic="untraced")
    return make_program(function, traced=False)


class _Guarded:
    """A program that is recorded again whenever a Python value that it read has changed."""

    def __init__(self, function: Callable[[], Tensor]) -> None:
        self.function = function
        self.trace()

    def trace(self) -> None:
        self.guards = Guards()
        self.program: Program = replay(record_pure(self.function, self.guards))

    def __call__(self) -> NDArray[Any]:
        if not self.guards.hold():
            try:
                self.trace()
            except Untraceable as reason:
                self.program, self.guards = _untraced(self.function, reason), Guards()
        return self.program()


_told: set[str] = set()


def note(message: str, topic: str | None = None) -> None:
    """Tell the user, once per topic."""
    if (topic or message) not in _told:
        _told.add(topic or message)
        print(message, file=sys.stderr, flush=True)
