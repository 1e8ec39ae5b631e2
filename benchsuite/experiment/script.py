"""What the user's script does beyond defining code. Workers never run the script, so they miss that."""

import io
import sys
import types
from collections.abc import Iterable
from typing import Any

from benchsuite import pickling
from benchsuite.envs.installed import is_installed
from benchsuite.experiment.fingerprint import SCRIPTS, Reach
from benchsuite.experiment.objects import is_output
from benchsuite.experiment.sources import Source, module_file, read_source

HARMLESS = ("matplotlib.", "gymnasium.logger.", "logging.", "warnings.", "sys.")


class ScriptGlobals(dict[str, Any]):
    """It travels without what can't, such as open files, and without other experiments, their tasks and results."""

    def __reduce__(self) -> Any:
        return dict, ({name: value for name, value in self.items() if _can_travel(value)},)


class _TrialPickler(pickling.Pickler):
    def persistent_id(self, value: Any) -> None:
        if is_output(value) or (isinstance(value, types.ModuleType) and _may_start_experiment(value.__name__)):
            raise TypeError


def _can_travel(value: Any) -> bool:
    try:
        _TrialPickler(io.BytesIO()).dump(value)
    except Exception:
        return False
    return True


def _may_start_experiment(module: str) -> bool:
    return not is_installed(module) and any(source.makes_models for source in _with_imports([module]).values())


def restore_globals(reach: Reach) -> None:
    """A script's function arrives in a worker with only the globals that it names. Some look up others."""
    for function in reach.script_functions:
        for name, value in reach.script_globals.items():
            function.__globals__.setdefault(name, value)
    if reach.script_globals:
        module = types.ModuleType("__main__")
        vars(module).update(reach.script_globals)
        sys.modules.update(dict.fromkeys(SCRIPTS, module))


def plugins_of(script: str | None) -> list[str]:
    """The user's modules that the script imports, which may fill a registry. None of them can start an experiment."""
    source = read_source(script) if script else None
    names = dict.fromkeys(module.__name__ for module in source.imports(None)) if source else ()
    return [name for name in names if not _may_start_experiment(name)]


def lost_patches(script: str | None, reach: Reach) -> list[str]:
    """Assignments to the packages that a run uses, in files that its worker does not run."""
    source = read_source(script) if script else None
    if source is None:
        return []
    loaded = _with_imports(reach.modules)
    others = _with_imports(module.__name__ for module in source.imports(None))
    sources = [source, *(other for name, other in others.items() if name not in loaded)]
    packages = reach.packages | {"benchsuite", "gymnasium"}
    names = (name for source in sources for name in source.patches)
    return [name for name in names if name.partition(".")[0] in packages and not name.startswith(HARMLESS)]


def _with_imports(modules: Iterable[str]) -> dict[str, Source]:
    sources, names = {}, list(modules)
    while names:
        name = names.pop()
        path = None if name in sources or name in SCRIPTS else module_file(name)
        source = read_source(path) if path else None
        if source:
            sources[name] = source
            names.append(name.rpartition(".")[0])
            names += (module.__name__ for module in source.imports(sys.modules[name].__package__))
    return sources
