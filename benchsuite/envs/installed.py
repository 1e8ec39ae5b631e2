"""Tell installed packages from the user's own code."""

import os
import site
import sys
import sysconfig
from functools import cache
from importlib.util import find_spec

SCRIPT_MODULE = "__benchsuite_script__"  # the name of a script under `benchsuite run`
_FOLDERS = (
    *site.getsitepackages(),
    site.getusersitepackages(),
    sysconfig.get_path("stdlib"),
    sysconfig.get_path("platstdlib"),
)
_PREFIXES = tuple(os.path.realpath(folder) + os.sep for folder in _FOLDERS)


@cache
def is_installed(module: str | None) -> bool:
    """Whether a module belongs to Python, benchsuite or site-packages. An editable install is the user's own code."""
    package = (module or "__main__").partition(".")[0]
    if package == "benchsuite" or package in sys.builtin_module_names:
        return True
    try:
        spec = None if package == "__main__" else find_spec(package)
    except (ValueError, ImportError):
        return False
    if spec is None:
        return False
    path = spec.origin or next(iter(spec.submodule_search_locations or ()), "")
    return path == "frozen" or os.path.realpath(path).startswith(_PREFIXES) or "site-packages" in path.split(os.sep)
