"""Tasks that share a process. They take turns, and each keeps its own output, progress and ending."""

import os
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import cloudpickle

from benchsuite.scheduling import worker
from benchsuite.scheduling.task import Task
from benchsuite.scheduling.turns import current_player, give_way, kept_apart, take_turns

Member = tuple[bytes, str | None]  # a pickled call, and the file for its output


class Pack(Task):
    """What the scheduler hears of it names a `member`, and holds that one's `progress` or its `ending`."""

    def __init__(self, tasks: dict[int, Task], payloads: dict[int, bytes]) -> None:
        self.size = len(tasks)
        members = {
            index: (payloads[index], None if task.output is None else os.path.abspath(task.output))
            for index, task in tasks.items()
        }
        super().__init__(
            [task.id for task in tasks.values()],
            run_members,
            {"members": members},
            time_limit=_summed([task.time_limit for task in tasks.values()]),
            stall_limit=_summed([task.stall_limit for task in tasks.values()]),
            memory=sum(task.memory for task in tasks.values()),
            gpu=any(task.gpu for task in tasks.values()),
        )


def _summed(limits: list[float | None]) -> float | None:
    return None if None in limits else sum(filter(None, limits))


def run_members(members: dict[int, Member]) -> None:
    send = worker.listener
    assert send is not None
    indices: dict[object, int] = {}
    inherited = os.dup(1), os.dup(2)

    def listen(progress: dict[str, Any]) -> None:
        send({"member": indices[current_player()], "progress": progress})
        give_way()

    def run(index: int, payload: bytes, output: str | None) -> None:
        indices[current_player()] = index
        _print_to(inherited)
        ending = worker.attempt(partial(_call, payload, output))
        send({"member": index, "ending": ending})

    worker.listener = listen
    try:
        take_turns([partial(run, index, *member) for index, member in members.items()])
    finally:
        worker.listener = send


def _call(payload: bytes, output: str | None) -> bytes:
    worker.redirect_output(output)
    own = os.dup(1), os.dup(2)

    def set_output_aside() -> Callable[[], None]:
        _flush()
        return partial(_print_to, own)

    try:
        with kept_apart(set_output_aside):
            function, kwargs = pickle.loads(payload)
            return bytes(cloudpickle.dumps(function(**kwargs)))
    finally:
        _flush()


def _flush() -> None:
    with suppress(OSError, ValueError):
        sys.stdout.flush()
    worker.LIBC.fflush(None)


def _print_to(descriptors: tuple[int, int]) -> None:
    os.dup2(descriptors[0], 1)
    os.dup2(descriptors[1], 2)
