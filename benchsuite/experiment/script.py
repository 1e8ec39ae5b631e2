"""What the user's script does beyond defining code. Workers never run the script, so they miss that."""

import sys
from collections.abc import Iterable

from benchsuite.experiment.fingerprint import SCRIPTS, Reach
from benchsuite.experiment.sources import Source, module_file, read_source

SHOWN_ONLY = ("matplotlib.", "gymnasium.logger.")


def plugins_of(script: str | None) -> list[str]:
    """The user's modules that the script imports, which may fill a registry. None of them can start an experiment."""
    source = read_source(script) if script else None
    names = dict.fromkeys(module.__name__ for module in source.imports(None)) if source else ()
    return [name for name in names if not any(found.makes_models for found in _with_imports([name]).values())]


def lost_patches(script: str | None, reach: Reach) -> list[str]:
    """Assignments to the packages that a run uses, in files that its worker does not run."""
    source = read_source(script) if script else None
    if source is None:
        return []
    loaded = _with_imports(reach.modules)
    others = _with_imports(module.__name__ for module in source.imports(None))
    sources = [source, *(other for name, other in others.items() if name not in loaded)]
    packages = (reach.packages | {"benchsuite", "gymnasium"}) - sys.stdlib_module_names
    names = (name for source in sources for name in source.patches)
    return [name for name in names if name.partition(".")[0] in packages and not name.startswith(SHOWN_ONLY)]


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
