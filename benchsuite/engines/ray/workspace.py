"""What a run needs of the user's process and machine: its variables, its search path and its project."""

import os
import pickle
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from copy import copy as shallow_copy
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Self

from benchsuite.envs.installed import is_users_file
from benchsuite.errors import BadInput
from benchsuite.experiment.inputs import MISSING, Inputs, describe
from benchsuite.runs.claims import Claimed
from benchsuite.worklist import RunTask

# These describe a machine, so each node keeps its own. All others are the user's, as a run's identity assumes.
OF_THE_MACHINE = re.compile(
    r"PATH|HOME|USER|LOGNAME|SHELL|HOST(NAME)?|TMPDIR|DISPLAY|PYTHON(PATH|HOME)|VIRTUAL_ENV|CUDA_(HOME|PATH)"
    r"|\w+_VISIBLE_DEVICES|BENCHSUITE_MPIEXEC|MPI4PY_LIBMPI|(LD|CONDA|NVIDIA|XDG|RAY|KUBERNETES|SLURMD)_\w+"
)
LARGEST_COPY = 100_000_000  # bytes
NOT_COPIED = {".git", "__pycache__"}
TOOL_MARKS = ("pyvenv.cfg", "conda-meta", "CACHEDIR.TAG")  # in a Python environment or a cache
OWN_PARENT = Path(__file__).resolve().parents[3]

Copy = dict[Path, tuple[int, bytes] | Path | None]
"""By path: a file's mode and content, a link's target, or None for a folder."""


@dataclass
class Workspace:
    working_folder: Path
    search_path: list[Path]
    folders: list[Path]
    """The user's own: the project, the working folder, and those that modules come from."""
    command_line: list[str]
    variables: dict[str, str]
    pinned: tuple[str, ...] = ()
    """Settings with an absolute path inside the project, which would miss a copy."""

    @classmethod
    def of(
        cls, runs: Iterable[RunTask], search_path: list[str], command_line: list[str], variables: dict[str, str]
    ) -> Self:
        path = [Path(os.path.abspath(entry)) for entry in search_path]
        folders = {Path.cwd(), *filter(_has_users_modules, path)}
        variants = {task.variant for task in runs}
        for code in {variant.code for variant in variants}:
            folders.update(map(Path, code.folders))
        pinned = sorted({name for variant in variants for name in variant.movable})
        return cls(Path.cwd(), path, sorted(folders), command_line, variables, tuple(pinned))

    def enter(self, copy: Path | None) -> None:
        """On a node, for the processes that this one starts. `copy` is where the user's folders were unpacked."""
        for name in [name for name in os.environ if not OF_THE_MACHINE.fullmatch(name)]:
            del os.environ[name]
        for name, value in self.variables.items():
            if not OF_THE_MACHINE.fullmatch(name) or name.startswith("RAY_"):  # which may be a lidar's
                os.environ.setdefault(name, value)
        os.chdir(moved(self.working_folder, copy, self.folders))
        os.environ["PWD"] = os.getcwd()
        entries = (moved(entry, copy, self.folders) for entry in self.search_path)
        sys.path[:] = dict.fromkeys([*(str(entry) for entry in entries if os.path.exists(entry)), *sys.path])
        sys.argv[:] = self.command_line

    def pack(self, shared: list[Path]) -> Copy:
        """The user's folders, with links in place of the `shared` ones."""
        if self.pinned:
            raise BadInput(
                f"does not share your project, and {self.pinned[0]} has an absolute path inside it. "
                "Make that path relative, so that it leads into the node's copy."
            )
        copy: Copy = {}
        size = 0
        outermost = [folder for folder in self.folders if not set(folder.parents) & set(self.folders)]
        for folder in outermost:
            for path, link in _walk(folder, shared, is_top=True):
                if link or path.is_dir():
                    copy[path] = link
                    continue
                size += path.stat().st_size
                if size > LARGEST_COPY:
                    raise BadInput(
                        f"does not share {folder}, which is too large to send (over {LARGEST_COPY // 10**6} MB). "
                        "Put it on the shared file system, or move its data there."
                    )
                copy[path] = path.stat().st_mode, path.read_bytes()
        return copy


