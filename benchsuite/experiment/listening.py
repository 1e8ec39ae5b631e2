"""Hear what this process opens, lists, imports and looks up. Python's audit events cost nothing in between."""

import glob
import importlib
import os
import sys
import threading
import types
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, partial
from itertools import pairwise, takewhile
from typing import Any, Protocol

from benchsuite.envs.installed import is_installed
from benchsuite.scheduling.turns import kept_apart

Frame = types.FrameType
SOURCE_READERS = ("importlib", "_frozen_importlib", "zipimport", "linecache", "tokenize")
GO_BETWEENS = ("os", "posixpath", "genericpath", "pathlib", "glob", "collections", "_collections_abc", "subprocess")


class Listener(Protocol):
    def wants(self, frame: Frame) -> bool: ...
    def reads(self, path: str, frame: Frame) -> None: ...
    def lists(self, pattern: str, frame: Frame) -> None: ...
    def looks_for(self, path: str) -> None: ...
    def misses(self, module: str) -> None: ...
    def starts(self, program: str, frame: Frame) -> None: ...
    def looks_up(self, variable: str, frame: Frame) -> None: ...
    def may_write(self, path: str) -> None: ...
    def replaces(self, path: str) -> None: ...
    def makes_temporary(self, folder: str) -> None: ...
    def executes(self, path: str) -> None: ...
    def imports(self, module: str) -> None: ...


_all_listeners: list[Listener] = []
_listeners: list[Listener] = []  # those whose turn it is
_patches = ExitStack()
_busy = threading.local()  # a listener's own reading is not heard


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    """In a pack, it hears only its own run's turns."""

    def set_aside() -> Callable[[], None]:
        _listeners.remove(listener)
        return partial(_listeners.append, listener)

    _install_hook()
    _all_listeners.append(listener)
    if len(_all_listeners) == 1:
        _patches.enter_context(_patched())
    _listeners.append(listener)
    try:
        with kept_apart(set_aside):
            yield
    finally:
        _listeners.remove(listener)
        _all_listeners.remove(listener)
        if not _all_listeners:
            _patches.close()


@contextmanager
def _patched() -> Iterator[None]:
    """No audit event tells of a variable that is read, a file that is looked for, or what `import_module` finds."""
    bootstrap: Any = importlib._bootstrap
    plain_import, plain_environ, plain_stat = bootstrap._gcd_import, type(os.environ), os.stat

    def heard_import(*arguments: Any, **options: Any) -> types.ModuleType:
        is_by_name = sys._getframe(1).f_code.co_name == "import_module"
        try:
            module: types.ModuleType = plain_import(*arguments, **options)
        except ModuleNotFoundError as error:
            if is_by_name and error.name:
                _tell("missing_module", error.name)
            raise
        if is_by_name:
            _tell("import_module", module.__name__)
        return module

    bootstrap._gcd_import = heard_import
    os.environ.__class__ = os.environb.__class__ = _HeardEnviron
    os.stat = _HeardStat()
    try:
        yield
    finally:
        bootstrap._gcd_import = plain_import
        os.environ.__class__ = os.environb.__class__ = plain_environ  # type: ignore[assignment]
        os.stat = plain_stat


class _HeardStat:
    """`exists` and `isfile` go through `os.stat`. It equals the real one, which sets such as `os.supports_fd` hold."""

    plain = os.stat

    def __call__(self, path: Any, **options: Any) -> os.stat_result:
        if options.get("dir_fd") is None:
            _tell("stat", path)
        return _HeardStat.plain(path, **options)

    def __eq__(self, other: object) -> bool:
        return other is _HeardStat.plain or isinstance(other, _HeardStat)

    def __hash__(self) -> int:
        return hash(_HeardStat.plain)


class _HeardEnviron(os._Environ):  # type: ignore[type-arg]
    def __getitem__(self, name: str) -> Any:
        if isinstance(name, str | bytes):
            _tell("variable", os.fsdecode(name))
        return super().__getitem__(name)

    def __iter__(self) -> Iterator[str]:
        _tell("variable", "*")
        return super().__iter__()


@cache
def _install_hook() -> None:
    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if _listeners and event in HANDLERS:
            _tell(event, *arguments)

    sys.addaudithook(hook)  # for good: Python can't remove one


def _tell(event: str, *arguments: Any) -> None:
    if getattr(_busy, "now", False):
        return
    _busy.now = True
    try:
        frame = sys._getframe(2)
        for listener in _listeners:
            if listener.wants(frame):
                with suppress(FileNotFoundError):  # the working folder is gone
                    HANDLERS[event](listener, frame, *arguments)
    finally:
        _busy.now = False


def callers(frame: Frame | None) -> Iterator[Frame]:
    while frame:
        yield frame
        frame = frame.f_back


