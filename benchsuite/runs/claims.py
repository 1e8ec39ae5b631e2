"""One process at a time may hold a file: a POSIX lock, which ends with its holder, and a token that proves it later."""

import fcntl
import os
import time
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Self

import psutil

from benchsuite.errors import BadInput

LOCAL_LOCKS = {"nolock", "local_lock=all", "local_lock=posix", "localflock", "noflock"}

# A process doesn't see its own POSIX locks, and loses them when it closes any descriptor of the file.
_held: set[tuple[int, str]] = set()


class Claimed(Exception):
    """Another process holds it."""


class Claim:
    def __init__(self, path: Path, wait: bool = False) -> None:
        self.path, self.wait = path, wait
        self.key = os.getpid(), str(path)

    def __enter__(self) -> Self:
        if self.key in _held and not self.wait:
            raise Claimed(self.path)
        self.descriptor, self.token = os.open(self.path, os.O_RDWR | os.O_CREAT, 0o666), uuid.uuid4().bytes
        try:
            for _ in range(3):  # a reader may hold the lock for a moment
                with suppress(BlockingIOError, PermissionError):
                    fcntl.lockf(self.descriptor, fcntl.LOCK_EX | (0 if self.wait else fcntl.LOCK_NB))
                    break
                time.sleep(0.003)
            else:
                raise Claimed(self.path)
            os.pwrite(self.descriptor, self.token, 0)
        except BaseException:
            os.close(self.descriptor)
            raise
        _held.add(self.key)
        return self

    def __exit__(self, *_: object) -> None:
        _held.discard(self.key)
        os.close(self.descriptor)

    def holds(self) -> bool:
        """False if the file was removed, or if another node took it over while this one was cut off."""
        try:
            return (
                os.path.samestat(os.fstat(self.descriptor), self.path.stat())
                and os.pread(self.descriptor, 16, 0) == self.token
            )
        except OSError:
            return False


def is_claimed(path: Path) -> bool:
    if (os.getpid(), str(path)) in _held:
        return True
    try:
        with open(path, "rb") as file:
            try:
                fcntl.lockf(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except (BlockingIOError, PermissionError):
                return True
    except FileNotFoundError:
        pass
    return False


def check_shared_locks(folder: Path) -> None:
    mounts = [mount for mount in psutil.disk_partitions(all=True) if folder.resolve().is_relative_to(mount.mountpoint)]
    for mount in sorted(mounts, key=lambda mount: len(mount.mountpoint))[-1:]:
        if options := LOCAL_LOCKS & set(mount.opts.split(",")):
            raise BadInput(
                f"{mount.mountpoint} is mounted with {min(options)}, so nodes would not see each other's claims. "
                "Choose another log_dir."
            )
