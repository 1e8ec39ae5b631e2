"""Work for the scheduler's tests, in a module that workers import quickly."""

import os
import time

import psutil


def span(seconds):
    began = time.monotonic()
    time.sleep(seconds)
    return began, time.monotonic(), os.sched_getaffinity(0), os.getpid()


def gathered():
    from mpi4py import MPI

    own = psutil.Process()
    family = [own, *own.parents()[:2]]  # the rank, its watcher and the launcher
    return MPI.COMM_WORLD.allgather(
        (os.sched_getaffinity(0), [item for process in family for item in process.net_connections("inet")])
    )


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.02)
    return value