def _package(frame: Frame) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def _is_users(frame: Frame) -> bool:
    """Whether the user's code asked, rather than a library for its own ends."""
    return not is_installed(next((name for name in map(_package, callers(frame)) if name not in GO_BETWEENS), "os"))


def _is_path(value: Any) -> bool:
    return isinstance(value, str | bytes | os.PathLike)


def _open(listener: Listener, frame: Frame, target: Any, mode: str | None, flags: int) -> None:
    if not _is_path(target) or (mode is None and _package(frame) == "shutil"):  # by a descriptor, or from one
        return
    path = os.fsdecode(target)
    if "__pycache__" in path or (_package(frame).startswith(SOURCE_READERS) and path.endswith((".py", ".pyc"))):
        return
    access = flags & os.O_ACCMODE
    if access == os.O_WRONLY or flags & (os.O_TRUNC | os.O_EXCL):
        listener.replaces(path)
        return
    listener.reads(path, frame)
    if access == os.O_RDWR:
        listener.may_write(path)


def _load(listener: Listener, frame: Frame, target: Any) -> None:
    if _is_path(target) and os.path.isfile(target):
        listener.reads(os.fsdecode(target), frame)


def _connect(listener: Listener, frame: Frame, database: Any) -> None:
    _load(listener, frame, database)
    listener.may_write(os.fsdecode(database))


def _start_process(listener: Listener, frame: Frame, _: Any, command: Any, *__: Any) -> None:
    if _is_users(frame):
        parts = [command] if _is_path(command) else command
        for part in parts:
            for word in (os.fsdecode(part), *os.fsdecode(part).split()):
                listener.may_write(word)
                _load(listener, frame, word)
        words = [word for part in parts for word in os.fsdecode(part).split()]
        for before, word in pairwise(["", *words]):
            if before == "-m" or word.endswith(".py"):
                listener.starts(word, frame)


def _rename(listener: Listener, frame: Frame, source: Any, target: Any, *folders: int) -> None:
    for path, folder in zip((source, target), folders):
        _remove(listener, frame, path, folder)


def _remove(listener: Listener, _: Frame, path: Any, folder: int) -> None:
    if folder == -1:  # else the path counts from a descriptor
        listener.replaces(os.fsdecode(path))


def _list(listener: Listener, frame: Frame, folder: Any) -> None:
    helpers = list(takewhile(lambda caller: _package(caller) in ("glob", "pathlib"), callers(frame)))
    is_globbing = helpers and helpers[-1].f_code.co_name not in ("iterdir", "walk")
    if not is_globbing and (folder is None or _is_path(folder)):
        _glob_in(listener, frame, folder or os.curdir, "*")


def _glob(listener: Listener, frame: Frame, pattern: Any, _: bool, folder: Any, descriptor: Any) -> None:
    if descriptor is None:
        _glob_in(listener, frame, folder or "", pattern)


def _glob_in(listener: Listener, frame: Frame, folder: Any, pattern: Any) -> None:
    if _is_users(frame):
        listener.lists(os.path.join(glob.escape(os.fsdecode(folder)), os.fsdecode(pattern)), frame)


def _execute(listener: Listener, _: Frame, code: Any) -> None:
    if isinstance(code, types.CodeType) and os.path.isfile(code.co_filename):
        listener.executes(code.co_filename)


def _stat(listener: Listener, frame: Frame, path: Any) -> None:
    if _is_path(path) and _is_users(frame) and "\0" not in os.fsdecode(path):
        listener.looks_for(os.fsdecode(path))


def _miss(listener: Listener, frame: Frame, module: str) -> None:
    if _is_users(next(caller for caller in callers(frame) if _package(caller) != "importlib")):
        listener.misses(module)


def _look_up(listener: Listener, frame: Frame, name: str) -> None:
    if _is_users(frame):
        listener.looks_up(name, frame)


HANDLERS: dict[str, Any] = {
    "open": _open,
    "ctypes.dlopen": _load,
    "sqlite3.connect": _connect,
    "subprocess.Popen": _start_process,
    "os.rename": _rename,
    "os.remove": _remove,
    "tempfile.mkdtemp": lambda listener, _, folder: listener.makes_temporary(os.fsdecode(folder)),
    "os.listdir": _list,
    "os.scandir": _list,
    "glob.glob/2": _glob,
    "pathlib.Path.glob": _glob_in,
    "pathlib.Path.rglob": lambda listener, frame, folder, pattern: _glob_in(listener, frame, folder, f"**/{pattern}"),
    "exec": _execute,
    "pickle.find_class": lambda listener, _, module, name: listener.imports(module),
    "import_module": lambda listener, _, module: listener.imports(module),
    "missing_module": _miss,
    "stat": _stat,
    "variable": _look_up,
}
