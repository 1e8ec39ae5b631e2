"""The methods of a user's algorithm that the built-in code may call during an epoch."""

from collections.abc import Iterator
from types import CodeType, FunctionType
from typing import Any

from benchsuite.saving.state import is_built_in

BETWEEN_EPOCHS = {"__init__", "make_critics", "start_epoch", "end_epoch", "state_dict", "load_state_dict"}
ATTRIBUTE_HOOKS = {"__getattr__", "__getattribute__", "__setattr__"}


def overrides(algorithm: Any) -> Iterator[CodeType | None]:
    """Their code, or None for one that is no plain function."""
    kinds = type(algorithm).__mro__[:-1]
    built_in = {name for kind in kinds if is_built_in(kind) for name, member in vars(kind).items() if _is_code(member)}
    called = (built_in | ATTRIBUTE_HOOKS) - BETWEEN_EPOCHS
    for namespace in (vars(algorithm), *(vars(kind) for kind in kinds if not is_built_in(kind))):
        for name in called & namespace.keys():
            if _is_code(namespace[name]):
                yield namespace[name].__code__ if isinstance(namespace[name], FunctionType) else None


def _is_code(member: Any) -> bool:
    return hasattr(member, "__get__") or (callable(member) and not isinstance(member, type))
