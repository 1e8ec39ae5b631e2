"""The ways to name a parallel env: by its id in PettingZoo's registry, its module, or that module's `parallel_env`."""

import re
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from pkgutil import resolve_name
from typing import Any

from benchsuite.envs.installed import is_installed
from benchsuite.envs.naming import callable_name
from benchsuite.errors import BadInput
from benchsuite.extras import needs_extra

Maker = Callable[..., Any]
PACKAGES = {"mpe": "mpe2", **dict.fromkeys(("atari", "butterfly", "classic", "sisl"), "pettingzoo")}
"""By the namespace of the ids that they register."""


@dataclass(frozen=True)
class InstalledMaker:
    """It travels by name. Pickled, the closures that PettingZoo makes would bring copies of their modules' globals."""

    entry_point: str

    def __call__(self, **kwargs: Any) -> Any:
        return resolve_name(self.entry_point)(**kwargs)


def registered_team(name: str) -> tuple[str, Maker] | None:
    """The id as the registry spells it, and what makes the env."""
    if package := PACKAGES.get(name.rpartition("/")[0]):
        try:
            import_module(package)
        except ImportError:
            raise BadInput(f"{name} needs {needs_extra('agents')}") from None
    spec = registry().get(re.sub(r"_v(?=\d+$)", "-v", name))
    if spec is None:
        return None
    try:
        function = resolve_name(spec.entry_point) if isinstance(spec.entry_point, str) else spec.entry_point
    except (ImportError, AttributeError, ValueError) as error:
        raise BadInput(f"The entry point of {spec.id}, {spec.entry_point!r}, can't be loaded: {error}.") from None
    kwargs = ({} if spec.max_cycles is None else {"max_cycles": spec.max_cycles}) | spec.kwargs
    return spec.id, partial(function, **kwargs) if kwargs else named_maker(function)[1]


def registry() -> dict[str, Any]:
    """Empty unless PettingZoo has been imported."""
    return dict(getattr(sys.modules.get("pettingzoo"), "parallel_registry", {}))


def named_maker(function: Maker) -> tuple[str, Maker]:
    """PettingZoo calls every `parallel_env` by one name, so those are named by their id or else their module."""
    if isinstance(function, partial):
        inner = callable_name(function.func)
        return callable_name(function).replace(inner, named_maker(function.func)[0], 1), function
    if getattr(function, "__module__", None) != "pettingzoo.utils.conversions":
        return callable_name(function), function
    modules = [name for name, module in list(sys.modules.items()) if _namespace(module).get("parallel_env") is function]
    installed = [name for name in modules if is_installed(name)]
    if not installed:
        return min(modules, default=callable_name(function)).rpartition(".")[2], function
    home = max(installed, key=len)  # where it is defined, which every import of it loads
    entry_point = f"{home}:parallel_env"
    ids = [spec.id for spec in registry().values() if spec.entry_point in (function, entry_point) and _is_plain(spec)]
    return ids[0] if ids else home.rpartition(".")[2], InstalledMaker(entry_point)


def _namespace(module: Any) -> dict[str, Any]:
    """Past any `__getattr__`, which may import or warn."""
    return getattr(module, "__dict__", {})


def _is_plain(spec: Any) -> bool:
    return not spec.kwargs and spec.max_cycles is None
