"""The scheduler's side of its workers: start them through the warm server, and follow each to its end."""

import os
import pickle
import selectors
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from multiprocessing.connection import Connection, Pipe
from typing import Any

import psutil

from benchsuite.scheduling import mpi
from benchsuite.scheduling.server import kill_group
from benchsuite.scheduling.task import Task

ONE_THREAD = {f"{pool}_NUM_THREADS": "1" for pool in ("OMP", "OPENBLAS", "MKL", "BLIS", "NUMEXPR", "NUMBA")} | {
    "VECLIB_MAXIMUM_THREADS": "1"
}
STOP_GRACE = 7.0  # seconds that a task gets to save its work
EXIT_GRACE = 2.0  # seconds that a finished task's processes get to exit
MAXRSS_UNIT = 1 if sys.platform == "darwin" else 1024


@dataclass(eq=False)
class Attempt:
    """One try of a task. The first thing that goes wrong decides its `ending`."""

    task: Task
    cores: tuple[int, ...]
    payload: bytes
    gpu: str | None = None
    started: float = field(default_factory=time.monotonic)
    heard: float = field(default_factory=time.monotonic)
    kill_at: float = float("inf")
    group: int | None = None  # the process group
    leader: int | None = None  # rank 0's process
    connections: dict[Connection, int | None] = field(default_factory=dict)  # -> rank
    joined: int = 0  # ranks that have got through MPI's start
    output_offset: int = 0  # where this attempt's part of the task's output begins
    finished: set[int | None] = field(default_factory=set)
    ending: str | None = None  # done, failed, died, stopped or later
    detail: Any = None  # the pickled value, or the error
    raised: tuple[str, ...] = ()  # as in Outcome
    peak_memory: int = 0  # of one rank

    @property
    def is_starting_mpi(self) -> bool:
        return self.task.ranks > 1 and self.joined < self.task.ranks

    def end(self, ending: str, detail: Any, within: float, raised: tuple[str, ...] = ()) -> None:
        if self.ending is None or (ending == "done" and self.ending == "stopped"):
            self.ending, self.detail, self.raised = ending, detail, raised
        self.kill_at = min(self.kill_at, time.monotonic() + within)

    def interrupt(self, ending: str, detail: str | None) -> None:
        """Ask the task to save its work and leave."""
        if self.ending is None:
            self.end(ending, detail, STOP_GRACE if self.leader else 0)
            if self.leader:
                with suppress(ProcessLookupError):
                    os.kill(self.leader, signal.SIGTERM)

    def memory(self) -> int:
        """Bytes that the task's processes hold now, files aside."""
        total = 0
        with suppress(psutil.Error):
            if self.group:
                top = psutil.Process(self.group)
                for process in [top, *top.children(recursive=True)] if self.task.ranks > 1 else [top]:
                    usage = process.memory_info()
                    total += usage.rss - getattr(usage, "shared", 0)
        return total


def describe_exit(who: str, code: int) -> tuple[str, str]:
    if code >= 0:
        return "failed", f"{who} exited with code {code} before the task returned."
    hint = " That is how the system ends a process when memory runs out." if code == -signal.SIGKILL else ""
    name = signal.Signals(-code).name if -code in signal.Signals.__members__.values() else "a signal"
    return "died", f"{who} was killed by {name} (signal {-code}, {signal.strsignal(-code)}).{hint}"


