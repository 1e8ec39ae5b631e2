"""One process at a time may hold a file, whether or not its file system shares locks between hosts.

On one host a POSIX lock decides, which ends with its holder. Between hosts a lease does: an empty file beside the
locked one, which names its host and is touched while its holder lives. A claimant makes its lease first and looks for
others second, so of two claimants at least one sees the other and gives way.
"""

import errno
import fcntl
import os
import random
import socket
import threading
import time
import uuid
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Self

import psutil

from benchsuite.runs.digests import digest

RENEWAL_SECONDS = 10.0
LEASE_SECONDS = 120.0  # NFS may show a file's time a minute late
BOOT_ID = Path("/proc/sys/kernel/random/boot_id")
NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)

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
        refusals = 0
        while True:
            try:
                self._release = self._take()
                return self
            except Claimed:
                refusals += 1  # a reader may hold the lock for a moment, and two claimants may both give way
                if refusals >= 3 and not self.wait:
                    raise
            longest_pause = min(0.005 * refusals, 1)
            time.sleep(random.SystemRandom().uniform(0.5, 1) * longest_pause)

    def __exit__(self, *_: object) -> None:
        self._release.close()

    def _take(self) -> ExitStack:
        """Returns what ends the claim."""
        with ExitStack() as stack:
            descriptor = os.open(self.path, os.O_RDWR | os.O_CREAT, 0o666)
            stack.callback(os.close, descriptor)
            scope = _lock(descriptor, fcntl.LOCK_EX)
            self.lease = self.path.with_name(f"{self.path.name}.{scope}.{uuid.uuid4().hex[:12]}")
            stack.callback(self._drop_lease)
            with open(self.lease, "xb") as lease_file:
                now = os.fstat(lease_file.fileno()).st_mtime  # by the clock that dates the other leases
            others = [lease for lease in _leases(self.path) if lease != self.lease]
            if any(_is_live(lease, scope, now) for lease in others):
                raise Claimed(self.path)
            for lease in others:
                lease.unlink(missing_ok=True)  # a holder that was only cut off will miss it, and stop

            released = threading.Event()
            stack.callback(released.set)
            threading.Thread(target=self._keep_renewing, args=[released], daemon=True).start()
            stack.callback(_held.discard, self.key)
            _held.add(self.key)
            return stack.pop_all()

    def _keep_renewing(self, released: threading.Event) -> None:
        while not released.wait(RENEWAL_SECONDS):
            self.holds()

    def _drop_lease(self) -> None:
        with suppress(OSError):  # then it runs out
            self.lease.unlink()

    def holds(self) -> bool:
        """Renew the lease. False if it was removed, or if another host took over while this one was cut off."""
        try:
            os.utime(self.lease)
        except OSError:
            return False
        return True


def is_claimed(path: Path) -> bool:
    if (os.getpid(), str(path)) in _held:
        return True
    try:
        with open(path, "rb") as file:
            scope = _lock(file.fileno(), fcntl.LOCK_SH)
        return any(_is_live(lease, scope, time.time()) for lease in _leases(path))
    except Claimed:
        return True
    except FileNotFoundError:
        return False


def _lock(descriptor: int, kind: int) -> str:
    """Lock a file or raise Claimed. Returns a name for the processes that are sure to see this lock.

    Those share this kernel and this mount. A file system doesn't tell whether its locks reach further.
    """
    try:
        fcntl.lockf(descriptor, kind | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        raise Claimed from None
    except OSError as error:
        if error.errno not in NO_LOCKS:
            raise
        return uuid.uuid4().hex[:16]
    boot = BOOT_ID.read_text() if BOOT_ID.exists() else psutil.boot_time()
    scope = (socket.gethostname(), boot, os.fstat(descriptor).st_dev)
    return digest(scope)


def _leases(path: Path) -> list[Path]:
    return [path.with_name(name) for name in os.listdir(path.parent) if name.startswith(f"{path.name}.")]


def _is_live(lease: Path, scope: str, now: float) -> bool:
    if f".{scope}." in lease.name:
        return False  # its holder would have kept us from the lock
    try:
        return now - lease.stat().st_mtime < LEASE_SECONDS
    except FileNotFoundError:
        return False
