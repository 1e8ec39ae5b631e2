"""Tell installed packages from the user's own project."""

import os
import re
import site
import sys
import sysconfig
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

SCRIPT_MODULE = "__benchsuite_script__"  # the name of a script under `benchsuite run`
_FOLDERS = (
    *site.getsitepackages(),
    site.getusersitepackages(),
    sysconfig.get_path("stdlib"),
    sysconfig.get_path("platstdlib"),
)
_PREFIXES = tuple(os.path.realpath(folder) + os.sep for folder in _FOLDERS)
_OWN_FOLDERS = tuple(f"{Path(__file__).resolve().parents[2] / name}{os.sep}" for name in ("benchsuite", "defaults"))
_SYSTEM_FOLDERS = ("/proc/", "/sys/", "/dev/", "/etc/", "/usr/lib/", "/usr/lib64/", "/usr/share/")
# What libraries keep for themselves, and Python's own archive, which they search for packages.
_TOOL_FILES = re.compile(
    r"/site-packages/|/\.(cache|config)/(matplotlib|wandb|jax|torch_extensions)/|/torchinductor_|/\.triton/"
    r"|/\.netrc$|/lib/python\d+\.zip$"
    r"|/benchsuite(-\d+)?/\w+-[0-9a-f]{32}(\.lock)?$"  # our own machine code, wherever its cache is
)
PROJECT_MARKS = (".git", "pyproject.toml", "setup.py")
PROJECT = "<project>"
ORIGINAL_ROOTS: dict[str, str] = {}
"""By the root of a worker's copy of a project. The user's code may name either."""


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


def is_users_file(path: str) -> bool:
    """Whether a file belongs to neither Python, an installed package nor the system."""
    real = os.path.realpath(path)
    if real.startswith("/dev/shm/"):  # where people put data to read it faster
        return True
    return not real.startswith(_PREFIXES + _OWN_FOLDERS + _SYSTEM_FOLDERS) and not _TOOL_FILES.search(real)


def script_path() -> str | None:
    """The user's script. A notebook, a prompt and a command such as `benchsuite train` have none."""
    main = sys.modules["__main__"]
    path = getattr(main, "__file__", None)
    is_script = isinstance(path, str) and path.endswith(".py") and os.path.isfile(path) and is_users_file(path)
    return os.path.abspath(path) if path and is_script else None


def project_root() -> str:
    """The folder that moves as a whole: that of the script, or else the working one, or the repository around it."""
    script = script_path()
    start = Path(script).parent if script else Path.cwd()
    for folder in (start, *start.parents):
        if folder != Path.home() and any((folder / mark).exists() for mark in PROJECT_MARKS):
            return str(folder)
    return str(start)


def portable(text: str, root: str) -> str:
    """A path inside the project, in a form that does not say where the project is. Other texts stay as they are."""
    if text.startswith(os.sep):
        for spelling in (root, _real_path(root), ORIGINAL_ROOTS.get(root, root)):
            if text == spelling or text.startswith(spelling + os.sep):
                return PROJECT + text.removeprefix(spelling)
    return text


_real_path = cache(os.path.realpath)
_distributions = cache(metadata.packages_distributions)  # slow, and needed only where the two names differ


def package_versions(modules: Iterable[str]) -> dict[str, str]:
    """The versions of the packages that installed these top-level modules."""
    versions = {}
    for module in sorted(set(modules) - sys.stdlib_module_names):
        try:
            package = metadata.distribution(module)
            versions[package.name] = package.version
        except metadata.PackageNotFoundError:
            for name in _distributions().get(module, ()):
                with suppress(metadata.PackageNotFoundError):
                    versions[name] = metadata.version(name)
    return {name.lower().replace("_", "-"): version for name, version in versions.items()}
