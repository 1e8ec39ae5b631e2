"""Where a variant's code came from. It tells an edit from a sibling, such as the same closure with another value."""

import sys
import uuid
from typing import Any

from benchsuite.envs.installed import portable, script_path
from benchsuite.experiment.fingerprint import SCRIPTS, Reach
from benchsuite.experiment.inputs import measure
from benchsuite.experiment.sources import module_file
from benchsuite.runs.digests import digest

PROCESS = uuid.uuid4().hex

# A file that is edited while its script runs is not what the script is running.
_first_seen: dict[str, tuple[Any, str]] = {}


def origin_of(reach: Reach, root: str, others: dict[str, str]) -> dict[str, Any]:
    """`sources` has a digest for each file of the code, and `others`. Without a script, each function has one."""
    sources, script = dict(others), script_path()
    if script:
        sources[portable(script, root)] = _as_first_seen(script, sys.modules["__main__"])
    else:
        sources |= reach.definitions | {"session": PROCESS}
    for name in reach.modules.difference(SCRIPTS):
        path = module_file(name)
        if path:
            sources[name] = _as_first_seen(path, sys.modules[name].__spec__)
    command = [portable(script, root) if script else None, *sys.argv[1:]]
    return {"process": PROCESS, "command": digest(command), "sources": sources}


def _as_first_seen(path: str, load: Any) -> str:
    """`load` is another object each time that the file is loaded."""
    if path not in _first_seen or _first_seen[path][0] is not load:
        _first_seen[path] = load, measure("module", path)
    return _first_seen[path][1]
