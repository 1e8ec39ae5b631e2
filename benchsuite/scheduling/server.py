"""The warm server. It imports heavy libraries once and forks a worker per task.

It is a fresh interpreter that never runs the user's script, so that script needs no `__main__` guard.
When the scheduler goes, however it goes, the server kills every worker and follows.
"""

import gc
import os
import resource
import shutil
import signal
import socket
import sys
import traceback
from contextlib import suppress
from importlib import import_module
from multiprocessing.connection import Client, Connection, wait
from typing import Any, NoReturn

from benchsuite.scheduling.worker import die_with_parent, pin, redirect_output, work


def kill_group(leader: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, signal.SIGKILL)


def serve(scheduler: Connection) -> None:
    address, sys.path[:], sys.argv[:], preload = scheduler.recv()
    gc.disable()  # imports make many objects and little garbage
    for module in preload:
        import_module(module)
    gc.freeze()  # else a worker's first collection would copy every page that it shares with the server
    gc.enable()

    alarm, bell = socket.socketpair()
    bell.setblocking(False)
    signal.set_wakeup_fd(bell.fileno(), warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    signal.signal(signal.SIGTERM, lambda *_: None)  # the scheduler decides how to stop
    children: dict[int, int] = {}
    try:
        while True:
            ready = wait([scheduler, alarm])
            if alarm in ready:
                alarm.recv(4096)
                while children and (ended := os.wait4(-1, os.WNOHANG))[0]:
                    child, status, usage = ended
                    kill_group(child)  # whatever the task left behind
                    growth = usage.ru_maxrss - resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
                    scheduler.send(("exited", children.pop(child), (os.waitstatus_to_exitcode(status), growth)))
            if scheduler in ready:
                key, request = scheduler.recv()
                if (child := os.fork()) == 0:
                    signal.set_wakeup_fd(-1)
                    for inherited in (scheduler, alarm, bell):
                        inherited.close()
                    become_worker(address, key, **request)
                with suppress(OSError):  # both sides set the group, so neither can be too late
                    os.setpgid(child, child)
                children[child] = key
                scheduler.send(("forked", key, child))
    finally:
        for child in children:
            kill_group(child)
        shutil.rmtree(os.path.dirname(address), ignore_errors=True)


def become_worker(address: str, key: int, cores: Any, command: Any, environment: Any, output: Any) -> NoReturn:
    try:
        os.setpgid(0, 0)
        die_with_parent()
        for number in (signal.SIGCHLD, signal.SIGTERM):
            signal.signal(number, signal.SIG_DFL)
        pin(cores)
        os.environ.update(environment)
        if command:
            redirect_output(output)
            os.execv(command[0], command)
        # Forked workers would otherwise all draw the same "random" numbers.
        if numpy_random := sys.modules.get("numpy.random"):
            numpy_random.seed()
        if torch := sys.modules.get("torch"):
            torch.default_generator.seed()
        work(Client(address), key)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)


def main() -> None:
    signal.signal(signal.SIGUSR2, signal.SIG_IGN)  # a cluster's warning to the scheduler may reach all its processes
    with suppress(EOFError, ConnectionError):
        serve(Connection(int(sys.argv[1])))
    os._exit(0)  # tearing down torch takes half a second
