"""What a run read, and whether it is still the same.

A run's inputs map "kind name" to a digest. The kinds are:

    file      a file's content
    presence  whether there is such a file
    listing   the names that match a pattern such as levels/*.txt
    module    a source file as a whole
    import    what importing a source file does to other modules; its fingerprint covers the rest
    variable  an environment variable, or with the name *, all of them
    parent    the policy that a seed starts from, if `init_from` pairs seeds with parents

A path that starts with <project> moves with the project. Any other counts from the working folder.
"""

import glob
import hashlib
import os
import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from benchsuite.envs.installed import PROJECT
from benchsuite.experiment.sources import read_source
from benchsuite.runs.digests import digest
from benchsuite.runs.directory import RunDirectory

Inputs = dict[str, str]
MISSING = "missing"
OUTSIDE = os.path.join(PROJECT, os.pardir)
MADE_OTHERWISE = "This run has been worked on with another version of {}. Run the same again, and it gets a new folder."
# They differ between two terminals, so they are not among "all variables".
SESSION_VARIABLES = re.compile(r"_|(OLD)?PWD|SHLVL|LINES|COLUMNS|WINDOWID|(SSH|XDG|DBUS|TERM|TMUX|VSCODE|PYTEST)\w*")
# They say in which job and on which machine a run is, so they don't count. A job array's index may well be a setting.
WHEREABOUTS = re.compile(
    r"HOST(NAME)?|DISPLAY|(CUDA|ROCR)_VISIBLE_DEVICES|(SLURM_)?TMPDIR|PBS_JOBID|LSB_JOBID|SLURMD_\w+"
    r"|SLURM_(ARRAY_JOB_ID|JOBID|NODELIST|RESTART_COUNT|STEP\w+|SUBMIT_\w+|TASK_PID|TOPOLOGY_\w+)"
    r"|SLURM_JOB_(ID|NODELIST|GPUS|PARTITION|START_TIME|END_TIME)"
)


def content_digest(path: str | os.PathLike[str]) -> str:
    if not os.path.isfile(path):  # reading a pipe would take its data from the run
        return MISSING
    try:
        with open(path, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:16]
    except OSError:
        return MISSING


def matches(pattern: str) -> list[str]:
    return sorted(path for path in glob.glob(pattern, recursive=True) if "__pycache__" not in path)


def measure(kind: str, path: str) -> str:
    if kind == "file":
        return content_digest(path)
    if kind == "presence":
        return "there" if os.path.isfile(path) else MISSING
    if kind == "listing":
        return digest([os.path.basename(match) for match in matches(path)])
    source = read_source(path)
    if source is None:
        return MISSING
    return source.whole if kind == "module" else source.effects


def describe(key: str) -> str:
    kind, _, name = key.partition(" ")
    name = name.removeprefix(PROJECT + os.sep)
    if kind == "variable":
        return "an environment variable" if name == "*" else f"the environment variable {name}"
    if kind == "parent":
        return f"the parent of {os.path.basename(name)}"
    return f"the list of files in {name}" if kind == "listing" else name


def record_of(parts: Iterable[Inputs], root: str) -> dict[str, Any]:
    """For a run's status, from the inputs of its ranks and attempts. What they disagree on matches nothing."""
    inputs: Inputs = {}
    for part in parts:
        for key, value in part.items():
            inputs[key] = value if inputs.get(key, value) == value else "changing"
    is_outside = any(key.partition(" ")[2].startswith(OUTSIDE) for key in inputs)
    return {"inputs": inputs, "project": root} if is_outside else {"inputs": inputs}


class Present:
    """The files as they are when first asked for, and the variables of the user's process, as digests."""

    def __init__(self) -> None:
        self.variables = {name: digest(value) for name, value in os.environ.items()}
        self._measured: dict[tuple[str, str], str] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_measured": {}}

    def variable(self, name: str) -> str:
        if name == "*":
            names = [name for name in self.variables if not SESSION_VARIABLES.fullmatch(name)]
            return digest(sorted((name, self.variables[name]) for name in names if not WHEREABOUTS.fullmatch(name)))
        return self.variables.get(name, MISSING)

    def first_change(self, record: Mapping[str, Any], root: str, parents: Path | None = None) -> str | None:
        """In words, an input that is no longer what a run's `record` says. The project is at `root` now."""
        for key, value in record.get("inputs", {}).items():
            if key.startswith("parent "):
                found = self._parent(key, parents) or value  # a seed that is asked for must have its parent anyway
                is_same = found == value
            else:
                is_same = self._values(key, root, record.get("project", root)) == {value}
            if not is_same:
                return describe(key)
        return None

    def _parent(self, key: str, parents: Path | None) -> str | None:
        if parents is None:
            return None
        found = self._measure("file", str(RunDirectory(parents / os.path.basename(key)).policy_file))
        return None if found == MISSING else found

    def _measure(self, kind: str, path: str) -> str:
        if (kind, path) not in self._measured:
            self._measured[kind, path] = measure(kind, path)
        return self._measured[kind, path]

    def _values(self, key: str, root: str, former_root: str) -> set[str]:
        kind, _, name = key.partition(" ")
        if kind == "variable":
            return {self.variable(name)}
        # After a move, a path outside the project may have come along or stayed. Whichever is there must match.
        roots = {root, former_root} if name.startswith(OUTSIDE) else {root}
        exists: Callable[[str], Any] = os.path.exists
        if kind == "listing":
            roots, exists = set(map(glob.escape, roots)), matches
        paths = [os.path.normpath(name.replace(PROJECT, folder, 1)) for folder in roots]
        if len(paths) > 1:
            paths = [path for path in paths if exists(path)] or paths
        return {self._measure(kind, path) for path in paths}
