"""The state of the built-in parts. `holdings` saves what users add."""

import copy
import dis
import inspect
from functools import cache
from typing import Any

import numpy as np

from benchsuite.runs.archive import storable

EXTRA_STATE = "_extra_state"  # torch's key for what a module's `get_extra_state` gives


class Stateful:
    """Saves every public attribute that is plain data, an array, a tensor, a torch module or Stateful itself."""

    def state_dict(self) -> dict[str, Any]:
        return save_values({name: value for name, value in vars(self).items() if not name.startswith("_")})

    def load_state_dict(self, state: dict[str, Any]) -> None:
        restore_values(vars(self), state)


def is_built_in(kind: type) -> bool:
    return kind.__module__.startswith("benchsuite.")


@cache
def built_in_attributes(kind: type) -> frozenset[str]:
    """Those that the built-in classes among its bases assign."""
    members = (member for base in kind.__mro__ if is_built_in(base) for member in vars(base).values())
    instructions = (item for member in members if inspect.isfunction(member) for item in dis.get_instructions(member))
    return frozenset(item.argval for item in instructions if item.opname == "STORE_ATTR")


def save_values(values: dict[str, Any]) -> dict[str, Any]:
    """Copies, with tensors as arrays."""
    state = {}
    for name, value in values.items():
        if isinstance(value, Stateful):
            state[name] = value.state_dict()
        elif hasattr(value, "named_parameters"):
            state[name] = save_values(value.state_dict())
        elif hasattr(value, "detach"):
            state[name] = value.detach().cpu().numpy().copy()
        elif storable(value):
            state[name] = copy.deepcopy(value)
    return state


def restore_values(values: dict[str, Any], state: dict[str, Any]) -> None:
    """Arrays and tensors are filled in place, because traced programs read their memory."""
    for name, saved in state.items():
        value: Any = values.get(name)
        if isinstance(value, Stateful):
            value.load_state_dict(saved)
        elif hasattr(value, "named_parameters"):
            restore_values(
                value.state_dict(), {key: item for key, item in saved.items() if not key.endswith(EXTRA_STATE)}
            )
            for key in saved:
                if key.endswith(EXTRA_STATE):
                    value.get_submodule(key.rpartition(".")[0]).set_extra_state(saved[key])
        elif hasattr(value, "detach"):
            value.detach().copy_(value.new_tensor(saved))
        elif isinstance(value, np.ndarray) and value.shape == np.shape(saved):
            value[...] = saved
        else:
            values[name] = saved
