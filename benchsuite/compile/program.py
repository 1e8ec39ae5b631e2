"""Turn a recording into a program: tables of instructions, with calls of Python between them where there must be."""

import ctypes
import threading
from collections.abc import Callable
from itertools import groupby
from typing import Any

from numpy.typing import NDArray

from benchsuite.compile.calls import as_numpy, needs_python, python_call
from benchsuite.compile.graph import Graph, Step
from benchsuite.compile.instructions import Table
from benchsuite.compile.kernels.library import library
from benchsuite.compile.kernels.maps import BAD_INDEX
from benchsuite.compile.lowering import lower
from benchsuite.compile.memory import allocate
from benchsuite.compile.passes import drop_copies, drop_repeats, drop_unused
from benchsuite.compile.recording import Recording, outside
from benchsuite.compile.tiling import choose_kernels, fuse_relu


class _Compiled:
    """Steps that run without the interpreter."""

    def __init__(self, steps: list[Step]) -> None:
        self.table, self.walk = Table(steps), library().walk
        self.times = ctypes.c_int64.from_buffer(self.table.words.data)
        self.address = ctypes.c_void_p(self.table.words.ctypes.data)

    def run(self, times: int = 1) -> None:
        self.times.value = times
        if status := self.walk(self.address):
            raise IndexError("an index is out of range") if status == BAD_INDEX else RuntimeError("ZeroDivisionError")


class Program:
    """Reads its live tensors, does its work, and returns an array that the next call may overwrite."""

    def __init__(self, graph: Graph, recording: Recording) -> None:
        self.steps = graph.steps
        self._live = recording.live  # which must outlive the addresses in the tables
        self._result = as_numpy(graph.result) if graph.result else None
        self._lock = threading.Lock()  # a second thread would meet addresses and indices in mid-change
        self._parts: list[Callable[[], object]] = []
        self._whole: Callable[[int], None] = self._run_parts
        for is_python, group in groupby(graph.steps, needs_python):
            steps = list(group)
            if is_python:
                self._parts += map(python_call, steps)
            elif len(steps) == len(graph.steps):
                self._whole = _Compiled(steps).run
            else:
                self._parts.append(_Compiled(steps).run)

    def _run_parts(self, times: int) -> None:
        for _ in range(times):
            for part in self._parts:
                part()

    def __call__(self, times: int = 1) -> NDArray[Any] | None:
        with self._lock:
            self._whole(times)
        return self._result

    def __reduce__(self) -> Any:
        raise TypeError("a program can't be copied, since it holds addresses")


def replay(recording: Recording) -> Program:
    with outside():
        graph = lower(recording)
        for rewrite in (drop_unused, drop_repeats, choose_kernels, fuse_relu, drop_copies, allocate):
            rewrite(graph)
        return Program(graph, recording)
