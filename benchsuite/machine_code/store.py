"""Keep compiled code between processes. Whatever goes wrong here only costs the time to compile again."""

import fcntl
import hashlib
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from benchsuite.scheduling.turns import keeping_turn
from benchsuite.scheduling.worker import announce

DIGEST = hashlib.sha256().digest_size


def kept(name: str, make: Callable[[], bytes]) -> bytes:
    """What `make` gave under this name before, or gives now. Processes that ask at once wait for the first."""
    for folder in cache_folders():
        if content := _read(folder / name):
            return content
        with ExitStack() as stack:
            try:
                stack.enter_context(locked(folder / name))
            except OSError:
                continue
            if content := _read(folder / name):
                return content
            announce("Compiling benchsuite's kernels for this processor. This takes some seconds, and happens once.")
            content = make()
            with suppress(OSError):
                _write(folder / name, content)
            return content
    announce("Compiling benchsuite's kernels. To keep them for next time, set XDG_CACHE_HOME to a writable folder.")
    return make()


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Wait for whoever else is making this file."""
    with open(f"{path}.lock", "w") as lock, keeping_turn():
        with suppress(OSError):  # some network file systems have no locks
            fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def cache_folders() -> Iterator[Path]:
    """The user's cache, and then a temporary folder. The code will be run, so nobody else may be able to write it."""
    cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    temporary = os.environ.get("TMPDIR") or "/tmp"
    for folder in filter(Path.is_absolute, [Path(cache, "benchsuite"), Path(temporary, f"benchsuite-{os.getuid()}")]):
        try:
            folder.mkdir(0o700, parents=True, exist_ok=True)
            facts = folder.lstat()
        except OSError:
            continue
        if facts.st_uid == os.getuid() and (folder.stat().st_mode & 0o022) == 0:
            yield folder


def _read(path: Path) -> bytes | None:
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    digest, content = stored[:DIGEST], stored[DIGEST:]
    return content if hashlib.sha256(content).digest() == digest else None


def _write(path: Path, content: bytes) -> None:
    """A reader that meets half of it finds the digest wrong, and waits for the lock."""
    path.write_bytes(hashlib.sha256(content).digest() + content)
