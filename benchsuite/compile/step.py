"""Run a function of tensors as a program, where that is shown to give what eager torch gives."""

import sys
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, TypeVar

import torch
from numpy import ndarray
from numpy.typing import NDArray
from torch import Tensor

from benchsuite.collector import collector_paused
from benchsuite.compile.compiler import Compiler
from benchsuite.compile.gpu.cuda import download
from benchsuite.compile.gpu.program import GraphProgram, checked_graph
from benchsuite.compile.guards import Live
from benchsuite.compile.program import Program, replay
from benchsuite.compile.purity import Proof, examined
from benchsuite.compile.recording import Recording, Untraceable, is_recording, outside, record
from benchsuite.compile.rows import couples_rows
from benchsuite.ranks import Ranks
from benchsuite.scheduling.turns import current_player

Value = TypeVar("Value")
CALLS_PER_RECORDING = 32  # eager calls that take as long as examining and recording a function again
FREE_RECORDINGS = 4  # in an epoch
MOST_FORMS = 8  # of one step in a run, each of which is recorded


@dataclass(eq=False)
class _Trace:
    """A program, and all that must be as it was when the program was recorded."""

    proof: Proof | None
    conditions: list[tuple[Callable[[], Any], Any]] = field(default_factory=list)
    splits: list[bool] = field(default_factory=list)
    program: Callable[[int], NDArray[Any] | Tensor | None] = lambda times: None
    epoch: int = -1  # in which it last ran

    def applies(self) -> bool:
        for read, value in self.conditions:  # noqa: SIM110 (a generator takes three times as long)
            if read() != value:
                return False
        return True


_open: list[_Trace] = []


def live(array: NDArray[Any]) -> Tensor:
    """A tensor on the array's memory, which a program reads afresh at each call."""
    if not is_recording():
        return torch.from_numpy(array)
    with outside():
        return torch.from_numpy(array)


def condition(read: Callable[[], Value]) -> Value:
    """A Python value that takes few different values. A step gets a program for each."""
    value = read()
    if _open:
        _open[-1].conditions.append((read, value))
    return value


def watch(namespace: dict[str, Any], name: str) -> None:
    """Guard an entry that the examination can't see being read."""
    if _open and _open[-1].proof:
        _open[-1].proof.values.entry(namespace, name)


def can_split(on_rows: Callable[[int], Callable[[], Tensor]], rows: int, length: int) -> bool:
    """Whether a function that is being recorded is shown to treat each row by itself, and to have no effect."""
    if not _open:
        return False
    trace = _open[-1]

    def probe(count: int) -> Callable[[], Tensor]:
        return examined(on_rows(count), Proof()) if trace.proof else on_rows(count)

    with outside():
        try:
            trace.splits.append(not couples_rows(probe, rows, length))
        except Exception:  # it works only on the real number of rows, or else the real call will tell
            trace.splits.append(False)
    return trace.splits[-1]