class Processes:
    """Workers and ranks talk to it over a Unix socket in a private folder, so nothing listens on the network."""

    def __init__(self, preload: Iterable[str], on_progress: Callable[[Task, dict[str, Any]], None]) -> None:
        self.preload, self.on_progress = list(preload), on_progress
        self.attempts: dict[int, Attempt] = {}
        self.keys = count()
        self.selector = selectors.PollSelector()
        self.server: subprocess.Popen[bytes] | None = None

    def _start_server(self) -> None:
        # Not TMPDIR, because a socket's path may have only about 100 bytes.
        self.address = os.path.join(tempfile.mkdtemp(prefix="benchsuite-", dir="/tmp"), "socket")
        self.listener = socket.socket(socket.AF_UNIX)
        self.listener.bind(self.address)
        self.listener.listen(1024)
        self.control, remote = Pipe()
        self.server = subprocess.Popen(
            [sys.executable, "-P", "-c", "from benchsuite.scheduling.server import main; main()", str(remote.fileno())],
            env={"PYTHONHASHSEED": "0", **os.environ, **ONE_THREAD, "PYTHONUNBUFFERED": "1"},
            stdin=subprocess.DEVNULL,
            pass_fds=[remote.fileno()],
            start_new_session=True,  # Ctrl-C reaches the scheduler alone, which stops tasks in order
        )
        remote.close()
        self.control.send((self.address, sys.path, sys.argv, self.preload))
        self.selector.register(self.control, selectors.EVENT_READ)
        self.selector.register(self.listener, selectors.EVENT_READ)

    def start(self, attempt: Attempt) -> None:
        if self.server is None:
            self._start_server()
        key, task = next(self.keys), attempt.task
        self.attempts[key] = attempt
        if task.ranks > 1 and task.output:
            with suppress(OSError):
                attempt.output_offset = os.path.getsize(task.output)
        command, environment = mpi.rank_command(task.ranks, self.address, key) if task.ranks > 1 else (None, {})
        environment |= {"CUDA_VISIBLE_DEVICES": attempt.gpu} if attempt.gpu else {}
        request = {"cores": attempt.cores, "command": command, "environment": environment, "output": _output(task)}
        with suppress(ConnectionError):  # a dead server shows at the next wait
            self.control.send((key, request))

    def wait(self, timeout: float) -> list[Attempt]:
        """Handle what happens within `timeout` seconds, and return the attempts that are over."""
        over: list[Attempt] = []
        for selected, _ in self.selector.select(timeout):
            if selected.fileobj is self.listener:
                self.selector.register(Connection(self.listener.accept()[0].detach()), selectors.EVENT_READ)
            elif selected.fileobj is self.control:
                over += self._hear_server()
                break  # that may have closed connections which are in this list
            else:
                assert isinstance(selected.fileobj, Connection)
                self._hear_worker(selected.fileobj, selected.data)
        now = time.monotonic()
        for attempt in self.attempts.values():
            task = attempt.task
            if attempt.group and task.time_limit and now > attempt.started + task.time_limit:
                attempt.interrupt("failed", f"The task passed its time limit of {task.time_limit:g} s.")
            if attempt.group and attempt.is_starting_mpi and now > attempt.started + mpi.START_LIMIT:
                attempt.end("failed", mpi.describe_hang(mpi.START_LIMIT), 0)
            if attempt.leader and task.stall_limit and now > attempt.heard + task.stall_limit:
                attempt.interrupt("died", f"The task stalled: it made no progress for {task.stall_limit:g} s.")
                attempt.end("died", None, EXIT_GRACE)
            if attempt.group and now >= attempt.kill_at:
                kill_group(attempt.group)
        return over

    def _hear_server(self) -> list[Attempt]:
        try:
            event, key, detail = self.control.recv()
        except (EOFError, ConnectionError):
            assert self.server is not None
            _, error = describe_exit("The process that forks the workers", self.server.wait())
            lost = list(self.attempts.values())
            for attempt in lost:
                attempt.end("died", error, 0)
            self.close()
            return lost
        attempt = self.attempts[key]
        if event == "forked":
            attempt.group, attempt.started = detail, time.monotonic()
            return []
        code, growth = detail
        for connection in list(attempt.connections):
            while connection in attempt.connections and connection.poll():
                self._hear_worker(connection, attempt)
            if connection in attempt.connections:
                self._hang_up(connection, attempt)
        attempt.peak_memory = max(attempt.peak_memory, growth * MAXRSS_UNIT)
        attempt.end(*describe_exit("The MPI launcher" if attempt.task.ranks > 1 else "The process", code), 0)
        if attempt.is_starting_mpi and attempt.ending in ("failed", "died") and attempt.task.output:
            attempt.detail = mpi.with_output(attempt.detail, attempt.task.output, attempt.output_offset)
        return [self.attempts.pop(key)]

    def _hear_worker(self, connection: Connection, attempt: Attempt | None) -> None:
        try:
            event, detail = connection.recv()
            if event == "path":
                return connection.send((sys.path, sys.argv))
            if event == "hello":
                attempt = self.attempts[detail]
                attempt.connections[connection] = None
                self.selector.modify(connection, selectors.EVENT_READ, attempt)
                return connection.send((attempt.cores, _output(attempt.task), attempt.payload))
        except (EOFError, OSError, KeyError, pickle.UnpicklingError):
            if attempt and attempt.task.ranks > 1 and attempt.connections[connection] not in attempt.finished:
                attempt.end("died", f"Rank {attempt.connections[connection]} was killed.", 0)
            return self._hang_up(connection, attempt)
        if attempt is None:
            return None
        rank = attempt.connections[connection]
        attempt.heard = time.monotonic()
        if event == "started":
            attempt.joined += 1
            attempt.connections[connection] = detail[0]
            attempt.leader = detail[1] if detail[0] == 0 else attempt.leader
        elif event == "progress":
            self.on_progress(attempt.task, detail)
        elif event == "exited":
            attempt.peak_memory = max(attempt.peak_memory, detail[1] * MAXRSS_UNIT)
            if rank is None and detail[0] > 0:
                attempt.end("failed", f"MPI did not start (exit code {detail[0]}). {mpi.MISMATCH}", 0)
            elif rank not in attempt.finished:
                who = "A rank that was starting MPI" if rank is None else f"Rank {rank}"
                attempt.end(*describe_exit(who, detail[0]), 0)
        elif detail.kind == "done":
            attempt.finished.add(rank)
            attempt.payload = detail.detail if rank == 0 else attempt.payload  # every rank has its task by now
            if len(attempt.finished) == attempt.task.ranks:
                attempt.end("done", attempt.payload, EXIT_GRACE)
        else:  # the other ranks may be waiting for this one, so they are killed at once
            prefix = f"On rank {rank}:\n" if attempt.task.ranks > 1 and rank is not None else ""
            attempt.end(detail.kind, detail.detail and prefix + detail.detail, 0, detail.raised)
        return None

    def _hang_up(self, connection: Connection, attempt: Attempt | None) -> None:
        self.selector.unregister(connection)
        connection.close()
        if attempt:
            del attempt.connections[connection]
            if attempt.task.ranks > 1 and attempt.ending == "done" and not attempt.connections and mpi.is_bundled():
                attempt.end("done", None, 0)  # with its ranks gone, that launcher would only sleep for two seconds

    def close(self) -> None:
        """Kill whatever still runs."""
        if self.server is not None:
            for attempt in self.attempts.values():
                if attempt.group:
                    kill_group(attempt.group)
            self.attempts.clear()
            self.server.kill()
            self.server.wait()
            self.server = None
            for registered in list(self.selector.get_map().values()):
                self.selector.unregister(registered.fileobj).fileobj.close()  # type: ignore[union-attr]
            shutil.rmtree(os.path.dirname(self.address), ignore_errors=True)


def _output(task: Task) -> str | None:
    return None if task.output is None else os.path.abspath(task.output)
