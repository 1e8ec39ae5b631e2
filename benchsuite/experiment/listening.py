"""Hear what this process opens, lists, imports and looks up. Python's audit events cost nothing in between."""

import glob
import importlib
import os
import sys
import threading
import types
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any, Protocol

from benchsuite.envs.installed import is_installed

Frame = types.FrameType
SOURCE_READERS = ("importlib", "_frozen_importlib", "zipimport", "linecache", "tokenize")
GO_BETWEENS = ("os", "posixpath", "pathlib", "glob", "collections", "_collections_abc", "subprocess")


class Listener(Protocol):
    def wants(self, frame: Frame) -> bool: ...
    def reads(self, path: str, frame: Frame) -> None: ...
    def lists(self, pattern: str, frame: Frame) -> None: ...
    def looks_up(self, variable: str, frame: Frame) -> None: ...
    def may_write(self, path: str) -> None: ...
    def replaces(self, path: str) -> None: ...
    def makes_temporary(self, folder: str) -> None: ...
    def executes(self, path: str) -> None: ...
    def imports(self, module: str) -> None: ...


_listeners: list[Listener] = []
_busy = threading.local()  # a listener's own reading is not heard


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    """No audit event tells of a variable that is read, or of `import_module` finding a module already loaded."""
    _install_hook()
    bootstrap: Any = importlib._bootstrap
    plain_import, plain_environ = bootstrap._gcd_import, type(os.environ)

    def heard_import(*arguments: Any, **options: Any) -> types.ModuleType:
        module: types.ModuleType = plain_import(*arguments, **options)
        if sys._getframe(1).f_code.co_name == "import_module":
            _tell("import_module", module.__name__)
        return module

    bootstrap._gcd_import = heard_import
    os.environ.__class__ = _HeardEnviron
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.remove(listener)
        bootstrap._gcd_import = plain_import
        os.environ.__class__ = plain_environ


class _HeardEnviron(os._Environ):  # type: ignore[type-arg]
    def __getitem__(self, name: str) -> Any:
        if isinstance(name, str):
            _tell("variable", name)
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
        for part in [command] if _is_path(command) else command:
            for word in (os.fsdecode(part), *os.fsdecode(part).split()):
                listener.may_write(word)
                _load(listener, frame, word)


def _rename(listener: Listener, frame: Frame, source: Any, target: Any, *folders: int) -> None:
    for path, folder in zip((source, target), folders):
        _remove(listener, frame, path, folder)


def _remove(listener: Listener, _: Frame, path: Any, folder: int) -> None:
    if folder == -1:  # else the path counts from a descriptor
        listener.replaces(os.fsdecode(path))


def _list(listener: Listener, frame: Frame, folder: Any) -> None:
    is_globbing = _package(frame) in ("glob", "pathlib") and frame.f_code.co_name != "iterdir"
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
    "variable": _look_up,
}