class Step(Live):
    """A function that may change tensors in place. Inside another step it becomes a part of that one's program.

    If it exchanges anything between ranks, all of `ranks` must call it together.
    """

    def __init__(
        self, name: str, function: Callable[..., Tensor | None], compiler: Compiler, ranks: Ranks | None = None
    ) -> None:
        self._name = name
        self._function = function
        self._compiler = compiler
        self._ranks = ranks or Ranks()
        self._traces: dict[tuple[Hashable, ...], list[_Trace]] = {}
        self._epoch = -1
        self._calls = 0
        self._changes = 0

    def __call__(self, *arguments: Hashable, times: int = 1) -> Tensor | None:
        """Each set of arguments gets a program. The next call may overwrite the result."""
        trace = self._trace_for(arguments, times)
        if trace is None:
            return self._eagerly(arguments, times)
        result = trace.program(times)
        return torch.from_numpy(result) if isinstance(result, ndarray) else result

    def array(self, *arguments: Hashable) -> NDArray[Any]:
        """The result of one call, for NumPy code."""
        trace = self._trace_for(arguments, 1)
        result = trace.program(1) if trace else self._function(*arguments)
        assert result is not None
        return result if isinstance(result, ndarray) else download(result)

    def _eagerly(self, arguments: tuple[Hashable, ...], times: int) -> Tensor | None:
        for _ in range(times):
            result = self._function(*arguments)
        return result

    def _trace_for(self, arguments: tuple[Hashable, ...], times: int) -> _Trace | None:
        if is_recording() or self._compiler.runs_eagerly(self._name):
            return None
        for trace in self._traces.get(arguments, ()):
            if trace.applies():
                return self._rechecked(trace, arguments, times) if trace.proof else trace
        return self._rechecked(None, arguments, times) if self._compiler.checked else self._record(arguments)

    def _rechecked(self, trace: _Trace | None, arguments: tuple[Hashable, ...], times: int) -> _Trace | None:
        epoch = self._compiler.epoch
        if self._epoch != epoch:  # counted by epoch, so that a resumed run decides the same
            self._epoch = epoch
            self._calls = self._changes = 0
        holds = bool(trace and trace.proof and self._compiler.holds(trace.proof))
        if self._ranks.any(not holds):
            if trace:
                self._traces[arguments].remove(trace)
                self._changes += not holds and trace.epoch == epoch
            trace = self._record(arguments)
        if trace:
            trace.epoch = epoch
        self._calls += times
        return trace

    def _record(self, arguments: tuple[Hashable, ...]) -> _Trace | None:
        trace = _Trace(Proof() if self._compiler.checked else None)
        objection = self._objection(trace, lambda: self._function(*arguments))
        if trace.proof:
            objection = objection or self._too_many_forms(trace, arguments)
            objection = _agreed(self._ranks.all((objection, trace.splits)))
        self._compiler.has_recorded(None if objection else trace.proof)
        if objection:
            self._compiler.eager.append(self._name)
            note(f"{self._name[0].upper()}{self._name[1:]} runs eagerly, because {objection}.")
            return None
        self._traces.setdefault(arguments, []).insert(0, trace)
        return trace

    def _too_many_forms(self, trace: _Trace, arguments: tuple[Hashable, ...]) -> str | None:
        sizes = [argument for argument in arguments if isinstance(argument, int)]
        branches = [value for _, value in trace.conditions if isinstance(value, bool)]
        forms = self._compiler.forms.setdefault(self._name, [])
        if sizes + branches not in forms:
            forms.append(sizes + branches)
        return "it takes too many sizes or branches for tracing to pay" if len(forms) > MOST_FORMS else None

    def _objection(self, trace: _Trace, function: Callable[[], Tensor | None]) -> str | None:
        if self._changes > FREE_RECORDINGS + self._calls / CALLS_PER_RECORDING:
            return "it reads a Python value that changes too often for tracing to pay"
        try:
            with collector_paused():
                trace.program = self._program(_recorded(trace, function), function)
        except Untraceable as reason:
            return str(reason)
        return None

    def _program(self, recording: Recording, function: Callable[[], Tensor | None]) -> Program | GraphProgram:
        compiler = self._compiler
        if compiler.device == "cpu" or not recording.on_gpu:
            return replay(recording)
        with compiler.untraced():
            return checked_graph(recording, function, compiler.device)


def _recorded(trace: _Trace, function: Callable[[], Tensor | None]) -> Recording:
    _open.append(trace)
    try:
        return record(examined(function, trace.proof) if trace.proof else function)
    finally:
        _open.pop()


def _agreed(by_rank: list[tuple[str | None, list[bool]]]) -> str | None:
    """Ranks must exchange the same things in the same order."""
    for objection, splits in by_rank:
        if objection:
            return objection
        if splits != by_rank[0][1]:
            return "it does not do the same on all ranks"
    return None


_told: set[tuple[object, str]] = set()


def note(message: str) -> None:
    """Tell the user, once."""
    told = current_player(), message  # each run of a pack has its own output
    if told not in _told:
        _told.add(told)
        print(message, file=sys.stderr, flush=True)