def _has_users_modules(entry: Path) -> bool:
    is_of_python = entry.is_relative_to(sys.prefix) or entry == OWN_PARENT
    return entry.is_dir() and not is_of_python and is_users_file(str(entry / "module.py"))


def _walk(path: Path, shared: list[Path], is_top: bool = False) -> Iterator[tuple[Path, Path | None]]:
    """Each file and folder, with the target of the link that is to stand for it, if any."""
    if path.is_symlink() and not is_top and not (path.suffix == ".py" and path.is_file()):
        yield path, path.readlink()
    elif path in shared or (path.is_mount() and path.is_dir() and not is_top):
        yield path, path
    elif path.is_file():
        yield path, None
    elif path.is_dir():
        yield path, None
        for inner in filter(_is_of_project, path.iterdir()):
            yield from _walk(inner, shared)


def _is_of_project(path: Path) -> bool:
    is_personal = path.name.startswith(".") and path.parent == Path.home()  # such as .ssh
    is_tools = path.name in NOT_COPIED or any(os.path.exists(path / mark) for mark in TOOL_MARKS)
    return path.is_symlink() or (os.access(path, os.R_OK) and not is_personal and not is_tools)


def unpack(copy: Copy, place: Path) -> None:
    for path, content in copy.items():
        target = _below(place, path)
        target.parent.mkdir(parents=True, exist_ok=True)
        if content is None:
            target.mkdir(exist_ok=True)
        elif isinstance(content, Path):
            target.symlink_to(_below(place, content) if copy.get(content, content) != content else content)
        else:
            mode, data = content
            target.write_bytes(data)
            target.chmod(mode)
    # A relative path that leaves the copy leads to what the node has there, as it would from the original.
    for folder in {parent for path in copy if path.parent not in copy for parent in path.parents}:
        with suppress(OSError):
            for path in folder.iterdir():
                if not os.path.lexists(_below(place, path)):
                    _below(place, path).symlink_to(path)


def _below(place: Path, path: Path) -> Path:
    """A copy keeps whole paths, so that its folders lie to each other as the originals do."""
    return place / path.relative_to(path.anchor)


def moved(path: Path, copy: Path | None, folders: list[Path]) -> Path:
    """Where a node has a path of the user's machine."""
    return _below(copy, path) if copy and any(map(path.is_relative_to, folders)) else path


def run_in_copy(payload: bytes, copy: Path, folders: list[Path]) -> Any:
    """In a worker. A run's identity counts paths from the project, so it is the same as in the original."""
    function, kwargs = pickle.loads(payload)
    kwargs["variant"].relocate(partial(moved, copy=copy, folders=folders))
    return function(**kwargs)


def flag_other_inputs(task: RunTask, node: str, variables: dict[str, str]) -> str | None:
    """Note in a run that a node has made if it read what this machine doesn't have. Returns the note.

    `variables` are the digests of the node's. A run records the user's, whatever it found.
    """
    with suppress(Claimed, OSError):
        os.listdir(task.run.path)  # NFS then shows what the node wrote
        status = task.run.recorded_status()
        change = _other_variable(status.get("inputs", {}), variables)
        if not change and task.variant.first_change(status, task.present):
            change = task.variant.first_change(status, shallow_copy(task.present))  # a copy looks afresh
        if change:
            note = f"On the Ray node {node}, it read another version of {change} than the submitting machine has."
            with task.run.claim():
                task.run.add_note(note)
            return note
    return None


def _other_variable(inputs: Inputs, variables: dict[str, str]) -> str | None:
    for key, value in inputs.items():
        kind, _, name = key.partition(" ")
        if kind == "variable" and OF_THE_MACHINE.fullmatch(name) and variables.get(name, MISSING) != value:
            return describe(key)
    return None
