"""Inside a task's process: fetch the task from the scheduler, run it, and send back how it ended."""

import ctypes
import faulthandler
import os
import pickle
import signal
import sys
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any, NamedTuple, NoReturn

import cloudpickle

from benchsuite.scheduling import mpi
from benchsuite.scheduling.task import GPUFault, Retold, TryLater, full_name
from benchsuite.scheduling.turns import keeping_turn

LIBC = ctypes.CDLL(None)
PR_SET_PDEATHSIG = 1
REPORT_INTERVAL = 0.2

listener: Callable[[dict[str, Any]], None] | None = None
_next_report = 0.0


def report(**progress: Any) -> None:
    """Tell the scheduler that this task is making progress, and optionally how much. It is cheap to call often."""
    global _next_report
    if listener and (progress or time.monotonic() > _next_report):
        _next_report = time.monotonic() + REPORT_INTERVAL
        listener(progress)


def announce(message: str) -> None:
    """Tell the user, whose display does not show what a worker prints."""
    print(message, file=sys.stderr, flush=True)
    with keeping_turn():  # a module that is being imported may call this
        report(note=message, steps=0)


def die_with_parent() -> None:
    if sys.platform == "linux":
        LIBC.prctl(PR_SET_PDEATHSIG, signal.SIGKILL)


def pin(cpus: Any) -> None:
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, cpus)


def redirect_output(path: str | None) -> None:
    """By descriptor, so that what C libraries and child processes print is caught too."""
    if path is not None:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(path, "ab") as file:
            os.dup2(file.fileno(), 1)
            os.dup2(file.fileno(), 2)


class Ending(NamedTuple):
    kind: str  # done, failed, died, stopped or later
    detail: Any = None  # the value, or the error as text
    raised: tuple[str, ...] = ()  # as in Outcome


def attempt(function: Callable[[], Any]) -> Ending:
    """Call a function, and return how it ended."""
    try:
        return Ending("done", function())
    except TryLater:
        return Ending("later")
    except (Exception, SystemExit) as error:
        return ending_by(error)


def ending_by(error: BaseException) -> Ending:
    text = "".join(traceback.format_exception(error))
    if isinstance(error, Retold):
        text = str(error)
        error = error.error
    elif isinstance(error, SystemExit):
        text += f"The task called exit({error.code!r}) instead of returning."
    # A rank may notice that another was killed before the scheduler does.
    died = isinstance(error, MemoryError | GPUFault) or mpi.is_error(error)
    return Ending("died" if died else "failed", text, tuple(map(full_name, type(error).__mro__)))


def work(connection: Connection, key: int) -> NoReturn:
    """The whole life of a worker or a rank."""
    global listener
    rank, ranks = 0, 1

    def interrupt(*_: Any) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)  # nothing may interrupt the cleaning up
        if rank == 0:  # the others carry on, or rank 0 could wait for them in a collective for ever
            raise KeyboardInterrupt

    def run() -> bytes | None:
        nonlocal rank, ranks
        connection.send(("hello", key))
        cores, output, payload = connection.recv()
        ranks = len(cores)
        redirect_output(output)
        rank = mpi.join(ranks).rank if ranks > 1 else 0
        pin([cores[rank]])
        faulthandler.enable()
        signal.signal(signal.SIGTERM, interrupt)
        connection.send(("started", (rank, os.getpid())))
        function, kwargs = pickle.loads(payload)
        value = function(**kwargs)
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        return cloudpickle.dumps(value) if rank == 0 else None

    try:
        listener = lambda progress: connection.send(("progress", progress))  # noqa: E731
        try:
            ending = attempt(run)
        except KeyboardInterrupt:
            ending = Ending("stopped")
        with suppress(OSError, ValueError):  # a full disk must not hide the ending
            sys.stdout.flush()
        LIBC.fflush(None)
        connection.send(("ended", ending))
        if ranks > 1 and ending.kind == "done":
            sys.modules["mpi4py.MPI"].Finalize()
    finally:
        os._exit(0)
